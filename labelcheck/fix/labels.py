"""Plans the fixes of routing labels, and of the manifest rows that move with them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from labelcheck.errors import InputError, clipped, nearest
from labelcheck.findings import Edit, apply_edits
from labelcheck.fix.model import DECIDE, Correction, EditGroup, FixPlan, Withheld
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.parser import Dockerfile, parse_dockerfile
from labelcheck.formats.dockerfile.stages import Stage, added_label
from labelcheck.grouping import grouped
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.reasons import placed_words_for, words_for
from labelcheck.knowledge.routing import FALLBACK_QUEUE, STANDARD, STANDARD_KEY, Queue
from labelcheck.project import Project
from labelcheck.reasons import Reason, Why
from labelcheck.rules.workers import labels, listing
from labelcheck.scope import is_under, narrow
from labelcheck.source import Source
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker, WorkerImage

_ROUTING_RULES = (
    labels.gpu_image_on_cpu_queue,
    labels.cpu_image_on_gpu_queue,
    listing.manifest_mismatch,
)
# The rules whose findings a new label can cure.
LABEL_RULES = frozenset(
    rule.name
    for rule in (
        *_ROUTING_RULES,
        labels.missing_label,
        labels.invalid_label,
        labels.nonstandard_label,
    )
)


class _Decision(NamedTuple):
    queue: Queue
    doubt: Reason | None = None  # why it needs --unsafe
    moves_row: bool = False


def _decide(listed: Queue | None, verdict: Verdict, labelled: Queue | None) -> _Decision | None:
    """Return the queue that the label should name, or None if the label is to stay.

    The gpu queue can run anything, so leaving it needs more proof. docs/fix.md gives this table.
    """
    if listed == "cpu" and verdict == "gpu":
        return _Decision("gpu", Reason(Why.ROW_CONTRADICTS_IMAGE), moves_row=True)
    if listed == "cpu" and verdict == "unknown" and labelled == "gpu":
        return _Decision("cpu", Reason(Why.ONLY_ROW_SAYS_CPU))
    if listed == "gpu" and verdict == labelled == "cpu":
        return None  # Someone is moving the worker, and has yet to change its row.
    if listed:
        return None if labelled == listed else _Decision(listed)
    if verdict == "unknown":
        return None if labelled else _Decision(FALLBACK_QUEUE, Reason(Why.QUEUE_UNKNOWN))
    if labelled == verdict:
        return None
    return _Decision(verdict, Reason(Why.ONLY_IMAGE_SAYS_CPU) if labelled == "gpu" else None)


def with_labels(plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> FixPlan:
    """Add the label fixes to a plan, keeping those that a new analysis of the result confirms."""
    planner = _Planner(plan, scopes, unsafe)
    changes = list(filter(None, map(planner.change, plan.project.fleet.workers)))
    while changes:
        trial = plan.then(changes)
        reasons = dict((*_wrong_labels(trial, planner.wanted), *_conflicting_links(trial)))
        if not reasons:
            return trial
        for change in changes:
            if change.path in reasons:
                plan.withheld += change.withhold(reasons[change.path])
        changes = [change for change in changes if change.path not in reasons]
    return plan


def _undeclared_word(project: Project) -> str | None:
    """Return a label value which suggests that the team uses words that it has not declared."""
    if project.config.label == STANDARD_KEY or project.config.label_values:
        return None
    values = (
        image.value for image in project.fleet.images() if image.is_settled and not image.labelled
    )
    return next((value for value in values if value and not nearest(value, STANDARD, 0.7)), None)


class _Planner:
    """Plans each worker's edits, and adds the fixes that it withholds to the plan's list."""

    def __init__(self, plan: FixPlan, scopes: Sequence[str], unsafe: bool) -> None:
        self.project = plan.project
        self.withheld = plan.withheld
        self.scopes = scopes
        self.unsafe = unsafe
        self.reported = {(finding.rule, finding.span) for finding in plan.findings}
        asked = narrow(self.project, plan.findings, scopes) if scopes else plan.findings
        self.asked = {finding.span.path for finding in asked}
        self.undeclared_word = _undeclared_word(self.project)
        self.wanted: dict[Build, str] = {}  # each new label

    def change(self, worker: Worker) -> EditGroup | None:
        # A PATH must name the worker or its manifest. Naming its base is not enough.
        paths = (worker.path, *(row.span.path for row in worker.rows))
        if worker.path not in self.asked or not any(is_under(p, self.scopes) for p in paths):
            return None
        fixes: list[Correction] = []
        wanted: dict[Build, str] = {}
        rows: list[Row] = []
        for image in worker.images:
            value, moves_row = self._wanted_value(worker, image)
            if value is not None and value != image.value:
                wanted[image.image.build] = value
                fixes.append(Correction(image.span, image.value, value))
            if moves_row and image.row and image.row not in rows:
                rows.append(image.row)
                fixes.append(Correction(image.row.places["queue"], "cpu", "gpu"))
        try:
            edits = [*self._label_edits(worker, wanted), *self._row_edits(worker, wanted, rows)]
        except Withheld as reason:
            self.withheld += [fix._replace(withheld=str(reason)) for fix in fixes]
            return None
        self.wanted |= wanted
        return EditGroup(worker.path, fixes, edits) if edits else None

    def _wanted_value(self, worker: Worker, image: WorkerImage) -> tuple[str | None, bool]:
        """Return the value that a build's label should get, and whether its row changes too."""
        if not image.is_settled:
            return None, False
        broken = {rule.name for rule in _ROUTING_RULES if any(rule.check(image))}
        if not image.labelled:
            broken.add((labels.invalid_label if image.label else labels.missing_label).name)
        off = {name for name in broken if self.project.config.rules.get(name) == "off"}
        listed = None if listing.manifest_mismatch.name in off else image.listed
        decision = _decide(listed, image.verdict, image.labelled)
        are_reported = [(name, image.span) in self.reported for name in broken - off]
        if decision and any(are_reported):
            value = image.vocabulary.word_for(decision.queue)
            relies_on_image = decision.queue == "cpu" and not listed
            if self.undeclared_word:
                reason = (
                    f'"{clipped(self.undeclared_word)}" suggests that this label has words of '
                    "its own; declare them in `label_values`"
                )
            elif not all(are_reported):
                reason = "another finding on this label is ignored"
            elif any(row.queue != image.listed or not row.queue for row in _rows_of(worker, image)):
                reason = "its manifest row has a fault"
            elif decision.doubt and not self.unsafe:
                reason = f"{words_for(decision.doubt)}; {DECIDE}"
            elif relies_on_image and not self.unsafe and (doubt := self.project.cpu_doubt(image)):
                reason = f"no GPU stack is seen, but {placed_words_for(doubt)}; {DECIDE}"
            else:
                return value, decision.moves_row
            if value == image.value and image.row:
                self.withheld.append(Correction(image.row.places["queue"], "cpu", "gpu", reason))
            else:
                self.withheld.append(Correction(image.span, image.value, value, reason))
        if image.labelled and (labels.nonstandard_label.name, image.span) in self.reported:
            return image.vocabulary.word_for(image.labelled), False
        return None, False

    def _row_edits(
        self, worker: Worker, wanted: Mapping[Build, str], rows: list[Row]
    ) -> Iterator[Edit]:
        for image in worker.images:
            queue = image.vocabulary.route(wanted.get(image.image.build, image.value))
            if image.row in rows and queue != "gpu":
                raise Withheld("its row also speaks for a build that stays on cpu")
        for row in rows:
            cell = row.cells["queue"]
            if not self.project.tree.holds(row.span.path):
                raise Withheld("the manifest lies outside the root")
            if cell.text.lower() != "cpu":
                raise Withheld(f"only you can say which queue takes the place of `{cell.text}`")
            letter = "G" if cell.text[0].isupper() else "g"  # so that the cell keeps its case
            yield Edit(row.span.path, cell.start, cell.start + 1, letter)

    def _label_edits(self, worker: Worker, wanted: Mapping[Build, str]) -> list[Edit]:
        project = self.project
        if not wanted:
            return []
        if project.lacks_optional_manifest:
            raise Withheld("the optional manifest is absent, and it might say otherwise")
        if len(worker.images) < len(project.images.builds(worker.path)):
            raise Withheld("one of its builds cannot be read")
        images = {each.image.build: each for each in worker.images}
        stages = project.image_analyser.stages
        edits = [_label_edit(images[b], stages.shipped(b), value) for b, value in wanted.items()]
        if len({edit.start for edit in edits}) < len(set(edits)):
            raise Withheld("its builds need different labels")
        edited = apply_edits(project.tree.read(worker.path), edits)
        _verify(edited, stages.dockerfile(worker.path), project.config.label)
        return edits


def _rows_of(worker: Worker, image: WorkerImage) -> list[Row]:
    """Return the build's own row, and the duplicate or ambiguous rows that belong to no build."""
    others = [each.row for each in worker.images if each.row is not image.row]
    return [row for row in worker.rows if row not in others]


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
            yield old.path, "no one edit suits every build of this file"


def _conflicting_links(plan: FixPlan) -> Iterator[tuple[str, str]]:
    """Yield each edited Dockerfile that is one file with another worker, which needs other text."""
    before, sources = plan.original, plan.sources
    readable = (worker.path for worker in before.fleet.workers if worker.images)
    for paths in grouped(readable, before.tree.resolve).values():
        if len({sources[path].text if path in sources else None for path in paths}) > 1:
            reason = f"{' and '.join(paths[:3])} are one file, and need different labels"
            yield from ((path, reason) for path in paths if path in sources)


def _label_edit(image: WorkerImage, stage: Stage, value: str) -> Edit:
    """Return an edit that rewrites the shipped stage's own label, or else adds one to it."""
    label = stage.labels.get(image.key)
    if image.key in dict(image.image.build.labels):
        raise Withheld(f"the build sets the label, at {image.image.labels[image.key].span}")
    if label and label.computed and label.span.path == image.path:
        raise Withheld("the label is computed from a variable")
    own = label and next((each for each in stage.syntax.body if each is label.instruction), None)
    if not (label and own and label.written):
        added = added_label(stage, image.key, value)
        if added is None:
            raise Withheld("the file ends in the middle of its FROM")
        return added
    written = label.written
    # In `LABEL key value`, the value is all the rest of the instruction.
    if len(written.text.strip("\"'").split()) > 1 and not re.fullmatch(r'"[^"]*"', written.text):
        raise Withheld("the label's value runs on into other text")
    quote = written.text[0] if written.text[:1] in ("'", '"') else "" if written.text else '"'
    end = own.offset(written.end - 1) + 1
    start = own.offset(written.start) if written.text else end
    return Edit(image.path, start, end, quote + value + quote)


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
        pairs = [(name.text.strip("\"'"), value and value.text) for name, value in each.pairs()]
        return [pair for pair in pairs if pair[0] != key]

    return list(filter(None, map(meaning, dockerfile.instructions())))
