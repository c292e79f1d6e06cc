"""Finds the workers of stale manifest rows that have only been renamed."""

import posixpath
from contextlib import suppress
from typing import NamedTuple

from labelcheck.changes.files import FileChanges
from labelcheck.files import git
from labelcheck.files.revision import MissingObjects, RevisionTree
from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names
from labelcheck.project import Project
from labelcheck.reasons import Reason, Why
from labelcheck.source import Span
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker

_DOCKERFILES = ("--", ":(icase)*dockerfile*", ":(icase)*containerfile*")
_RENAMES = ("--find-renames", "--diff-filter=R", "--name-status", "--relative")
_HISTORY = (("diff-index", "--cached", "HEAD"), ("log", "--format=", "--no-show-signature"))


class RowMove(NamedTuple):
    row: Row
    worker: Worker
    cells: dict[str, str]  # the new text of the cells that change


def find_moves(project: Project, stale: list[Row]) -> tuple[list[RowMove], dict[Span, Reason]]:
    """Return the rows renamed to exactly one worker with no row, and those that only may be."""
    rowless = {worker.path: worker for worker in project.fleet.workers if not worker.rows}
    renames = _renames(project.tree, list(rowless)) if stale and rowless else {}
    moves, unexplained = [], []
    for row in stale:
        builds = project.images.builds_named(row.image) if row.image else []
        renamed = {new for old, new in renames.items() if _describes(row, old)}
        candidates = ({build.dockerfile for build in builds} or renamed) & rowless.keys()
        plain = {path for path in candidates if rowless[path].kind == "worker"} or candidates
        if len(plain) == 1:
            worker = rowless[plain.pop()]
            moves.append(RowMove(row, worker, _new_cells(row, worker)))
        else:
            unexplained.append(row)
    unclaimed = rowless.keys() - {move.worker.path for move in moves}
    return moves, _unstaged_doubts(project.tree, unexplained, unclaimed)


def _unstaged_doubts(tree: Tree, stale: list[Row], rowless: set[str]) -> dict[Span, Reason]:
    """Return the rows whose deleted Dockerfile may be a new worker's, renamed and rewritten.

    Until the change is staged, nothing shows whether the two are one worker.
    """
    if not (stale and rowless and _has_history(tree)):
        return {}
    deleted = git.records(tree.root, "ls-files", "--deleted", *_DOCKERFILES)
    added = rowless.difference(git.records(tree.root, "ls-tree", "-r", "--name-only", "HEAD"))
    return {
        row.span: Reason(Why.PERHAPS_RENAMED, min(added))
        for row in stale
        # A row with no path may have named any of them, for example by its image.
        if added and any(not row.dockerfile or _describes(row, path) for path in deleted)
    }


def _describes(row: Row, path: str) -> bool:
    if row.dockerfile:
        return row.path in (path, file_names.folder_of(path))
    return row.name == file_names.folder_name(path)


def _new_cells(row: Row, worker: Worker) -> dict[str, str]:
    """Return the cells to rewrite. A path keeps its form, and a chosen name stays."""
    if not row.dockerfile:
        return {"name": worker.name}
    is_folder = file_names.affix(row.dockerfile) is None
    old_name = (
        posixpath.basename(row.path or "") if is_folder else file_names.folder_name(row.dockerfile)
    )
    cells = {"dockerfile": file_names.folder_of(worker.path) if is_folder else worker.path}
    return cells | ({"name": worker.name} if row.name == old_name else {})


def _has_history(tree: Tree) -> bool:
    return tree.is_in_repository and bool(git.ask(tree.root, "rev-parse", "-q", "--verify", "HEAD"))


def _renames(tree: Tree, rowless: list[str]) -> dict[str, str]:
    """Map each former path of a Dockerfile to the path that it has now."""
    if not _has_history(tree):
        return {}
    now: dict[str, str] = {}
    # git's own comparison with the working tree would run the repository's filters.
    with suppress(MissingObjects):
        head = RevisionTree(tree, "HEAD")
        dockerfiles = (path for path in head.files if file_names.affix(path) is not None)
        now = FileChanges(head, tree).renames(dockerfiles, rowless, break_ties=False)
    for command in _HISTORY:
        with suppress(git.GitFailed):  # a partial clone lacks the old files to compare
            fields = git.records(tree.root, *command, *_RENAMES, *_DOCKERFILES)
            for old, new in zip(fields[1::3], fields[2::3], strict=False):
                now.setdefault(old, now.get(new, new))
    return now
