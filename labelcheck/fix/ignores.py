"""Moves inline ignores from a FROM to a newly added label, where their findings now point."""

from collections import defaultdict
from collections.abc import Iterator

from labelcheck.findings import Edit
from labelcheck.fix.model import EditGroup, FixPlan
from labelcheck.formats.ignores import Ignore
from labelcheck.source import Source, Span


def moved_ignores(plan: FixPlan) -> Iterator[EditGroup]:
    ignoring = {path for path, source in plan.sources.items() if "labelcheck:" in source.text}
    if not ignoring:
        return
    rules_at: dict[Span, set[str]] = defaultdict(set)
    for finding in plan.findings:
        rules_at[finding.span].add(finding.rule)
    was_at_from = {
        image.image.build
        for image in plan.original.fleet.images()
        if image.path in ignoring and image.span == image.image.stage.span
    }
    for image in plan.project.fleet.images():
        if image.image.build not in was_at_from:
            continue
        stage = plan.project.image_analyser.stages.shipped(image.image.build)
        if (label := stage.labels.get(image.key)) and label.instruction:
            for ignore in plan.project.images.dockerfile(image.path).ignores:
                moving = [rule for rule in ignore.rules if rule in rules_at[image.span]]
                if moving and ignore.covers(stage.span):
                    source, line = plan.sources[image.path], label.instruction.first_line
                    yield EditGroup(image.path, [], list(_edits(source, ignore, moving, line)))


def _edits(source: Source, ignore: Ignore, moving: list[str], line: int) -> Iterator[Edit]:
    """Yield edits that put the `moving` rules in a comment above `line`, and leave the others."""
    comment, starts = source.line(ignore.span.line), source.line_starts

    def naming(rules: list[str]) -> str:
        before, _, rest = comment.partition("[")
        names = f"{before}[{', '.join(rules)}]{rest.partition(']')[2]}"
        return names + source.newline if rules else ""

    staying = [rule for rule in ignore.rules if rule not in moving]
    yield Edit(source.path, starts[ignore.span.line - 1], starts[ignore.span.line], naming(staying))
    yield Edit(source.path, starts[line - 1], starts[line - 1], naming(moving).lstrip(" \t"))
