"""Finds the files that differ between two trees, and those that were renamed."""

import hashlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from itertools import product

from labelcheck import limits
from labelcheck.files.revision import RevisionTree
from labelcheck.files.tree import Tree
from labelcheck.grouping import grouped

_LFS_POINTER = re.compile(rb"version \S+/spec/v1\noid sha256:([0-9a-f]{64})\n")
_SIMILAR = 0.5  # git's own threshold for a rename


class FileChanges:
    def __init__(self, old: RevisionTree, new: Tree) -> None:
        self.old = old
        self.new = new
        self.is_same = cache(self._is_same)

    def is_unseen(self, path: str) -> bool:
        """Return whether one side cannot show a path, as in a sparse checkout or a submodule."""
        return any(t.listing.unseen_part(path) and not t.exists(path) for t in (self.old, self.new))

    def _is_same(self, old_path: str, new_path: str) -> bool:
        entry = self.old.entry(old_path)
        if entry is None or not self.new.is_file(new_path):
            return entry is None and not self.new.is_file(new_path)
        if isinstance(self.new, RevisionTree):
            other = self.new.entry(new_path)
            return other is not None and other.id == entry.id
        algorithm = "sha1" if len(entry.id) == 40 else "sha256"
        if self._digest(new_path, algorithm, as_blob=True) == entry.id:
            return True
        # git's filters are never run, so allow for the two usual ones: LFS and line ends.
        stored = self.old.glance(old_path)
        if pointer := _LFS_POINTER.match(stored):
            return self._digest(new_path, "sha256", as_blob=False) == pointer[1].decode()
        return bool(stored) and stored == self.new.glance(new_path).replace(b"\r\n", b"\n")

    def _digest(self, path: str, algorithm: str, as_blob: bool) -> str | None:
        with suppress(OSError), open(self.new.file(path), "rb") as stream:
            header = b"blob %d\0" % os.fstat(stream.fileno()).st_size if as_blob else b""
            return hashlib.file_digest(stream, lambda: hashlib.new(algorithm, header)).hexdigest()
        return None

    def renames(
        self, old_paths: Iterable[str], new_paths: Iterable[str], break_ties: bool = True
    ) -> dict[str, str]:
        """Map each of `old_paths` that has gone to the most similar new one of `new_paths`."""
        gone = sorted(p for p in set(old_paths) if not self.new.exists(p) and not self.is_unseen(p))
        added = sorted(p for p in set(new_paths) if not self.old.exists(p))
        lines = {p: _lines(self.old, p) for p in gone} | {p: _lines(self.new, p) for p in added}
        if len(gone) * len(added) > limits.RENAME_PAIRS:  # as in git, only exact ones are sought
            alike = grouped(reversed(added), lambda path: frozenset(lines[path]))
            twins = ((path, alike.get(frozenset(lines[path]))) for path in gone)
            return {path: found.pop() for path, found in twins if found}
        ranked = sorted(
            ((-score, -len(set(old.split("/")) & set(new.split("/")))), old, new)
            for old, new in product(gone, added)
            if (score := _similarity(lines[old], lines[new], old, new)) >= _SIMILAR
        )
        rivals = Counter((rank, path) for rank, *pair in ranked for path in pair)
        found: dict[str, str] = {}
        taken: set[str] = set()
        for rank, old, new in ranked:
            if taken.isdisjoint((old, new)):
                taken.update((old, new))
                if break_ties or rivals[rank, old] == rivals[rank, new] == 1:
                    found[old] = new
        return found

    def changed_lines(self, old_path: str, new_path: str) -> set[int]:
        """Return the numbers of the new file's lines that were added or edited."""
        old, new = self.old.try_read(old_path), self.new.try_read(new_path)
        matcher = SequenceMatcher(None, old.lines() if old else [], new.lines() if new else [])
        edits = (edit for edit in matcher.get_opcodes() if edit[0] != "equal")
        return {number + 1 for *_, start, end in edits for number in range(start, end)}


def _lines(tree: Tree, path: str) -> Counter[str]:
    """Count a file's lines, without the path of its own folder, which a rename changes too."""
    source, folder = tree.try_read(path), posixpath.dirname(path)
    lines = map(str.strip, source.lines() if source else [])
    return Counter(line.replace(folder, "") if "/" in folder else line for line in lines if line)


def _similarity(old: Counter[str], new: Counter[str], old_path: str, new_path: str) -> float:
    def size(lines: Counter[str]) -> int:
        return sum(len(line) * count for line, count in lines.items())

    # Only the start of a suffix is compared, so that .yml is like .yaml.
    is_alike = posixpath.splitext(old_path)[1][:2] == posixpath.splitext(new_path)[1][:2]
    return size(old & new) / max(size(old), size(new), 1) if is_alike or old == new else 0
