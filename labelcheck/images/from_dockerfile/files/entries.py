"""What can lie at a path in an image or a build context. Entries never change, and are shared.

A name that contains `*`, such as `python3*`, is only partly known and matches any name that fits.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.dependencies.requirements import RequirementList
from labelcheck.images.facts import InstalledPackage
from labelcheck.source import Source, Span


class BuildContext(NamedTuple):
    """Look-ups by project path. Each raises InputError if the ignore file is unusable."""

    tree: Tree
    folder: str
    ignore_file: str | None

    def is_file(self, path: str) -> bool:
        is_file = self.tree.exists(path) and not self.tree.is_folder(path)
        return is_file and not self.ignores(path)

    def is_folder(self, path: str) -> bool:
        # A `!` pattern may bring back a file from an ignored folder.
        return self.tree.is_folder(path) and (not self.ignores(path) or bool(self.files_in(path)))

    def files_in(self, folder: str) -> list[str]:
        """Return the files in a folder, at any depth."""
        inside = self.tree.files_under(posixpath.join(folder, ""))
        return [path for path in inside if not self.ignores(path)]

    def ignores(self, path: str) -> bool:
        if self.ignore_file is None or path == self.folder:
            return False
        matches = _read_ignore_file(self.tree.read(self.ignore_file))
        return matches(path.removeprefix(self.folder).lstrip("/"))


def context_of(tree: Tree, folder: str, dockerfile: str) -> BuildContext:
    """Return a context with the Dockerfile's own ignore file, or else with the folder's."""
    names = (posixpath.join(folder, name) for name in (".dockerignore", ".containerignore"))
    ignore_file = next(filter(tree.is_file, (f"{dockerfile}.dockerignore", *names)), None)
    return BuildContext(tree, folder, ignore_file)


@lru_cache(maxsize=64)
def _read_ignore_file(source: Source) -> Callable[[str], bool]:
    from pathspec import PathSpec  # slow to import, and most contexts have no ignore file

    patterns = []
    for line, start in zip(source.lines(), source.line_starts, strict=False):
        text = line.strip()
        path = posixpath.normpath("/" + text.removeprefix("!").strip().lstrip("/"))
        if line.startswith("#") or path == "/":
            continue
        if path.replace("**", "*").count("*") > limits.IGNORE_WILDCARDS:
            cause = f"past the limit of {limits.IGNORE_WILDCARDS} wildcards in a pattern"
            raise InputError(source.span(start), cause)
        # Unlike git, Docker anchors every pattern at the context, and `a/*` matches at any depth.
        sign = "!" if text.startswith("!") else ""
        patterns += [sign + path, f"{sign}{path}/**"] if path.endswith("/*") else [sign + path]
    try:
        return cache(PathSpec.from_lines("gitignore", patterns).match_file)
    except ValueError as error:
        raise InputError(source.span(0), f"a pattern is not valid: {error}") from None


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
        if name in self.entries:
            return self.entries[name]
        found = None
        for folder in reversed(self.project):
            found = merge(found, folder.child(name))
        return found

    def key(self, name: str) -> str:
        """Return the key of `entries` that stands for `name`, where either may contain `*`."""
        if name in self.entries or not self.entries:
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
        """Return the names that a glob selects. A Python package also matches by import name."""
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
        return Folder(entries, self.project, self.unplaced, self.is_new, self.has_download)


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


def contents_of(entry: "Entry | None", path: str = "/") -> Iterator[tuple[str, Content]]:
    """Yield each content with its path, oldest first. Packed contents are marked uncertain."""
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
    """Return `entry` with `change` applied to each content. None removes the content."""
    if isinstance(entry, InstalledPackage):
        changed = change(path, entry)
        return changed if isinstance(changed, InstalledPackage) else None
    if isinstance(entry, Archive):
        return Archive(as_folder(rewritten(entry.members, change, path)))
    if not isinstance(entry, Folder):
        return entry
    entries = {n: rewritten(e, change, posixpath.join(path, n)) for n, e in entry.entries.items()}
    unplaced = tuple(filter(None, (change(path, each) for each in entry.unplaced)))
    return replace(entry, entries=entries, unplaced=unplaced)


def doubted(content: Content) -> Content:
    """Return the content, marked as uncertain if it is a package."""
    return content.doubted() if isinstance(content, InstalledPackage) else content


def as_folder(entry: "Entry | None") -> Folder:
    """Return an entry as a folder, for a step that uses its path as one."""
    if isinstance(entry, Folder):
        return entry
    if isinstance(entry, ProjectFile):  # the file was copied into a folder of the base
        return Folder({posixpath.basename(entry.path): entry})
    return entry.source if isinstance(entry, ProjectWheel) else Folder()
