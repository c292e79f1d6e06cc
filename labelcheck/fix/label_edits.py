"""Edits one label of a worker's Dockerfile, and checks that nothing else changes."""

import re
from collections.abc import Iterator, Mapping

from labelcheck.errors import InputError
from labelcheck.findings import Edit, apply_edits
from labelcheck.fix.model import FixPlan, Withheld
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.parser import Dockerfile, parse_dockerfile
from labelcheck.formats.dockerfile.stages import Stage, added_label
from labelcheck.grouping import grouped
from labelcheck.project import Project
from labelcheck.source import Source
from labelcheck.workers.model import Worker, WorkerImage


def label_edits(
    project: Project, worker: Worker, key: str, wanted: Mapping[Build, str | None]
) -> list[Edit]:
    """Return the edits that give builds these values of a label. Raises Withheld.

    None removes the label.
    """
    if not wanted:
        return []
    if project.lacks_optional_manifest:
        raise Withheld("the optional manifest is absent, and might name another queue")
    if len(worker.images) < len(project.images.builds(worker.path)):
        raise Withheld("one of its builds cannot be read")
    images = {each.image.build: each for each in worker.images}
    stages, edits = project.image_analyser.stages, list[Edit]()
    for build, value in wanted.items():
        given = images[build], stages.shipped(build), key
        edits += _removals(*given) if value is None else [_label_edit(*given, value)]
    if len({edit.start for edit in edits}) < len(set(edits)):
        raise Withheld("its builds need different labels")
    _verify(apply_edits(project.tree.read(worker.path), edits), stages.dockerfile(worker.path), key)
    return edits


def side_effects(plan: FixPlan, wanted: Mapping[Build, str]) -> dict[str, str]:
    """Return each Dockerfile whose edit does more than set the `wanted` routing labels, and why."""
    return dict((*_wrong_labels(plan, wanted), *_conflicting_links(plan)))


def _wrong_labels(plan: FixPlan, wanted: Mapping[Build, str]) -> Iterator[tuple[str, str]]:
    """Yield each edited Dockerfile that gives some build an unintended label, with the reason."""
    after = {image.image.build: image for image in plan.project.fleet.images()}
    for old in plan.original.fleet.images():
        new, is_edited = after.get(old.image.build), old.path in plan.sources
        value = wanted.get(old.image.build) if is_edited else None
        if new and new.label and new.label.span.path != old.path and value is None:
            if new.queue != old.queue and new.label.span.path in plan.sources:
                yield new.label.span.path, f"{old.path} inherits it, and would change queue"
        elif is_edited and (new is None or new.value != (value or old.value)):
            yield old.path, "no single edit is right for every build of this file"


def _conflicting_links(plan: FixPlan) -> Iterator[tuple[str, str]]:
    """Yield each edited Dockerfile that is one file with another worker, which needs other text."""
    before, sources = plan.original, plan.sources
    readable = (worker.path for worker in before.fleet.workers if worker.images)
    for paths in grouped(readable, before.tree.resolve).values():
        if len({sources[path].text if path in sources else None for path in paths}) > 1:
            reason = f"{' and '.join(paths[:3])} are one file, and need different labels"
            yield from ((path, reason) for path in paths if path in sources)


def _label_edit(image: WorkerImage, stage: Stage, key: str, value: str) -> Edit:
    """Return an edit that rewrites the shipped stage's own label, or else adds one to it."""
    label = stage.labels.get(key)
    if key in dict(image.image.build.labels):
        raise Withheld(f"the build sets the label, at {image.image.labels[key].span}")
    if label and label.computed and label.span.path == image.path:
        raise Withheld("the label is computed from a variable")
    own = label and next((each for each in stage.syntax.body if each is label.instruction), None)
    if not (label and own):
        added = added_label(stage, key, value)
        if added is None:
            raise Withheld("the file ends in the middle of its FROM")
        return added
    written = label.written
    # In `LABEL key value`, the value is all the rest of the instruction.
    if len(written.unquoted.split()) > 1 and not re.fullmatch(r'"[^"]*"', written.text):
        raise Withheld("the label's value is followed by other words")
    quote = written.text[0] if written.text[:1] in ("'", '"') else "" if written.text else '"'
    end = own.offset(written.end - 1) + 1
    start = own.offset(written.start) if written.text else end
    return Edit(image.path, start, end, quote + value + quote)


def _removals(image: WorkerImage, stage: Stage, key: str) -> Iterator[Edit]:
    """Yield edits that remove a label from the shipped stage, and any LABEL that is left empty."""
    for instruction in (each for each in stage.syntax.body if each.keyword == "LABEL"):
        pairs, source = instruction.pairs(), instruction.source
        extents = [
            (instruction.offset(name.start), instruction.offset((value or name).end - 1) + 1)
            for name, value in pairs
        ]
        for at in (at for at, pair in enumerate(pairs) if pair.key.unquoted == key):
            start, end = extents[at]
            if len(pairs) == 1:
                starts = [*source.line_starts, len(source.text)]
                start, end = starts[instruction.first_line - 1], starts[instruction.last_line]
            else:
                # The gap on one side goes with it, unless that holds a comment.
                gap = (extents[at - 1][1], start) if at else (end, extents[1][0])
                if "#" not in source.text[slice(*gap)]:
                    start, end = min(start, gap[0]), max(end, gap[1])
            yield Edit(image.path, start, end, "")


def _verify(edited: Source, original: Dockerfile, key: str) -> None:
    """Raise Withheld unless the edited file differs from the original only in the label `key`."""
    try:
        if _without_label(key, parse_dockerfile(edited)) != _without_label(key, original):
            raise Withheld("the edit would change more than the label")
    except InputError as error:
        raise Withheld(f"the edit would break the file: {error.cause}") from None


def _without_label(key: str, dockerfile: Dockerfile) -> list[object]:
    def meaning(each: Instruction) -> object:
        if each.keyword != "LABEL":
            return (each.keyword, each.flags, each.text, [doc.body for doc in each.heredocs])
        pairs = [(name.unquoted, value and value.text) for name, value in each.pairs()]
        return [pair for pair in pairs if pair[0] != key]

    return list(filter(None, map(meaning, dockerfile.instructions())))
