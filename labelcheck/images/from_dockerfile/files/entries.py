"""What can lie at a path in an image. Entries never change, so stages share them.

A name with `*` in it is known only in part, as `python3*` is, and answers to any name that fits.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from labelcheck.findings import Note
from labelcheck.formats.dependencies.listing import RequirementList
from labelcheck.images.from_dockerfile.files.context import BuildContext
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.source import Span


class ProjectFile(NamedTuple):
    path: str
    edited: bool = False  # a command has changed it since it was copied


class WrittenFile(NamedTuple):
    """Text that the build itself writes."""

    text: str
    span: Span
    line_for_line: bool = False  # a heredoc, which begins at `span`


class Link(NamedTuple):
    target: str


class Archive(NamedTuple):
    members: "Folder"


class ProjectWheel(NamedTuple):
    """A wheel that was built from the project in `source`."""

    source: "Folder"


class UnseenFile:
    """A download, or the output of a program."""


class Opaque(NamedTuple):
    """Content that could not be seen, and that may be part of a GPU stack."""

    note: Note
    latent: bool = False  # it says nothing new of its own stage, and counts once it is copied out


class ProjectFolder(NamedTuple):
    """A folder of the context, which is only looked into on demand."""

    context: BuildContext
    path: str

    def child(self, name: str) -> "Entry | None":
        path = posixpath.join(self.path, name)
        if self.context.is_file(path):
            return ProjectFile(path)
        if self.context.is_folder(path):
            return Folder(project=(ProjectFolder(self.context, path),))
        return None

    def names(self) -> list[str]:
        files = self.context.files_in(self.path)
        return [path.removeprefix(self.path).lstrip("/").partition("/")[0] for path in files]


Content: TypeAlias = InstalledPackage | Opaque  # what a verdict rests on
File: TypeAlias = (
    ProjectFile | WrittenFile | RequirementList
)  # a RequirementList is a file that a tool exported
Entry: TypeAlias = "Folder | File | Link | Archive | ProjectWheel | UnseenFile | InstalledPackage"


class Folder:
    """Its own entries are a layer over the project's folders, in which None hides a name."""

    def __init__(
        self,
        entries: Mapping[str, "Entry | None"] | None = None,
        project: tuple[ProjectFolder, ...] = (),
        unplaced: tuple[Content, ...] = (),
        marks: frozenset[str] = frozenset(),
    ) -> None:
        self.entries = entries or {}
        self.project = project  # the latest copy first
        self.unplaced = unplaced  # it lies somewhere below, at paths that are not known
        self.marks = marks
        self.size: int = 1 + len(unplaced) + sum(map(size_of, self.entries.values()))

    @property
    def is_in_project(self) -> bool:
        """False for the gap that a COPY of something missing leaves."""
        return any(each.context.is_folder(each.path) for each in self.project)

    def child(self, name: str) -> "Entry | None":
        if name in self.entries:
            return self.entries[name]
        found = None
        for folder in reversed(self.project):
            found = merge(found, folder.child(name))
        return found

    def key(self, name: str) -> str:
        """The name under which `name` is held: itself, unless one of them is known only in part."""
        if name in self.entries:
            return name
        if "*" in name:
            fitting = [key for key in self.entries if "*" not in key and fnmatchcase(key, name)]
        else:
            fitting = [key for key in self.entries if "*" in key and fnmatchcase(name, key)]
        present = [key for key in fitting if self.entries[key] is not None]
        return max(present, key=len) if present else name

    def names(self) -> list[str]:
        names = [*(name for folder in self.project for name in folder.names()), *self.entries]
        return [name for name in dict.fromkeys(names) if self.entries.get(name, name) is not None]

    def matching(self, pattern: str) -> list[str]:
        """The names that a glob selects. A Python package also answers to its import name."""
        names = self.names() if is_glob(pattern) else [self.key(pattern), *self.entries]
        return [
            name
            for name in dict.fromkeys(names)
            if (_fits(name, pattern) or _fits(_import_name(self.entries.get(name)), pattern))
            and self.child(name) is not None
        ]

    def with_child(self, name: str, entry: "Entry | None") -> "Folder":
        entries = dict(self.entries)
        entries.pop(name, None)  # the newest comes last
        entries[name] = entry
        return Folder(entries, self.project, self.unplaced, self.marks)


# A folder's marks.
MADE_HERE = frozenset({"made here"})  # by the build, so nothing of the base lies in it
HOLDS_DOWNLOAD = frozenset({"holds a download"})  # so a file that is absent need not be missing


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _fits(name: str, pattern: str) -> bool:
    if name == pattern or not name:
        return bool(name)
    return (is_glob(pattern) and fnmatchcase(name, pattern)) or (
        "*" in name and fnmatchcase(pattern, name)
    )


def _import_name(entry: "Entry | None") -> str:
    """`cupy` for `cupy-cuda12x`."""
    if isinstance(entry, InstalledPackage) and not entry.is_wheel:
        return re.split(r"\W", entry.name)[0]
    return ""


def size_of(entry: "Entry | None") -> int:
    inner = entry.members if isinstance(entry, Archive) else entry
    return inner.size if isinstance(inner, Folder) else 1


def merge(lower: "Entry | None", upper: "Entry | None") -> "Entry | None":
    """`upper` laid over `lower`: folders merge, and anything else replaces."""
    if not (isinstance(lower, Folder) and isinstance(upper, Folder)):
        return lower if upper is None else upper
    keys = {name: name for name in lower.entries} | {lower.key(n): n for n in upper.entries}
    return Folder(
        {key: merge(lower.child(key), upper.child(name)) for key, name in keys.items()},
        tuple(dict.fromkeys(upper.project + lower.project)),
        tuple(dict.fromkeys(lower.unplaced + upper.unplaced)),
        lower.marks | upper.marks,
    )


def contents_of(entry: "Entry | None", path: str = "/") -> Iterator[tuple[str, Content]]:
    """With their paths, oldest first within a folder. What is packed may never be unpacked."""
    if isinstance(entry, InstalledPackage):
        yield path, doubted(entry) if entry.is_wheel else entry
    elif isinstance(entry, Archive):
        yield from ((at, doubted(each)) for at, each in contents_of(entry.members, path))
    elif isinstance(entry, Folder):
        yield from ((path, each) for each in entry.unplaced)
        for name, child in entry.entries.items():
            yield from contents_of(child, posixpath.join(path, name))


def rewritten(
    entry: "Entry | None", change: Callable[[str, Content], Content | None], path: str = "/"
) -> "Entry | None":
    """`entry`, with each of its contents replaced by what `change` makes of it."""
    if isinstance(entry, InstalledPackage):
        changed = change(path, entry)
        return changed if isinstance(changed, InstalledPackage) else None
    if isinstance(entry, Archive):
        return Archive(as_folder(rewritten(entry.members, change, path)))
    if not isinstance(entry, Folder):
        return entry
    return Folder(
        {n: rewritten(each, change, posixpath.join(path, n)) for n, each in entry.entries.items()},
        entry.project,
        tuple(filter(None, (change(path, each) for each in entry.unplaced))),
        entry.marks,
    )


def doubted(content: Content) -> Content:
    return content._replace(certain=False) if isinstance(content, InstalledPackage) else content


def as_folder(entry: "Entry | None") -> Folder:
    """What a path holds, given that a later step uses it as a folder."""
    if isinstance(entry, ProjectFile):  # so it was copied into a folder that the base had made
        return Folder({posixpath.basename(entry.path): entry})
    if isinstance(entry, ProjectWheel):
        return entry.source
    return entry if isinstance(entry, Folder) else Folder()
