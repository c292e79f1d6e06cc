"""Notices changes on disk, whether or not the editor reports them."""

import os
import posixpath
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from labelcheck.files.disk import DiskTree
from labelcheck.files.paths import to_system
from labelcheck.files.tree import is_repository

_SECOND = 10**9
# Two writes within one tick of a file system's clock leave the same timestamps.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND
_SPARE_ANSWERS = 1000  # A tree also remembers each path that was only half typed.
_GIT_FILES = (".git/index", ".git/info/exclude")

_Stamp = tuple[int, int, int, int] | None  # None if nothing is there


class WatchedDisk:
    """A tree that is kept from one check to the next, until something that it saw changes."""

    def __init__(self, root: Path) -> None:
        self._began = time.time_ns()
        self.tree = DiskTree(root)
        self._stamps: dict[str, _Stamp] = {}  # by the path on disk
        self._answers = -1  # how many the tree had given when the stamps were taken
        self._most_answers = 0
        self._may_have_missed_write = False

    @cached_property
    def links(self) -> dict[str, str]:
        """Where each listed link leads."""
        targets = ((path, self.tree.resolve(path)) for path in self.tree.listing.files)
        return {path: target for path, target in targets if target != path}

    def take_stamps(self) -> None:
        """Start to watch whatever the tree has looked at since the last call."""
        tree = self.tree
        answers = len(tree.scanned) + len(tree.digests) + len(tree.kinds)
        if answers == self._answers:
            return
        self._most_answers = self._most_answers or answers + _SPARE_ANSWERS
        self._answers, now = answers, time.time_ns()
        for path in self._seen():
            if (file := f"{tree.root}/{to_system(path)}") not in self._stamps:
                stamp = self._stamps[file] = _stamp(file)
                if stamp:
                    written = stamp[0]
                    tick = _FINE_TICK if written % _SECOND else _COARSE_TICK
                    self._may_have_missed_write |= self._began - tick <= written <= now + tick
                elif path in tree.scanned or tree.kinds.get(path) in ("file", "folder"):
                    self._may_have_missed_write = True  # It has gone since the tree saw it.

    def is_outdated(self) -> bool:
        """Return whether a new tree might give other answers, or would hold far fewer."""
        if self._may_have_missed_write or self._answers > self._most_answers:
            return True
        return any(_stamp(file) != old for file, old in self._stamps.items())

    def existing_files(self, opened: Iterable[str]) -> set[str]:
        """Return the files that were read or `opened`, and that the tree saw on disk."""
        used = {*opened, *(path for path, _ in self.tree.digests)}
        return {path for path in used if self.tree.real_kind(path) == "file"}

    def _seen(self) -> Iterator[str]:
        tree = self.tree
        yield ""
        yield from (path for path, _ in tree.digests)
        # A listed folder's own stamp covers its entries, but not the targets of its links.
        for path in tree.kinds:
            folder, name = posixpath.split(path)
            entries = tree.scanned.get(folder)
            if entries is None or (name in entries and entries[name].is_symlink()):
                yield path
        for folder, entries in tree.scanned.items():
            yield folder
            if ".gitignore" in entries:
                yield posixpath.join(folder, ".gitignore")
        above = ""
        for each in (tree.root, *tree.root.parents) if tree.is_in_repository else ():
            yield f"{above}.gitignore"
            if is_repository(each):
                yield from (above + name for name in _GIT_FILES)
                break
            above += "../"


def _stamp(file: str) -> _Stamp:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
