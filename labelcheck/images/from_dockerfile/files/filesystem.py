"""A stage's file system, with the operations that COPY and the installers use."""

import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache

from labelcheck import limits
from labelcheck.formats.dependencies.requirements import RequirementList
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.files.entries import (
    Content,
    Entry,
    File,
    Folder,
    Link,
    Opaque,
    ProjectFile,
    ProjectWheel,
    WrittenFile,
    as_folder,
    contents_of,
    doubted,
    is_glob,
    merge,
    path_in,
    rewritten,
    size_of,
)
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Span
from labelcheck.unknowns import as_pattern, is_known, unknown

Selection = list[tuple[str, Entry]]  # subtrees, each with the path that it was taken from
Trail = list[tuple[str, "Entry | None"]]
ANY_PATH = unknown("path")
_DOTS = frozenset({"", ".", ".."})
# The folders that a Linux image starts with.
_STANDARD = re.compile(
    r"/(?:etc|home|media|mnt|opt|root|srv|tmp|var(?:/\w+)?|usr(?:/local)?)?"
    r"|(?:/usr(?:/local)?)?/(?:s?bin|include|share|src|lib|lib64|lib/x86_64-linux-gnu)"
)
# A file of any other type is data or source, and holds nothing that was compiled.
_DATA_SUFFIX = re.compile(
    r"[^/]\.(?!so\b|whl|deb|rpm|tar|tgz|gz|xz|zst|bz2|zip|out|run|bin\b)[a-z][a-z0-9]*+$"
)


@lru_cache(maxsize=16384)
def absolute(folder: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


@lru_cache(maxsize=4096)
def _last_name_first(path: str) -> tuple[str, ...]:
    # Images share most names, and each image keeps those of its folders.
    return tuple(map(sys.intern, reversed(path.removeprefix("/").split("/"))))


class FileSystem:
    """Files by absolute path. Each method charges the budget, and may raise LimitReached."""

    __slots__ = ("budget", "root")

    def __init__(self, budget: Budget, root: Folder | None = None) -> None:
        self.budget = budget
        self.root = root or Folder()

    def view(self, root: Folder | None = None) -> "FileSystem":
        """Return a file system with another root, whose work counts against the same budget."""
        return FileSystem(self.budget, root)

    def _trail(self, path: str, follow: bool = True) -> Trail:
        """Return the names and entries from the root down to `path`, following links."""
        trail: Trail = [("/", self.root)]
        pending, hops, steps = [*_last_name_first(path)], 0, 0
        entry: Entry | None = self.root
        while pending:
            name = pending.pop()
            if name in _DOTS:
                if name == ".." and len(trail) > 1:
                    trail.pop()
                    entry = trail[-1][1]
                continue
            if entry is not None:
                folder = entry if type(entry) is Folder else as_folder(entry)
                entries = folder.entries
                steps += len(entries) + len(folder.project)
                entry = entries[name] if name in entries else folder.child(name := folder.key(name))
                if type(entry) is Link and (follow or pending) and hops < limits.LINK_HOPS:
                    hops += 1
                    pending += _last_name_first(entry.target)
                    trail = trail[:1] if entry.target.startswith("/") else trail
                    entry = trail[-1][1]
                    continue
            trail.append((name, entry))
        self.budget.spend(steps + len(trail))
        if len(trail) - 1 > limits.IMAGE_PATH_DEPTH:
            cause = f"a path is deeper than the limit of {limits.IMAGE_PATH_DEPTH} folders"
            raise LimitReached(Span(""), cause)
        return trail

    def get(self, path: str, follow: bool = True) -> "Entry | None":
        """Return the entry at `path`. With `follow`, a link at the path's end is followed too."""
        return self._trail(path, follow)[-1][1]

    def resolve(self, path: str) -> str:
        return "/" + "/".join([name for name, _ in self._trail(path)[1:]])

    def file(self, path: str) -> File | None:
        """Return the entry at `path` if it is a file whose text is known."""
        entry = self.get(path)
        return entry if isinstance(entry, (ProjectFile, WrittenFile, RequirementList)) else None

    def is_folder(self, path: str) -> bool:
        return bool(_STANDARD.fullmatch(path)) or isinstance(self.get(path), Folder)

    def expected_source(self, path: str) -> str | None:
        """Return the project's path that a COPY would have put at an absent `path`, if any."""
        trail = self._trail(path)
        depth = max(at for at, (_, entry) in enumerate(trail) if entry is not None)
        nearest = trail[depth][1]
        folder = nearest.source if isinstance(nearest, ProjectWheel) else nearest
        if not (isinstance(folder, Folder) and folder.project) or folder.has_download:
            return None
        return posixpath.join(folder.project[0].path, *(name for name, _ in trail[depth + 1 :]))

    def glob(self, pattern: str) -> list[str]:
        """Return the known paths that match. `**` stands for any number of folders."""
        return [path for path, _ in self._matches(pattern)]

    def _matches(self, pattern: str) -> Selection:
        """Return each path that matches with its entry, which may be a link."""
        found: Selection = [("/", self.root)]
        for segment in filter(None, pattern.split("/")):
            if segment == "**":
                for parent in found:
                    below = self._children(*parent, "*")
                    found += [each for each in below if isinstance(each[1], Folder)]
            else:
                found = [each for parent in found for each in self._children(*parent, segment)]
        return found

    def _children(self, path: str, entry: Entry, pattern: str) -> Selection:
        needs_lookup = type(entry) is Link or path.count("/") > limits.IMAGE_PATH_DEPTH
        folder = as_folder(self.get(path) if needs_lookup else entry)
        children = folder.matching(pattern)
        self.budget.spend(1 + len(folder.entries) + len(folder.project) + len(children))
        return [(path_in(path, name), child) for name, child in children.items()]

    def take(self, pattern: str, follow: bool = True, certain: bool = True) -> Selection:
        """Return what `select` does, for a command's operand, which may be partly unknown."""
        if not is_known(pattern) and self.get(pattern) is None:
            named = [doubted(each) for at, each in self.contents() if _may_name(pattern, at)]
            return [("/*", Folder(unplaced=tuple(named)))]
        found = self.select(pattern, follow)
        return found if certain else [(path, _all_doubted(entry)) for path, entry in found]

    def select(self, pattern: str, follow: bool = True) -> Selection:
        """Return the subtrees that a path or glob names, with the unplaced content in them.

        Content that is not known by name comes last, under the pattern itself.
        """
        found: Selection = []
        for path, matched in self._matches(pattern):
            entry = self.get(path) if follow and type(matched) is Link else matched
            if isinstance(entry, Folder):
                entry = merge(Folder(unplaced=self._unplaced_at(path)), entry)
            if entry is not None:
                found.append((path, entry))
        if (is_glob(pattern) or not found) and (unplaced := self._unplaced_at(pattern)):
            found.append((pattern, Folder(unplaced=unplaced)))
        return found

    def _unplaced_at(self, path: str) -> tuple[Content, ...]:
        """Return the unplaced content of the folders above `path` that may lie in `path`."""
        *above, (_, entry) = self._trail(path)
        found: list[Content] = []
        for (_, parent), (name, child) in zip(above, [*above[1:], ("", entry)], strict=False):
            if isinstance(parent, InstalledPackage):  # the path lies inside the package
                found.append(doubted(parent))
            elif isinstance(parent, Folder):
                found += parent.unplaced
                if child is None and name:  # `nvidia/cudnn`, of the package `nvidia-cudnn-cu12`
                    owners = parent.matching(name).values()
                    found += [doubted(e) for e in owners if isinstance(e, InstalledPackage)]
            if isinstance(child, Folder) and (child.is_new or child.project):
                found = [each for each in found if not (isinstance(each, Opaque) and each.latent)]
        if entry is None and _DATA_SUFFIX.search(path):
            return ()
        is_source = isinstance(entry, Folder) and entry.project
        return tuple(map(doubted, found) if is_source else found)

    def put(self, path: str, entry: "Entry | None", follow: bool = False) -> None:
        """Replace the entry at `path`, or remove it if `entry` is None."""
        trail = self._trail(path, follow)
        if entry is not None or trail[-1][1] is not None:
            self._replace(trail, entry)

    def _replace(self, trail: Trail, entry: "Entry | None") -> None:
        name = trail.pop()[0]
        for above, parent in reversed(trail):
            entry, name = as_folder(parent).with_child(name, entry), above
        self.root = as_folder(entry)

    def graft(self, path: str, entry: "Entry") -> None:
        """Lay `entry` over what lies at `path`."""
        self.budget.spend(size_of(entry))
        trail = self._trail(path)
        self._replace(trail, merge(trail[-1][1], entry))

    def scatter(self, folder: str, contents: Iterable[Content]) -> None:
        """Add contents that lie at unknown paths inside `folder`."""
        if unplaced := tuple(dict.fromkeys(contents)):
            self.graft(folder, Folder(unplaced=unplaced))

    def project_paths(self) -> list[str]:
        """Return the path of each of the project's files that lies here, depth first."""
        found: list[str] = []
        pending: list[tuple[str, Entry | None]] = [("/", self.root)]
        while pending:
            path, entry = pending.pop()
            self.budget.spend(1)
            if isinstance(entry, ProjectFile):
                found.append(path)
            elif isinstance(entry, Folder):
                pending += [(path_in(path, n), entry.child(n)) for n in entry.names()[::-1]]
        return found

    def spread(self, entry: "Entry | None") -> None:
        """Record that an uncertain copy of a subtree's contents may lie anywhere."""
        self.budget.spend(size_of(entry))
        self.scatter("/", [doubted(each) for _, each in contents_of(entry)])

    def place(self, source: str, entry: Entry, target: str, inside: bool) -> None:
        """Put a subtree at `target` or, with `inside`, into that folder under its own name."""
        name = posixpath.basename(source)
        if isinstance(entry, InstalledPackage) and not inside:
            # A package keeps its name in its new folder, unless it is the folder's whole content.
            is_itself = name.startswith(posixpath.basename(target)) or entry.is_wheel
            target, inside = posixpath.dirname(target) if is_itself else target, True
        is_nameless = is_glob(name) and isinstance(entry, Folder) and not entry.entries
        if not is_known(target):
            entry = _all_doubted(entry)
            self.scatter(_known_folder(target), (each for _, each in contents_of(entry)))
        self.graft(absolute(target, name) if inside and not is_nameless else target, entry)

    def remove(self, pattern: str, certain: bool = True, recursive: bool = True) -> None:
        """Delete what a path or glob names. A package that may only be named becomes uncertain."""
        # No image deletes its whole root, so a variable or the base's WORKDIR must come first.
        if pattern in ("/", "/*") or (not is_known(pattern) and self.get(pattern) is None):
            self.rewrite(lambda at, each: doubted(each) if _may_name(pattern, at) else each)
            return
        parent, name = posixpath.split(pattern)
        for path in self.glob(pattern):
            entry, key = self.get(path, follow=False), posixpath.basename(path)
            is_library = "*" in key and bool(as_folder(entry).unplaced)
            if entry is not None and (recursive or is_library or not isinstance(entry, Folder)):
                # The pattern may name only some of a library's files.
                is_whole = not is_library or fnmatchcase(key, name)
                self.put(path, None if certain and is_whole else _all_doubted(entry))
        if name == "*":
            for path in self.glob(parent):
                if isinstance(folder := self.get(path), Folder) and folder.unplaced:
                    left = () if certain and recursive else tuple(map(doubted, folder.unplaced))
                    self.put(path, replace(folder, unplaced=left), follow=True)

    def without(self, entry: Entry, patterns: Sequence[str]) -> Entry:
        """Return a subtree without what `--exclude` patterns name."""
        if not (patterns and isinstance(entry, Folder)):
            return entry
        subtree = self.view(entry)
        for pattern in patterns:
            subtree.remove(absolute("/", pattern))
            subtree.remove(f"/{ANY_PATH}{absolute('/', pattern)}")
        return subtree.root

    def packages(self, manager: str = "") -> list[tuple[str, InstalledPackage]]:
        """Return every package with its path, or only those that `manager` installed."""
        found = [(at, each) for at, each in self.contents() if isinstance(each, InstalledPackage)]
        return [(at, each) for at, each in found if manager in ("", each.manager)]

    def contents(self) -> list[tuple[str, Content]]:
        self.budget.spend(self.root.size)
        return contents_of(self.root)

    def rewrite(self, change: Callable[[str, Content], Content | None]) -> None:
        self.budget.spend(self.root.size)
        self.root = as_folder(rewritten(self.root, change))

    def rewrite_packages(self, change: Callable[[str, InstalledPackage], Content | None]) -> None:
        self.rewrite(lambda at, e: change(at, e) if isinstance(e, InstalledPackage) else e)


def _all_doubted(entry: Entry) -> Entry:
    return rewritten(entry, lambda _, content: doubted(content)) or entry


def _may_name(pattern: str, path: str) -> bool:
    """Return whether a partly unknown path may name `path`, a library in it, or a folder above."""
    wanted, names = as_pattern(pattern), f"{path.rstrip('/')}/lib.so".split("/")
    candidates = ("/".join(names[:count]) or "/" for count in range(1, len(names) + 1))
    return any(fnmatchcase(each, wanted) or fnmatchcase(f"/{each}", wanted) for each in candidates)


def _known_folder(path: str) -> str:
    while not is_known(path):
        path = posixpath.dirname(path)
    return path
