"""The working tree."""

import os
import posixpath
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files import git
from labelcheck.files.paths import from_system, to_system
from labelcheck.files.reads import digest
from labelcheck.files.tree import (
    IGNORED,
    NEVER_ENTERED,
    SUBMODULE_NOT_COMPARED,
    UNTRACKED,
    Listing,
    PathKind,
    Tree,
    Unseen,
    is_repository,
    too_large,
)
from labelcheck.source import Span

_NAMES_ARE_EXACT = sys.platform == "linux"  # elsewhere a file may answer to another spelling
_SUBMODULE_MODE = "160000"


def _read_bytes(file: str, name: str, limit: int) -> bytes:
    """Return a regular file's bytes. Raises InputError if it is unreadable or too large."""
    try:
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(Span(name), "not a regular file")
        if status.st_size > limit:
            raise too_large(name, limit)
        with open(file, "rb", buffering=0) as stream:
            return stream.read()
    except OSError as error:
        raise InputError(Span(name), f"cannot be read: {error.strerror}") from None


def _kind_on_disk(file: str) -> PathKind | None:
    if not os.path.lexists(file):
        return None
    return "file" if os.path.isfile(file) else "folder" if os.path.isdir(file) else "other"


class DiskTree(Tree):
    """The files on disk. It remembers its answers, so that the cache can check them later."""

    def __init__(
        self, root: Path, enters_submodules: bool = True, reads_untracked: bool = True
    ) -> None:
        super().__init__(Path(os.path.realpath(root)))
        self.enters_submodules = enters_submodules
        self.reads_untracked = reads_untracked  # if not, they count as ignored
        self.index = _GitIndex(self)
        self.kinds: dict[str, PathKind | None] = {}
        self.resolved: dict[str, str] = {"": ""}
        self.digests: dict[tuple[str, int], str] = {}  # by path and limit; or why it was not read
        self.scanned: dict[str, dict[str, os.DirEntry[str]]] = {}  # by folder, once it is listed

    def __reduce__(self) -> tuple[object, ...]:
        """Let another process open the same tree."""
        choices = self.enters_submodules, self.reads_untracked
        return DiskTree, (self.root, *choices), {"named": self.named}

    def list_files(self) -> Listing:
        return _Walk(self).listing()

    def kind(self, path: str) -> PathKind | None:
        kind = self.real_kind(path)
        if kind is None or self.index.hides(path):
            return None
        target = self.resolve(path)
        return "other" if target != path and self.index.hides(target) else kind

    def real_kind(self, path: str) -> PathKind | None:
        """Return what lies at a path, whether or not git ignores it."""
        if path not in self.kinds:
            self.kinds[path] = self._kind(path)
        return self.kinds[path]

    def _kind(self, path: str) -> PathKind | None:
        folder, _, name = path.rpartition("/")
        if name not in ("", ".", ".."):
            entry = self.scanned.get(folder, {}).get(name)
            if entry and not entry.is_symlink():
                return "file" if entry.is_file() else "folder" if entry.is_dir() else "other"
            if _NAMES_ARE_EXACT and not entry and folder in self.scanned:
                return None
            is_shallow = folder and folder.count("/") < limits.IMAGE_PATH_DEPTH
            if is_shallow and not self.real_kind(folder):
                return None
        return _kind_on_disk(f"{self.root}/{to_system(path)}")

    def resolve(self, path: str) -> str:
        if path not in self.resolved:
            folder, name = posixpath.split(path)
            file = f"{self.root}/{to_system(path)}"
            entry = self.scanned.get(folder, {}).get(name)
            if entry and not entry.is_symlink():  # the walk follows no link
                self.resolved[path] = path
            elif folder in self.resolved and name not in (".", "..") and not os.path.islink(file):
                self.resolved[path] = posixpath.join(self.resolved[folder], name)
            else:
                self.resolved[path] = self._relative(file)
                self.resolved[folder] = self._relative(f"{self.root}/{to_system(folder)}")
        return self.resolved[path]

    def _relative(self, file: str) -> str:
        relative = Path(os.path.relpath(os.path.realpath(file), self.root)).as_posix()
        return "" if relative == "." else from_system(relative)

    def load_bytes(self, path: str, limit: int) -> bytes:
        if cause := self._why_withheld(path):
            raise InputError(Span(path), cause)
        return self.bytes_at(path, limit)

    def fingerprint(self, path: str, limit: int) -> str:
        return self._why_withheld(path) or self.digest_at(path, limit)

    def _why_withheld(self, path: str) -> str | None:
        if self.index.hides(path) or self.index.hides(self.resolve(path)):
            return f"not read: it is {self.listing.why_hidden(self.resolve(path)) or IGNORED}"
        return None

    def digest_at(self, path: str, limit: int) -> str:
        """Return the digest of a file's bytes as they were first read, or why they were not."""
        if (path, limit) not in self.digests:
            with suppress(InputError):
                self.bytes_at(path, limit)
        return self.digests[path, limit]

    def bytes_at(self, path: str, limit: int) -> bytes:
        """Return a file's bytes, and remember their digest. Raises InputError."""
        try:
            data = _read_bytes(f"{self.root}/{to_system(path)}", path, limit)
        except InputError as error:
            self._remember(path, limit, error.cause)
            raise
        self._remember(path, limit, digest(data))
        return data

    def _remember(self, path: str, limit: int, answer: str) -> None:
        self.is_steady &= self.digests.setdefault((path, limit), answer) == answer


class _GitIndex:
    """What git ignores, and what it tracks but has left out. Methods raise GitFailed."""

    def __init__(self, tree: DiskTree) -> None:
        self.tree = tree
        self.ignored: set[str] = set()  # a folder's name ends in /
        self.unseen: list[Unseen] = []
        self.closed: set[str] = set()  # the folders that are not entered
        self._asked: set[str] = set()
        self._is_ignored = cache(self._find_ignored)

    def hides(self, path: str) -> bool:
        """Return whether git ignores a path that the user has not named."""
        return path not in self.tree.named and self._is_ignored(path)

    def _find_ignored(self, path: str) -> bool:
        if f"{path}/".startswith("../"):
            return False
        folder = ""
        for name in filter(None, path.split("/")):
            if folder not in self._asked and folder not in self.closed:
                self.learn(folder)
            if folder in self.closed:
                return True
            if folder + name in self.ignored or f"{folder}{name}/" in self.ignored:
                return True
            folder += f"{name}/"
        return False

    def learn(self, prefix: str) -> None:
        """Ask git about a folder, if a repository begins there."""
        if prefix in self._asked:
            return
        self._asked.add(prefix)
        folder = self.tree.file(prefix)
        if not prefix:
            self._ask_about_root(folder)
        elif self.tree.real_kind(f"{prefix}.git") and is_repository(folder):
            try:
                self._ask(folder, prefix)
            except git.GitFailed as error:
                self._close(prefix[:-1], f"a repository that git cannot read: {error.reason}")

    def _ask_about_root(self, root: Path) -> None:
        # A root that is itself ignored was asked for by name, so all of it is checked.
        if is_repository(root) or (
            self.tree.place_in_repository and git.ask(root, "check-ignore", ".") is None
        ):
            self._ask(root, "")

    def _ask(self, folder: Path, prefix: str) -> None:
        only_ignored = ("--ignored", "--exclude-standard", "--exclude=node_modules")
        choice = only_ignored if self.tree.reads_untracked else ()
        ignored = git.records(folder, "ls-files", "--others", *choice, "--directory")
        self.ignored.update(prefix + name for name in ignored)
        sparse: dict[str, list[str]] = defaultdict(list)
        for record in git.records(folder, "ls-files", "-t", "--stage"):
            tag, mode, _ = record.split(" ", 2)
            path = prefix + record.partition("\t")[2]
            if mode == _SUBMODULE_MODE and not self.tree.enters_submodules:
                self._close(path, SUBMODULE_NOT_COMPARED)
            elif mode == _SUBMODULE_MODE and not self.tree.real_kind(f"{path}/.git"):
                self.unseen.append(Unseen(path, "a submodule that is not checked out"))
            elif tag == "S" and not self.tree.real_kind(path):  # git's skip-worktree bit
                sparse[self._highest_absent(path)].append(path)
        cause = "outside the sparse checkout"
        self.unseen += (Unseen(top, cause, tuple(files)) for top, files in sparse.items())

    def _close(self, path: str, cause: str) -> None:
        self.closed.add(f"{path}/")
        self.unseen.append(Unseen(path, cause))

    def _highest_absent(self, path: str) -> str:
        while not self.tree.real_kind(folder := posixpath.dirname(path)):
            path = folder
        return path


class _Walk:
    """One pass over the folders, which notes each that it cannot enter."""

    def __init__(self, tree: DiskTree) -> None:
        self.tree = tree
        self.index = tree.index
        self.files: list[str] = []
        self.links: list[str] = []
        self.unseen: list[Unseen] = []

    def listing(self) -> Listing:
        pending = [""]
        while pending:
            pending += self._enter(pending.pop())
        self.files.sort()
        links = (self.tree.unfollowed_link(link, self.files) for link in self.links)
        unseen = [*self.unseen, *filter(None, links), *self.index.unseen]
        why = IGNORED if self.tree.reads_untracked else UNTRACKED
        return Listing(self.files, sorted(unseen), frozenset(self.index.ignored), why)

    def _enter(self, prefix: str) -> Iterator[str]:
        """Note a folder's files, and yield the folders in it."""
        if prefix in self.index.closed:
            return
        try:
            with os.scandir(self.tree.file(prefix)) as scan:
                entries = {from_system(entry.name): entry for entry in scan}
        except OSError as error:
            cause = f"a folder that cannot be listed ({error.strerror})"
            self.unseen.append(Unseen(prefix.rstrip("/"), cause))
            return
        self.tree.scanned[prefix.removesuffix("/")] = entries
        if ".git" in entries or not prefix:
            self.index.learn(prefix)
        if prefix in self.index.closed or (prefix and "pyvenv.cfg" in entries):
            return
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            path = f"{prefix}{name}/" if is_folder else prefix + name
            if name in NEVER_ENTERED or path in self.index.ignored:
                continue
            if is_folder:
                yield path
                continue
            self.files.append(path)
            if entry.is_symlink():
                self.links.append(path)
