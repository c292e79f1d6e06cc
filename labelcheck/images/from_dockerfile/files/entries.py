"""What can lie at a path in an image or a build context. Entries never change, and are shared.

A name that contains `*`, such as `python3*`, is only partly known and matches any name that fits.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias

from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.dependencies.requirements import RequirementList
from labelcheck.formats.dockerignore import read_ignore_file
from labelcheck.images.facts import InstalledPackage
from labelcheck.source import Span


class BuildContext(NamedTuple):
    """Look-ups by project path. Each raises InputError if the ignore file is unusable."""

    tree: Tree
    folder: str
    ignore_file: str | None

    def entry(self, path: str) -> "ProjectFile | Folder | None":
        kind = self.tree.kind_at(path)
        if kind is None:
            return None
        if kind != "folder":
            return None if self.ignores(path) else ProjectFile(path)
        # A `!` pattern may bring back a file from an ignored folder.
        if self.ignores(path) and not self.files_in(path):
            return None
        return Folder(project=(ProjectFolder(self, path),))

    def files_in(self, folder: str) -> list[str]:
        """Return the files in a folder, at any depth."""
        inside = self.tree.files_under(posixpath.join(folder, ""))
        if self.ignore_file is None or not inside:
            return inside
        matches = read_ignore_file(self.tree.read(self.ignore_file))
        return [path for path in inside if not matches(self._relative(path))]

    def ignores(self, path: str) -> bool:
        if self.ignore_file is None or path == self.folder:
            return False
        matches = read_ignore_file(self.tree.read(self.ignore_file))
        return matches(self._relative(path))

    def _relative(self, path: str) -> str:
        return path.removeprefix(self.folder).lstrip("/")


def context_of(tree: Tree, folder: str, dockerfile: str) -> BuildContext:
    """Return a context with the Dockerfile's own ignore file, or else with the folder's."""
    names = (posixpath.join(folder, name) for name in (".dockerignore", ".containerignore"))
    ignore_file = next(filter(tree.is_file, (f"{dockerfile}.dockerignore", *names)), None)
    return BuildContext(tree, folder, ignore_file)


class ProjectFile(NamedTuple):
    path: str
    edited: bool = False  # a command has changed it since it was copied


class WrittenFile(NamedTuple):
    """Text that the build itself writes."""

    text: str
    span: Span
    line_for_line: bool = False  # the text is a heredoc that begins at `span`


class Link(NamedTuple):
    target: str


class Archive(NamedTuple):
    members: "Folder"


class ProjectWheel(NamedTuple):
    """A wheel that was built from the project in `source`."""

    source: "Folder"


class UnseenFile:
    """A file whose text is not known, such as a download or the output of a program."""


class Opaque(NamedTuple):
    """Content that could not be seen, and that may be part of a GPU stack."""

    note: Note
    latent: bool = False  # it only counts as evidence once another stage copies it


class ProjectFolder(NamedTuple):
    """A folder of the build context, whose files are looked up on demand."""

    context: BuildContext
    path: str

    def child(self, name: str) -> "Entry | None":
        return self.context.entry(path_in(self.path, name))

    def names(self) -> list[str]:
        start = len(path_in(self.path, ""))
        return [path[start:].partition("/")[0] for path in self.context.files_in(self.path)]


Content: TypeAlias = InstalledPackage | Opaque  # what a verdict rests on
File: TypeAlias = ProjectFile | WrittenFile | RequirementList  # a tool exported the last kind
Entry: TypeAlias = "Folder | File | Link | Archive | ProjectWheel | UnseenFile | InstalledPackage"


@dataclass(eq=False, slots=True)
class Folder:
    """A folder. Its own entries lie over the project's folders, and None hides a name in those."""

    entries: Mapping[str, "Entry | None"] = field(default_factory=dict)
    project: tuple[ProjectFolder, ...] = ()  # the latest copy first
    unplaced: tuple[Content, ...] = ()  # content that lies somewhere below, at unknown paths
    is_new: bool = False  # the build made the folder, so nothing of the base lies in it
    has_download: bool = False  # a file that is not listed may still be there
    _size: int = field(default=0, init=False)

    @property
    def size(self) -> int:
        if not self._size:
            self._size = 1 + len(self.unplaced) + sum(map(size_of, self.entries.values()))
        return self._size

    def child(self, name: str) -> "Entry | None":
        if name in self.entries or not self.project:
            return self.entries.get(name)
        found = None
        for folder in reversed(self.project):
            upper = folder.child(name)
            found = upper if found is None else merge(found, upper)
        return found

    def key(self, name: str) -> str:
        """Return the key of `entries` that stands for `name`, where either may contain `*`."""
        if name in self.entries or not self.entries:
            return name
        if "*" in name:
            fitting = [key for key in self.entries if "*" not in key and fnmatchcase(key, name)]
        elif "*" not in "".join(self.entries):
            return name
        else:
            fitting = [key for key in self.entries if "*" in key and fnmatchcase(name, key)]
        present = [key for key in fitting if self.entries[key] is not None]
        return max(present, key=len) if present else name

    def names(self) -> list[str]:
        names = [*(name for folder in self.project for name in folder.names()), *self.entries]
        return [name for name in dict.fromkeys(names) if self.entries.get(name, name) is not None]

    def matching(self, pattern: str) -> dict[str, "Entry"]:
        """Return the children that a glob selects. A Python package also matches by import name."""
        if is_glob(pattern):
            names = self.names()
        else:  # Only a package, or a name that is partly known, can match under another name.
            others = (n for n, e in self.entries.items() if "*" in n or type(e) is InstalledPackage)
            names = [self.key(pattern), *others]
        return {
            name: child
            for name in names
            if _fits(name, pattern) or _fits(_import_name(self.entries.get(name)), pattern)
            if (child := self.child(name)) is not None
        }

    def with_child(self, name: str, entry: "Entry | None") -> "Folder":
        entries = dict(self.entries)
        entries.pop(name, None)  # the newest comes last
        entries[name] = entry
        return Folder(entries, self.project, self.unplaced, self.is_new, self.has_download)


_EMPTY = Folder()
_HOLDERS = frozenset({Folder, InstalledPackage, Archive})  # the entries that may have contents


def path_in(folder: str, name: str) -> str:
    """Return what `posixpath.join` does for a single name, in a fraction of its time."""
    return f"{folder}/{name}" if folder and folder[-1] != "/" else folder + name


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _fits(name: str, pattern: str) -> bool:
    """Return whether a name matches a pattern, where either may contain wildcards."""
    matches = name == pattern or (is_glob(pattern) and fnmatchcase(name, pattern))
    return bool(name) and (matches or ("*" in name and fnmatchcase(pattern, name)))


def _import_name(entry: "Entry | None") -> str:
    """Return a package's likely import name, such as `cupy` for `cupy-cuda12x`."""
    if isinstance(entry, InstalledPackage) and not entry.is_wheel:
        return re.split(r"\W", entry.name)[0]
    return ""


def size_of(entry: "Entry | None") -> int:
    inner = entry.members if isinstance(entry, Archive) else entry
    return inner.size if isinstance(inner, Folder) else 1


def merge(lower: "Entry | None", upper: "Entry | None") -> "Entry | None":
    """Lay `upper` over `lower`. Two folders merge, and otherwise `upper` wins."""
    if not (isinstance(lower, Folder) and isinstance(upper, Folder)):
        return lower if upper is None else upper
    keys = {name: name for name in lower.entries} | {lower.key(n): n for n in upper.entries}
    return Folder(
        {key: merge(lower.child(key), upper.child(name)) for key, name in keys.items()},
        tuple(dict.fromkeys(upper.project + lower.project)),
        tuple(dict.fromkeys(lower.unplaced + upper.unplaced)),
        lower.is_new or upper.is_new,
        lower.has_download or upper.has_download,
    )


def contents_of(entry: "Entry | None", path: str = "/") -> list[tuple[str, Content]]:
    """Return each content with its path, oldest first. Packed contents are marked uncertain."""
    if isinstance(entry, Folder):
        found = [(path, each) for each in entry.unplaced] if entry.unplaced else []
        for name, child in entry.entries.items():
            if type(child) in _HOLDERS:
                found += contents_of(child, path_in(path, name))
        return found
    if isinstance(entry, InstalledPackage):
        return [(path, doubted(entry) if entry.is_wheel else entry)]
    if isinstance(entry, Archive):
        return [(at, doubted(each)) for at, each in contents_of(entry.members, path)]
    return []


def rewritten(
    entry: "Entry | None", change: Callable[[str, Content], Content | None], path: str = "/"
) -> "Entry | None":
    """Return `entry` with `change` applied to each content. None removes the content."""
    if isinstance(entry, InstalledPackage):
        changed = change(path, entry)
        return changed if isinstance(changed, InstalledPackage) else None
    if isinstance(entry, Archive):
        return Archive(as_folder(rewritten(entry.members, change, path)))
    if not isinstance(entry, Folder):
        return entry
    entries = {
        name: rewritten(child, change, path_in(path, name)) if type(child) in _HOLDERS else child
        for name, child in entry.entries.items()
    }
    unplaced = entry.unplaced and tuple(filter(None, [change(path, e) for e in entry.unplaced]))
    return Folder(entries, entry.project, unplaced, entry.is_new, entry.has_download)


def doubted(content: Content) -> Content:
    """Return the content, marked as uncertain if it is a package."""
    return content.doubted() if isinstance(content, InstalledPackage) else content


def as_folder(entry: "Entry | None") -> Folder:
    """Return an entry as a folder, for a step that uses its path as one."""
    if isinstance(entry, Folder):
        return entry
    if isinstance(entry, ProjectFile):  # the file was copied into a folder of the base
        return Folder({posixpath.basename(entry.path): entry})
    return entry.source if isinstance(entry, ProjectWheel) else _EMPTY
