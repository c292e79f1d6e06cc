"""The fixes of one run, as they are planned in memory."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from labelcheck import checker
from labelcheck.findings import Edit, Finding, apply_edits
from labelcheck.grouping import grouped
from labelcheck.project import Project
from labelcheck.source import Source, Span

DECIDE = "decide, or use --unsafe"


class Withheld(Exception):
    """A fix that is left to a person. The message says why."""


class Correction(NamedTuple):
    """One line of the report: a value that changes, or what a finding's fix does."""

    span: Span
    old: str | None
    new: str
    withheld: str | None = None  # why it is not made
    rule: str | None = None  # set for a finding's own fix, whose summary is then in `new`


class EditGroup(NamedTuple):
    """Edits that are made together or not at all."""

    path: str  # of the worker or workflow that it is for
    corrections: Sequence[Correction]
    edits: Sequence[Edit]

    def withhold(self, reason: str) -> list[Correction]:
        return [each._replace(withheld=reason) for each in self.corrections]


class FixPlan:
    """The changes planned so far, and the project as it would be after them."""

    def __init__(
        self,
        original: Project,
        sources: Mapping[str, Source] | None = None,
        changes: Sequence[EditGroup] = (),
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

    def then(self, changes: Sequence[EditGroup]) -> "FixPlan":
        """Return a plan with more changes, whose offsets refer to this plan's edited texts."""
        if not any(change.edits for change in changes):
            return self
        by_path = grouped((edit for each in changes for edit in each.edits), lambda e: e.path)
        sources = dict(self.sources)
        for path, edits in by_path.items():
            source = self.project.source(path)
            assert source is not None
            sources[path] = apply_edits(source, edits)
        return FixPlan(self.original, sources, [*self.changes, *changes], self.withheld)

    def batches(self) -> list[set[str]]:
        """Return the sets of files that must be written together, such as a label's and a row's."""
        batch_of: dict[str, set[str]] = {}
        for change in self.changes:
            batch = {edit.path for edit in change.edits}
            batch = batch.union(*(batch_of.get(path, ()) for path in batch))
            batch_of |= dict.fromkeys(batch, batch)
        return [batch for path, batch in batch_of.items() if path == min(batch)]

    def without(self, reasons: Mapping[str, str]) -> "FixPlan":
        """Return a plan that withholds the changes to these files, which must be whole batches."""
        if not reasons:
            return self
        kept, withheld = [], list(self.withheld)
        for change in self.changes:
            if reason := reasons.get(change.edits[0].path):
                withheld += change.withhold(reason)
            else:
                kept.append(change)
        sources = {path: new for path, new in self.sources.items() if path not in reasons}
        return FixPlan(self.original, sources, kept, withheld)
