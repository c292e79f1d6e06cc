"""Compares a project with an earlier revision of itself."""

from typing import NamedTuple

from labelcheck import checker
from labelcheck.changes import gate, images, jobs
from labelcheck.changes.files import FileChanges
from labelcheck.changes.matching import unmatched
from labelcheck.changes.model import KINDS, Change
from labelcheck.changes.sides import Sides
from labelcheck.errors import LabelcheckError
from labelcheck.files.git import GitFailed
from labelcheck.files.revision import MissingObjects, RevisionTree
from labelcheck.findings import Finding
from labelcheck.project import Project


class Comparison(NamedTuple):
    base: str  # the commit
    changes: list[Change]  # the most important first
    new: list[Finding]
    resolved: list[Finding]  # with their places in the base
    outcome: checker.Outcome  # of the head
    sides: Sides | None  # None if the base cannot be read
    base_fault: str = ""


def compare(head: Project, base: str, baseline: str | None = None) -> Comparison:
    """Raises LabelcheckError if the head cannot be checked, or git lacks the base's files."""
    outcome = checker.run_rules(head)
    try:
        old = head.at(base)
        before = checker.check(old) if checker.has_subjects(old) else []
    except (MissingObjects, GitFailed):
        raise
    except LabelcheckError as error:
        return Comparison(
            base,
            changes=[],
            new=outcome.findings,
            resolved=[],
            outcome=outcome,
            sides=None,
            base_fault=str(error),
        )
    assert isinstance(old.tree, RevisionTree)
    files = FileChanges(old.tree, head.tree)
    renames = files.renames(_subjects(old, before), _subjects(head, outcome.findings))
    sides = Sides(old, head, files, renames)
    changes = [
        *gate.loosenings(sides, outcome, baseline),
        *images.worker_changes(sides),
        *images.image_changes(sides),
        *images.workload_changes(sides),
        *jobs.job_changes(sides),
    ]
    changes.sort(key=lambda change: (KINDS.index(change.kind), change.path))
    gone, new = unmatched(before, outcome.findings, sides)
    # What is only hidden, or out of sight, is not resolved.
    hidden = [*outcome.silenced, *(each for change in changes for each in change.hidden)]
    vanished, _ = unmatched(gone, hidden, sides)
    resolved = [
        each
        for each in vanished
        if not files.is_unseen(each.span.path)
        and checker.was_tried(head, each.rule, sides.moved(each.span.path))
    ]
    return Comparison(base, changes, new, resolved, outcome, sides)


def _subjects(project: Project, findings: list[Finding]) -> list[str]:
    """The files whose renaming matters."""
    workloads = (each.span.path for each in project.workloads.items)
    places = (each.span.path for each in findings)
    return [*project.dockerfiles, *project.workflows.paths, *workloads, *places]
