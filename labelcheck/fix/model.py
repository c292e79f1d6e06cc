"""Fixes, as they are planned in memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from labelcheck import checker
from labelcheck.findings import Edit, Finding, apply_edits
from labelcheck.project import Project
from labelcheck.source import Source, Span


class Withheld(Exception):
    """A fix that is left to a person. The message says why."""


class Correction(NamedTuple):
    """A line of the report: a value that changes, or else what a finding's fix does."""

    span: Span
    old: str | None
    new: str
    withheld: str | None = None  # why
    rule: str | None = None  # the finding's; then `new` is its fix's summary


class Change(NamedTuple):
    """Edits that stand or fall together."""

    path: str  # of the worker or workflow that it is for
    corrections: Sequence[Correction]
    edits: Sequence[Edit]

    def withhold(self, reason: str) -> list[Correction]:
        return [each._replace(withheld=reason) for each in self.corrections]


class Plan:
    """The changes so far, and the project as they leave it."""

    def __init__(
        self,
        original: Project,
        sources: Mapping[str, Source] | None = None,
        changes: Sequence[Change] = (),
        withheld: Sequence[Correction] = (),
    ) -> None:
        self.original = original
        self.sources = sources or {}  # the new text of each file that changes
        self.changes = changes
        self.withheld = list(withheld)

    @cached_property
    def project(self) -> Project:
        return self.original.edited(self.sources) if self.sources else self.original

    @cached_property
    def findings(self) -> list[Finding]:
        return checker.check(self.project)

    def then(self, changes: Sequence[Change]) -> "Plan":
        """With more changes, whose offsets are into the texts that this plan leaves."""
        if not changes:
            return self
        by_path = defaultdict(list)
        for edit in (edit for change in changes for edit in change.edits):
            by_path[edit.path].append(edit)
        sources = dict(self.sources)
        for path, edits in by_path.items():
            source = self.project.source(path)
            assert source is not None
            sources[path] = apply_edits(source, edits)
        return Plan(self.original, sources, [*self.changes, *changes], self.withheld)

    def batches(self) -> list[set[str]]:
        """The files that have to be written together, such as a label's and its row's."""
        batch_of: dict[str, set[str]] = {}
        for change in self.changes:
            batch = {edit.path for edit in change.edits}
            batch = batch.union(*(batch_of.get(path, ()) for path in batch))
            batch_of |= dict.fromkeys(batch, batch)
        return [batch for path, batch in batch_of.items() if path == min(batch)]

    def without(self, reasons: Mapping[str, str]) -> "Plan":
        """With the changes to these files withheld. They must be whole `batches`."""
        if not reasons:
            return self
        kept, withheld = [], list(self.withheld)
        for change in self.changes:
            if reason := reasons.get(change.edits[0].path):
                withheld += change.withhold(reason)
            else:
                kept.append(change)
        sources = {path: new for path, new in self.sources.items() if path not in reasons}
        return Plan(self.original, sources, kept, withheld)
