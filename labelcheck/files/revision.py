"""A git revision's files, read from its objects. Nothing is checked out, filtered or fetched."""

import os
import posixpath
import weakref
from contextlib import suppress
from functools import cached_property
from subprocess import DEVNULL, Popen
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files import git
from labelcheck.files.paths import from_system
from labelcheck.files.tree import (
    NEVER_ENTERED,
    SUBMODULE_NOT_COMPARED,
    Listing,
    PathKind,
    Tree,
    Unseen,
    join,
    too_large,
)
from labelcheck.source import Source, Span

_LINK_MODE = "120000"


class GitEntry(NamedTuple):
    """A line of `git ls-tree`."""

    mode: str
    type: str  # blob, tree, or commit for a submodule
    id: str


class MissingObjects(LabelcheckError):
    """A partial clone, or a damaged repository, lacks what a revision holds."""


def commit_of(working: Tree, revision: str) -> str:
    """Return the id of the commit that `revision` names. Raises LabelcheckError."""
    if not working.is_in_repository:
        raise LabelcheckError(
            f"{working.root} is not in a git repository; clone one, or `git init`"
        )
    wanted = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    commit = git.ask(working.root, "rev-parse", *wanted)
    if not commit:
        fetch = "git fetch --unshallow" if is_shallow(working) else "git fetch"
        raise LabelcheckError(f"there is no revision {revision} here; `{fetch}` may bring it")
    return commit.strip()


def is_shallow(working: Tree) -> bool:
    return git.ask(working.root, "rev-parse", "--is-shallow-repository") == "true\n"


class RevisionTree(Tree):
    """The working tree's root at a revision. Files outside the repository come from disk."""

    def __init__(self, working: Tree, revision: str) -> None:
        super().__init__(working.root)
        self.working = working
        self.commit = commit_of(working, revision)
        try:
            records = git.records(self.root, "ls-tree", "-r", "-t", "--full-tree", self.commit)
        except git.GitFailed as failure:
            raise self._absent("its list of files", failure) from None
        # By path from the repository's top, since a named file may lie above the root.
        self._entries = {"": GitEntry("040000", "tree", self.commit)}
        for record in records:
            fields, _, path = record.partition("\t")
            mode, type, id = fields.split()
            self._entries[path] = GitEntry(mode=mode, type=type, id=id)
        self._readers: dict[int, Popen[bytes]] = {}  # by process, since a fork copies the tree

    def __reduce__(self) -> tuple[object, ...]:
        return RevisionTree, (self.working, self.commit)

    def entry(self, path: str) -> GitEntry | None:
        """Return git's entry for a path, following any links."""
        inside = join(self.place_in_repository, self.resolve(path))
        return None if inside is None else self._entries.get(inside)

    def list_files(self) -> Listing:
        prefix = posixpath.join(self.place_in_repository, "")
        entries = {
            path.removeprefix(prefix): entry
            for path, entry in self._entries.items()
            if path.startswith(prefix) and NEVER_ENTERED.isdisjoint(path[len(prefix) :].split("/"))
        }
        venvs = tuple(p.removesuffix("pyvenv.cfg") for p in entries if p.endswith("/pyvenv.cfg"))
        files = sorted(
            p for p, entry in entries.items() if entry.type == "blob" and not p.startswith(venvs)
        )
        submodules = (path for path, entry in entries.items() if entry.type == "commit")
        unseen = [Unseen(path, SUBMODULE_NOT_COMPARED) for path in submodules]
        links = (path for path in files if entries[path].mode == _LINK_MODE)
        unseen += filter(None, (self.unfollowed_link(link, files) for link in links))
        return Listing(files, sorted(unseen))

    def kind(self, path: str) -> PathKind | None:
        target = self.resolve(path)
        if join(self.place_in_repository, target) is None and self.working.exists(target):
            return self.working.kind(target)
        entry = self.entry(path)
        if entry and entry.mode != _LINK_MODE:
            return "file" if entry.type == "blob" else "folder"
        return "other" if join(self.place_in_repository, path) in self._entries else None

    def resolve(self, path: str) -> str:
        reached, pending, hops = "", path.split("/")[::-1], 0
        while pending:
            step = posixpath.normpath(posixpath.join(reached, pending.pop()))
            entry = self._entries.get(join(self.place_in_repository, step) or "")
            if entry and entry.mode == _LINK_MODE and hops < limits.LINK_HOPS:
                target = from_system(self._blob(entry, step, limits.SOURCE_BYTES))
                if posixpath.isabs(target):
                    return os.path.relpath(posixpath.join(target, *pending[::-1]), self.root)
                pending += target.split("/")[::-1]
                hops += 1
            else:
                reached = step
        return "" if reached == "." else reached

    def load(self, path: str, limit: int) -> Source:
        if join(self.place_in_repository, self.resolve(path)) is None:
            return self.working.read(path, limit, named=True)
        return super().load(path, limit)

    def fingerprint(self, path: str, limit: int) -> str:
        if join(self.place_in_repository, self.resolve(path)) is None:
            return self.working.fingerprint(path, limit)
        return super().fingerprint(path, limit)

    def load_bytes(self, path: str, limit: int) -> bytes:
        entry = self.entry(path)
        if entry is None:
            raise InputError(Span(path), "cannot be read: No such file or directory")
        if entry.type != "blob" or entry.mode == _LINK_MODE:
            raise InputError(Span(path), "not a regular file")
        return self._blob(entry, path, limit)

    def try_read(self, path: str, limit: int = limits.SOURCE_BYTES) -> Source | None:
        try:
            return super().try_read(path, limit)
        except MissingObjects:
            if self._is_compiled_program(path):
                self.is_steady = False  # A later fetch may bring the file.
                return None
            raise

    def _is_compiled_program(self, path: str) -> bool:
        """Return whether a file that a partial clone lacks is probably a binary, and no script.

        A name such as `server` is opened only to see whether it is a script. It counts as a binary
        if HEAD's version is binary, oversized, or missing from the clone too.
        """
        name = posixpath.basename(path)
        if "." in name or not name.islower() or self.working.why_hidden(path):
            return False
        try:
            self._head.read(path)
        except (InputError, MissingObjects):
            return self._head.is_file(path)
        return False

    @cached_property
    def _head(self) -> "RevisionTree":
        return RevisionTree(self.working, "HEAD")

    def _blob(self, entry: GitEntry, path: str, limit: int) -> bytes:
        reader = self._readers.get(os.getpid())
        if reader is None:
            reader = git.start(self.root, "cat-file", "--batch", errors=DEVNULL)
            self._readers[os.getpid()] = reader
            weakref.finalize(self, _stop, reader)
        assert reader.stdin and reader.stdout
        with suppress(BrokenPipeError):  # git has exited; the empty header below reports that
            reader.stdin.write(f"{entry.id}\n".encode())
            reader.stdin.flush()
        header = reader.stdout.readline().split()
        size = int(header[2]) if len(header) == 3 else None
        if size is None or size > limit:
            _stop(reader)  # git may have died of a missing blob, and a large one need not be read
            del self._readers[os.getpid()]
            if size is not None:
                raise too_large(path, limit)
            reason = f"it cannot read {path}; `git fsck` says whether the repository is damaged"
            raise self._absent(path, git.GitFailed(self.root, reason))
        return reader.stdout.read(size + 1)[:size]

    def _absent(self, what: str, failure: git.GitFailed) -> MissingObjects:
        """Return the error for an object that git lacks. Only a partial clone is expected to."""
        if not git.ask(self.root, "config", "--get-regexp", r"^remote\..*\.promisor$"):
            return MissingObjects(str(failure))
        commit = self.commit[:10]
        return MissingObjects(
            f"this partial clone lacks {what} at {commit}, and labelcheck fetches nothing; "
            f"`git archive {commit} > /dev/null` brings what is missing"
        )


def _stop(process: "Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()
