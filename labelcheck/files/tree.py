"""The interface through which a project is read: from disk, from memory or from git's objects."""

import os
import posixpath
import re
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.paths import from_system, to_system
from labelcheck.files.reads import Recorder, digest
from labelcheck.files.text import decode
from labelcheck.grouping import grouped
from labelcheck.masking import remember_path, remember_secrets
from labelcheck.source import Source, Span

PathKind = Literal["file", "folder", "other"]

# Tools' own folders, and installed dependencies.
NEVER_ENTERED = frozenset(
    {".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", ".tox", ".nox", "site-packages"}
)
LINK_LEAVES_ROOT = "a link that leads out of the project's root"
_TEXT_QUESTIONS = ("read:", "named:", "sought ")
IGNORED = "ignored by git"
UNTRACKED = "not tracked by git"
SUBMODULE_NOT_COMPARED = "a submodule, whose files a revision does not hold"


class Unseen(NamedTuple):
    """A part of the project that is there, but whose files the tree does not list."""

    path: str
    cause: str  # completes "PATH is …"
    files: tuple[str, ...] | None = None  # those that lie in it, if their names are known
    is_alias: bool = False  # a link to a folder that is listed under its own name


class Listing(NamedTuple):
    files: list[str]
    unseen: list[Unseen]
    ignored: frozenset[str] = frozenset()  # by git; a folder's name ends in /
    why_ignored: str = IGNORED

    def unseen_part(self, path: str) -> Unseen | None:
        """Return the part that a path lies in, if that part's files are not listed."""
        return next((part for part in self.unseen if f"{path}/".startswith(f"{part.path}/")), None)

    def why_hidden(self, path: str) -> str | None:
        """Return why a path may exist although `files` lacks it, to complete "PATH is …"."""
        if part := self.unseen_part(path):
            return part.cause if path == part.path else f"in {part.path}, {part.cause}"
        folders = (path[: at + 1] for at, char in enumerate(f"{path}/") if char == "/")
        is_ignored = self.ignored.intersection((path, f"{path}/", *folders))
        return self.why_ignored if is_ignored else None


def join(folder: str, path: str) -> str | None:
    """Return `path`, as seen from `folder`, relative to the root; None if it is outside."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    if joined == ".." or joined.startswith(("/", "../")):
        return None
    return "" if joined == "." else joined


def starting_with(files: list[str], prefix: str) -> list[str]:
    """Return the paths that begin with `prefix`. `files` must be sorted."""
    end = bisect_right(files, prefix, key=lambda path: path[: len(prefix)])
    return files[bisect_left(files, prefix) : end]


def is_repository(folder: Path) -> bool:
    """Return whether a folder is the top of a git checkout. An empty `.git` only marks a root."""
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git/HEAD")


def too_large(path: str, limit: int) -> InputError:
    return InputError(Span(path), f"larger than the limit of {limit // limits.MB} MB")


class Tree(ABC):
    """The files under a root. Paths are relative to it, with `/`. Each file is read once."""

    is_steady = True  # False once something has happened that another run may not repeat
    can_be_replayed = True  # False if the output depends on more than the tree; units stay valid

    def __init__(self, root: Path) -> None:
        self.root = root
        self._sources: dict[str, Source] = {}
        # By path and limit, since a file that is too large for one reader may suit another.
        self._faults: dict[tuple[str, int], InputError] = {}
        self._texts_sought: set[str] = set()  # the questions that asked for a file's text
        self._with_secrets: dict[str, str] = {}  # the paths that hold any, by those questions
        self.recorder = Recorder()
        self.named: set[str] = set()  # see `admit`

    @abstractmethod
    def list_files(self) -> Listing: ...

    @abstractmethod
    def kind(self, path: str) -> PathKind | None:
        """Return what lies at a path, through any links; None if nothing does.

        A file that git ignores counts as absent, as it is in a fresh clone.
        """

    @abstractmethod
    def resolve(self, path: str) -> str:
        """Return where a path leads through any links; it begins with `../` if that is outside."""

    @abstractmethod
    def load_bytes(self, path: str, limit: int) -> bytes:
        """Read the bytes at a path, wherever the path leads. Raises InputError."""

    def load(self, path: str, limit: int) -> Source:
        return decode(path, self.load_bytes(path, limit))

    def glance(self, path: str) -> bytes:
        """Return a listed file's bytes, to see whether it is worth reading; empty on a fault."""
        self.recorder.current.questions.add(f"glance {path}")
        try:
            return self.load_bytes(path, limits.TABLE_BYTES) if self._holds(path) else b""
        except InputError:
            return b""

    def fingerprint(self, path: str, limit: int) -> str:
        """Return the digest of the bytes at a path, or else why they cannot be read."""
        try:
            return digest(self.load_bytes(path, limit))
        except LabelcheckError as error:
            return str(error)

    def answer(self, word: str, subject: str) -> str:
        """Return the present answer to a question that one of the methods below has recorded."""
        match word.partition(":"):
            case "kind" | "sought", _, _:
                return self.kind(subject) or ""
            case "real", _, _:
                return self.real_kind(subject) or ""
            case "target", _, _:
                return self.resolve(subject)
            case "under", _, _:
                return digest("\0".join(starting_with(self.listing.files, subject)))
            case "called", _, _:
                return "\0".join(self._by_name.get(subject, ()))
            case "matching", _, _:
                return digest("\0".join(self._matching(subject)))
            case "hidden", _, _:
                return self.listing.why_hidden(subject) or ""
            case "unseen", _, _:
                return digest(repr(self.listing.unseen))
            case "read" | "glance", _, _ if not self._holds(subject):
                return LINK_LEAVES_ROOT
            case _, _, limit:
                return self.fingerprint(subject, int(limit or limits.TABLE_BYTES))

    def note_as_asked(self, questions: Iterable[str]) -> None:
        """Count the files of a stored result as consulted, although they were not read again."""
        for question in questions:
            if question.startswith(_TEXT_QUESTIONS) and question not in self._texts_sought:
                self._texts_sought.add(question)
                if not question.startswith("sought"):
                    remember_path(question.partition(" ")[2])

    def files_with_secrets(self, questions: set[str]) -> list[str]:
        """Return the files with secrets in them, among those that these questions have read."""
        return sorted({self._with_secrets[each] for each in self._with_secrets.keys() & questions})

    @cached_property
    def listing(self) -> Listing:
        return self.list_files()

    @property
    def files(self) -> list[str]:
        """The sorted paths of all files, except ignored ones and installed dependencies."""
        self.recorder.current.questions.add("under ")
        return self.listing.files

    def files_under(self, prefix: str) -> list[str]:
        """Return the files whose paths begin with `prefix`, in order."""
        self.recorder.current.questions.add(f"under {prefix}")
        return starting_with(self.listing.files, prefix)

    def files_called(self, name: str) -> Sequence[str]:
        """Return the files that have this name, in any folder."""
        self.recorder.current.questions.add(f"called {name}")
        return self._by_name.get(name, ())

    def files_matching(self, expression: str) -> list[str]:
        """Return the files whose whole name matches a regular expression, in any folder."""
        self.recorder.current.questions.add(f"matching {expression}")
        return self._matching(expression)

    def _matching(self, expression: str) -> list[str]:
        names = filter(re.compile(expression).fullmatch, self._by_name)
        return [path for name in names for path in self._by_name[name]]

    @cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        return grouped(self.listing.files, lambda path: path.rpartition("/")[2])

    @property
    def unseen(self) -> list[Unseen]:
        self.recorder.current.questions.add("unseen ")
        return self.listing.unseen

    def is_unseen(self, path: str) -> bool:
        """Return whether a path lies in a part of the project whose files are not listed."""
        return bool(self.unseen and self.listing.unseen_part(path))

    def why_hidden(self, path: str) -> str | None:
        self.recorder.current.questions.add(f"hidden {path}")
        return self.listing.why_hidden(path)

    def admit(self, path: str) -> None:
        """Let a file that the user has named be read, even if git ignores it."""
        for name in {path, self.resolve(path)}:
            self.named.update(name[:at] for at, char in enumerate(f"{name}/") if char == "/")

    def unfollowed_link(self, link: str, files: list[str]) -> Unseen | None:
        """Return what a listing misses because it does not follow this link, if anything."""
        kind = self.kind(link)
        if kind == "other" and "." not in posixpath.basename(link):
            return Unseen(link, "a link that leads to no file or folder")
        if kind != "folder":
            return None
        if not self.holds(link):
            return Unseen(link, LINK_LEAVES_ROOT)
        target = posixpath.join(self.resolve(link), "")
        inside = tuple(f"{link}/{p.removeprefix(target)}" for p in starting_with(files, target))
        return Unseen(link, "a link to a folder, which is not followed", inside, is_alias=True)

    def kind_at(self, path: str) -> PathKind | None:
        """Return what `kind` does, and record the question."""
        self.recorder.current.questions.add(f"kind {path}")
        return self.kind(path)

    def is_file(self, path: str) -> bool:
        return self.kind_at(path) == "file"

    def is_folder(self, path: str) -> bool:
        return self.kind_at(path) == "folder"

    def is_real_folder(self, path: str) -> bool:
        """Return whether a folder lies at a path, even if git ignores it."""
        self.recorder.current.questions.add(f"real {path}")
        return self.real_kind(path) == "folder"

    def real_kind(self, path: str) -> PathKind | None:
        return self.kind(path)

    def exists(self, path: str) -> bool:
        return self.kind_at(path) is not None

    def holds(self, path: str) -> bool:
        """Return whether a path lies inside the root once links are followed."""
        self.recorder.current.questions.add(f"target {path}")
        return self._holds(path)

    def _holds(self, path: str) -> bool:
        return not f"{self.resolve(path)}/".startswith("../")

    def read(self, path: str, limit: int = limits.SOURCE_BYTES, named: bool = False) -> Source:
        """Return a file's text. Raises InputError if it is missing, binary, irregular or too large.

        Only a file that the user has `named`, such as the manifest, may lie outside the root.
        """
        if "\0" in path:
            raise InputError(Span(path), "not a possible file name")
        question = f"{'named' if named else 'read'}:{limit} {path}"
        self._texts_sought.add(question)
        self.recorder.current.questions.add(question)
        if not (named or self._holds(path)):
            raise InputError(Span(path), LINK_LEAVES_ROOT)
        if path not in self._sources and (path, limit) not in self._faults:
            try:
                self._sources[path] = self.load(path, limit)
            except InputError as error:
                self._faults[path, limit] = error
        if fault := self._faults.get((path, limit)):
            if self.is_file(path):
                self.recorder.current.faults.add(fault.note)
            raise fault.with_traceback(None)
        source = self._sources[path]
        if len(source.text) > limit:  # It was read earlier, under a higher limit.
            self.recorder.current.faults.add(too_large(path, limit).note)
            raise too_large(path, limit)
        if source.secrets:
            self._with_secrets[question] = path
        return source

    def try_read(self, path: str, limit: int = limits.SOURCE_BYTES) -> Source | None:
        """Return a file's text, or None if it cannot be read."""
        if "\0" in path:
            return None
        if self.kind(path) is None:
            self._texts_sought.add(f"sought {path}")
            self.recorder.current.questions.add(f"sought {path}")
            return None
        try:
            return self.read(path, limit)
        except InputError:
            return None

    @property
    def consulted(self) -> list[str]:
        """The files that have been asked for so far."""
        return sorted({question.partition(" ")[2] for question in self._texts_sought})

    @cached_property
    def place_in_repository(self) -> str:
        """The root's path within its git repository; empty at the top, or in none."""
        folders = (self.root, *self.root.parents)
        top = next(filter(is_repository, folders), self.root)
        return from_system("/".join(self.root.relative_to(top).parts))

    @property
    def is_in_repository(self) -> bool:
        return bool(self.place_in_repository) or is_repository(self.root)

    def file(self, path: str) -> Path:
        """Convert a path of the tree to a path on disk."""
        return self.root / to_system(path)

    def name_of(self, file: Path) -> str:
        """Convert a path from the command line to a path of the tree."""
        absolute = Path(os.path.abspath(file))
        # A link keeps its own name; only the folders above it are resolved.
        for candidate in (absolute, absolute.parent.resolve() / absolute.name, absolute.resolve()):
            if candidate.is_relative_to(self.root):
                return from_system("/".join(candidate.relative_to(self.root).parts))
        return from_system(Path(os.path.relpath(absolute, self.root)).as_posix())


class OverlayTree(Tree):
    """Another tree as it would be with these texts. Nothing is written."""

    def __init__(self, base: Tree, sources: Mapping[str, Source]) -> None:
        super().__init__(base.root)
        self.base = base
        self.edited = sources
        self.named = base.named

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.base, self.edited)

    def list_files(self) -> Listing:
        added = [p for p in self.edited if join("", p) and not self.base.exists(p)]
        return self.base.listing._replace(files=sorted([*self.base.files, *added]))

    def kind(self, path: str) -> PathKind | None:
        return "file" if path in self.edited else self.base.kind(path)

    def real_kind(self, path: str) -> PathKind | None:
        return "file" if path in self.edited else self.base.real_kind(path)

    def resolve(self, path: str) -> str:
        return self.base.resolve(path)

    def load(self, path: str, limit: int) -> Source:
        if source := self.edited.get(path):
            source.secrets = remember_secrets(path, source.text)
        return source or self.base.read(path, limit, named=True)

    def fingerprint(self, path: str, limit: int) -> str:
        if source := self.edited.get(path):
            return digest(source.bom + source.text.encode(source.encoding, "backslashreplace"))
        return self.base.fingerprint(path, limit)

    def load_bytes(self, path: str, limit: int) -> bytes:
        return self.edited[path].encode() if path in self.edited else self.base.glance(path)

    @property
    def consulted(self) -> list[str]:
        return sorted({*self.base.consulted, *super().consulted})
