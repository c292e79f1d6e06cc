"""Recognises that a row's worker has not gone, but moved."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from labelcheck.files import git
from labelcheck.files.revision import MissingObjects, RevisionTree
from labelcheck.files.tree import Tree
from labelcheck.knowledge import file_names
from labelcheck.project import Project
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Worker

_DOCKERFILES = ("--", ":(icase)*dockerfile*", ":(icase)*containerfile*")
_RENAMES = ("--find-renames", "--diff-filter=R", "--name-status", "--relative")


class Move(NamedTuple):
    row: Row
    worker: Worker
    cells: dict[str, str]  # the new text of those that change


def find_moves(project: Project, stale: Sequence[Row]) -> list[Move]:
    """Only to a worker with no row, and only where there is no second candidate."""
    rowless = {worker.path: worker for worker in project.fleet.workers if not worker.rows}
    if not (stale and rowless):
        return []
    by_old_path: dict[str, set[str]] = defaultdict(set)
    by_old_name: dict[str | None, set[str]] = defaultdict(set)
    for old, new in _renames(project.tree, list(rowless)).items():
        by_old_path[old].add(new)
        by_old_path[file_names.folder_of(old)].add(new)
        by_old_name[_name_of(old)].add(new)
    moves = []
    for row in stale:
        builds = project.images.builds_named(row.image) if row.image else []
        renamed = by_old_path[row.path or ""] if row.dockerfile else by_old_name[row.name]
        candidates = ({build.dockerfile for build in builds} or renamed) & rowless.keys()
        plain = {path for path in candidates if rowless[path].kind == "worker"} or candidates
        if len(plain) == 1:
            worker = rowless[plain.pop()]
            moves.append(Move(row, worker, _new_cells(row, worker)))
    return moves


def _name_of(path: str) -> str:
    return posixpath.basename(file_names.folder_of(path))


def _new_cells(row: Row, worker: Worker) -> dict[str, str]:
    """A path keeps its form, and a name that people chose stays."""
    if not row.dockerfile:
        return {"name": worker.name}
    is_folder = file_names.affix(row.dockerfile) is None
    old_name = (
        posixpath.basename(row.dockerfile.rstrip("/")) if is_folder else _name_of(row.dockerfile)
    )
    cells = {"dockerfile": file_names.folder_of(worker.path) if is_folder else worker.path}
    return cells | ({"name": worker.name} if row.name == old_name else {})


def _renames(tree: Tree, rowless: list[str]) -> dict[str, str]:
    """Each former path of a Dockerfile, with the path that it has now."""
    now: dict[str, str] = {}
    for old, new in _renames_newest_first(tree, rowless):
        now.setdefault(old, now.get(new, new))
    return now


def _renames_newest_first(tree: Tree, rowless: list[str]) -> Iterator[tuple[str, str]]:
    if not (tree.is_in_repository and git.ask(tree.root, "rev-parse", "-q", "--verify", "HEAD")):
        return
    with suppress(MissingObjects):
        yield from _not_yet_staged(tree, rowless)
    for command in (
        ("diff-index", "--cached", "HEAD"),
        ("log", "--format=", "--no-show-signature"),
    ):
        with suppress(git.GitFailed):  # a partial clone lacks the old files to compare
            fields = git.records(tree.root, *command, *_RENAMES, *_DOCKERFILES)
            yield from zip(fields[1::3], fields[2::3], strict=False)


def _not_yet_staged(tree: Tree, rowless: list[str]) -> Iterator[tuple[str, str]]:
    """git's own comparison with the working tree would run the repository's filters."""
    head = RevisionTree(tree, "HEAD")
    gone = [
        path for path in head.files if file_names.affix(path) is not None and not tree.exists(path)
    ]
    new = [path for path in rowless if not head.exists(path)]
    by_text: dict[str, tuple[list[str], list[str]]] = {}
    for side, (holder, paths) in enumerate(((head, gone), (tree, new))):
        for source in filter(None, map(holder.try_read, paths)):
            by_text.setdefault(source.text, ([], []))[side].append(source.path)
    yield from ((old[0], now[0]) for old, now in by_text.values() if len(old) == len(now) == 1)
