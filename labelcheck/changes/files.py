"""Which files differ between two trees, and which have only moved."""

import hashlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher

from labelcheck import limits
from labelcheck.files.revision import RevisionTree
from labelcheck.files.tree import IGNORED, Tree

_LFS_POINTER = re.compile(rb"version \S+/spec/v1\noid sha256:([0-9a-f]{64})\n")
_SIMILAR = 0.5  # git's own threshold for a rename


class FileChanges:
    def __init__(self, old: RevisionTree, new: Tree) -> None:
        self.old = old
        self.new = new
        self._same: dict[tuple[str, str], bool] = {}

    def is_unseen(self, path: str) -> bool:
        """Whether one side cannot show it, as in a sparse checkout or a submodule."""
        hidden = (t.why_hidden(path) for t in (self.old, self.new) if not t.exists(path))
        return any(why not in (None, IGNORED) for why in hidden)  # a commit lacks an ignored file

    def is_same(self, old_path: str, new_path: str) -> bool:
        if (old_path, new_path) not in self._same:
            self._same[old_path, new_path] = self._compare(old_path, new_path)
        return self._same[old_path, new_path]

    def _compare(self, old_path: str, new_path: str) -> bool:
        entry = self.old.entry(old_path)
        if entry is None or not self.new.is_file(new_path):
            return entry is None and not self.new.is_file(new_path)
        if isinstance(self.new, RevisionTree):
            other = self.new.entry(new_path)
            return other is not None and other.id == entry.id
        algorithm = "sha1" if len(entry.id) == 40 else "sha256"
        if self._digest(new_path, algorithm, as_blob=True) == entry.id:
            return True
        # git's filters are not run, so what the two usual ones do is allowed for here.
        stored = self.old.glance(old_path)
        if pointer := _LFS_POINTER.match(stored):
            return self._digest(new_path, "sha256", as_blob=False) == pointer[1].decode()
        return bool(stored) and stored == self.new.glance(new_path).replace(b"\r\n", b"\n")

    def _digest(self, path: str, algorithm: str, as_blob: bool) -> str | None:
        try:
            with open(self.new.file(path), "rb") as stream:
                header = b"blob %d\0" % os.fstat(stream.fileno()).st_size * as_blob
                return hashlib.file_digest(
                    stream, lambda: hashlib.new(algorithm, header)
                ).hexdigest()
        except OSError:
            return None

    def renames(self, old_paths: Iterable[str], new_paths: Iterable[str]) -> dict[str, str]:
        """Among these, each file that has gone, with the new one that is most like it."""
        gone = sorted(p for p in set(old_paths) if not self.new.exists(p) and not self.is_unseen(p))
        added = sorted(p for p in set(new_paths) if not self.old.exists(p))
        before = {path: _lines(self.old, path) for path in gone}
        after = {path: _lines(self.new, path) for path in added}
        if len(gone) * len(added) > limits.RENAME_PAIRS:  # as in git, only exact ones are sought
            alike: dict[frozenset[str], list[str]] = {}
            for path in reversed(added):
                alike.setdefault(frozenset(after[path]), []).append(path)
            twins = ((path, alike.get(frozenset(before[path]))) for path in gone)
            return {path: found.pop() for path, found in twins if found}
        scores = sorted(
            (-score, -len(set(old.split("/")) & set(new.split("/"))), old, new)
            for old in gone
            for new in added
            if (score := _similarity(before[old], after[new], old, new)) >= _SIMILAR
        )
        found: dict[str, str] = {}
        taken: set[str] = set()
        for *_, old, new in scores:
            if old not in found and new not in taken:
                found[old] = new
                taken.add(new)
        return found

    def changed_lines(self, old_path: str, new_path: str) -> set[int]:
        """The numbers of the new file's lines that were added or edited."""
        old, new = self.old.try_read(old_path), self.new.try_read(new_path)
        matcher = SequenceMatcher(None, old.lines() if old else [], new.lines() if new else [])
        edits = (edit for edit in matcher.get_opcodes() if edit[0] != "equal")
        return {number + 1 for *_, start, end in edits for number in range(start, end)}


def _lines(tree: Tree, path: str) -> Counter[str]:
    """Without the name of its own folder, which a rename changes too."""
    source, folder = tree.try_read(path), posixpath.dirname(path)
    lines = (line.strip() for line in source.lines()) if source else ()
    return Counter(line.replace(folder, "") if "/" in folder else line for line in lines if line)


def _similarity(old: Counter[str], new: Counter[str], old_path: str, new_path: str) -> float:
    def size(lines: Counter[str]) -> int:
        return sum(len(line) * count for line, count in lines.items())

    is_alike = posixpath.splitext(old_path)[1][:2] == posixpath.splitext(new_path)[1][:2]
    return size(old & new) / max(size(old), size(new), 1) * (is_alike or old == new)
