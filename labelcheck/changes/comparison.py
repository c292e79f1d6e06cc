"""Compares a project with an earlier revision of it."""

from collections.abc import Sequence
from typing import NamedTuple

from labelcheck import checker
from labelcheck.changes import gate, routing
from labelcheck.changes.files import FileChanges
from labelcheck.changes.images import image_changes
from labelcheck.changes.jobs import job_changes
from labelcheck.changes.sides import Change, Sides
from labelcheck.data import load_data
from labelcheck.errors import LabelcheckError
from labelcheck.files.git import GitFailed
from labelcheck.files.revision import MissingObjects, RevisionTree
from labelcheck.findings import Finding
from labelcheck.formats.baseline import entry_for
from labelcheck.grouping import grouped
from labelcheck.project import Project
from labelcheck.scope import was_tried


class Comparison(NamedTuple):
    base: str  # the commit
    outcome: checker.CheckOutcome  # of the head
    new: list[Finding]
    resolved: Sequence[Finding] = ()  # with their places in the base
    changes: Sequence[Change] = ()  # the most important first
    sides: Sides | None = None  # None if the base cannot be read
    base_fault: str = ""
    new_hints: Sequence[Finding] = ()


def compare(head: Project, base: str, baseline: str | None = None) -> Comparison:
    """Compare the head with a commit. Raises LabelcheckError if the head or git fails."""
    outcome = checker.run_rules(head)
    try:
        old = head.at(base)
        earlier = checker.run_rules(old) if checker.has_subjects(old) else None
    except (MissingObjects, GitFailed):
        raise
    except LabelcheckError as error:
        return Comparison(
            base, outcome, outcome.findings, base_fault=str(error), new_hints=outcome.hints
        )
    before, hinted = (earlier.findings, earlier.hints) if earlier else ([], [])
    assert isinstance(old.tree, RevisionTree)
    files = FileChanges(old.tree, head.tree)
    renames = files.renames(_subjects(old, before), _subjects(head, outcome.findings))
    sides = Sides(old, head, files, renames)
    changes = [
        *gate.loosenings(sides, outcome, baseline),
        *routing.worker_changes(sides),
        *image_changes(sides),
        *routing.workload_changes(sides),
        *job_changes(sides),
    ]
    changes = [change for change in changes if not files.is_unseen(change.path)]
    kinds = list(load_data("changes")["kinds"])
    changes.sort(key=lambda change: (kinds.index(change.kind), change.path))
    gone, new = _unmatched(before, outcome.findings, sides)
    # A finding that is now silenced or a hint, or whose file was not read, is not resolved.
    hidden = [
        *outcome.silenced,
        *outcome.hints,
        *(each for change in changes for each in change.hidden),
    ]
    vanished, _ = _unmatched(gone, hidden, sides)
    resolved = [
        each
        for each in vanished
        if not files.is_unseen(each.span.path)
        and was_tried(head, each.rule, sides.moved(each.span.path))
    ]
    _, new_hints = _unmatched([*hinted, *gone], outcome.hints, sides)
    return Comparison(base, outcome, new, resolved, changes, sides, new_hints=new_hints)


def _subjects(project: Project, findings: list[Finding]) -> list[str]:
    """Return the files whose renaming matters."""
    workloads = (each.span.path for each in project.workloads.items)
    places = (each.span.path for each in findings)
    return [*project.dockerfiles, *project.workflows.paths, *workloads, *places]


def _unmatched(
    before: list[Finding], after: list[Finding], sides: Sides
) -> tuple[list[Finding], list[Finding]]:
    """Return the findings that only the base has, and those that only the head has."""
    old = {each: _identities(each, sides.moved(each.span.path), sides.old) for each in before}
    new = {each: _identities(each, each.span.path, sides.new) for each in after}
    for attempt in range(3):
        identity = {each: identities[attempt] for each, identities in old.items()}
        waiting = grouped(reversed(old), identity.get)
        for each, identities in list(new.items()):
            if found := waiting[identities[attempt]]:
                del old[found.pop()], new[each]
    return list(old), list(new)


def _identities(finding: Finding, path: str, project: Project) -> list[object]:
    """Return what identifies a finding: its line's text and its message, or else one of them."""
    text, message = entry_for(finding, project.source).text, finding.message
    return [(finding.rule, path, *each) for each in ((text, message), ("", message), (text, ""))]
