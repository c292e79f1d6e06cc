"""A stage's file system: look up a path, take a subtree, graft one, remove one."""

import posixpath
import re
from collections.abc import Callable, Iterable

from labelcheck import limits
from labelcheck.formats.dependencies.listing import RequirementList
from labelcheck.images.from_dockerfile.files.entries import (
    HOLDS_DOWNLOAD,
    MADE_HERE,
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
    rewritten,
    size_of,
)
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Span

# The folders that a Linux image starts with.
_STANDARD = re.compile(
    r"/(?:etc|home|media|mnt|opt|root|srv|tmp|var(?:/\w+)?|usr(?:/local)?)?"
    r"|(?:/usr(?:/local)?)?/(?:s?bin|include|share|src|lib|lib64|lib/x86_64-linux-gnu)"
)
# A file of any other type is data or source, and holds nothing that was compiled.
_DATA_SUFFIX = re.compile(
    r"[^/]\.(?!so\b|whl|deb|rpm|tar|tgz|gz|xz|zst|bz2|zip|out|run|bin\b)[a-z][a-z0-9]*+$"
)


def absolute(folder: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


class FileSystem:
    """Paths are absolute. Each method raises LimitReached once the budget is spent."""

    def __init__(self, budget: Budget, root: Folder | None = None) -> None:
        self.budget = budget
        self.root = root or Folder()

    def _trail(self, path: str, follow: bool = True) -> list[tuple[str, "Entry | None"]]:
        """The names and entries from the root down to `path`, once links are followed."""
        trail: list[tuple[str, Entry | None]] = [("/", self.root)]
        pending, hops = path.split("/")[::-1], 0
        while pending:
            name, parent = pending.pop(), trail[-1][1]
            if name == ".." and len(trail) > 1:
                trail.pop()
            elif name not in ("", ".", ".."):
                folder = None if parent is None else as_folder(parent)
                self.budget.spend(1 + (len(folder.entries) + len(folder.project) if folder else 0))
                key = folder.key(name) if folder else name
                entry = folder.child(key) if folder else None
                if isinstance(entry, Link) and (follow or pending) and hops < limits.LINK_HOPS:
                    hops += 1
                    trail = trail[:1] if entry.target.startswith("/") else trail
                    pending += entry.target.split("/")[::-1]
                else:
                    trail.append((key, entry))
        if len(trail) - 1 > limits.IMAGE_PATH_DEPTH:
            cause = f"a path is deeper than the limit of {limits.IMAGE_PATH_DEPTH} folders"
            raise LimitReached(Span(""), cause)
        return trail

    def get(self, path: str, follow: bool = True) -> "Entry | None":
        """`follow` is about a link at the path's end."""
        return self._trail(path, follow)[-1][1]

    def resolve(self, path: str) -> str:
        return posixpath.join(*(name for name, _ in self._trail(path)))

    def file(self, path: str) -> File | None:
        """A file whose text can be had."""
        entry = self.get(path)
        return entry if isinstance(entry, ProjectFile | WrittenFile | RequirementList) else None

    def is_folder(self, path: str) -> bool:
        return bool(_STANDARD.fullmatch(path)) or isinstance(self.get(path), Folder)

    def awaited(self, path: str) -> str | None:
        """For an absent path: the project's file that a COPY would have put there, if any would."""
        trail = self._trail(path)
        depth = max(at for at, (_, entry) in enumerate(trail) if entry is not None)
        nearest = trail[depth][1]
        folder = nearest.source if isinstance(nearest, ProjectWheel) else nearest
        if not (isinstance(folder, Folder) and folder.project) or folder.marks >= HOLDS_DOWNLOAD:
            return None
        return posixpath.join(folder.project[0].path, *(name for name, _ in trail[depth + 1 :]))

    def glob(self, pattern: str) -> list[str]:
        """The known paths that match. `**` stands for any folders."""
        paths = ["/"]
        for segment in filter(None, pattern.split("/")):
            if segment == "**":
                for path in paths:
                    paths += [each for each in self._children(path, "*") if self._is_real(each)]
            else:
                paths = [each for path in paths for each in self._children(path, segment)]
        return paths

    def _is_real(self, path: str) -> bool:
        return isinstance(self.get(path, follow=False), Folder)

    def _children(self, path: str, pattern: str) -> list[str]:
        names = as_folder(self.get(path)).matching(pattern)
        self.budget.spend(len(names))
        return [posixpath.join(path, name) for name in names]

    def select(self, pattern: str, follow: bool = True) -> list[tuple[str, "Entry"]]:
        """The subtrees that a path or a glob names, with the unplaced content that may be in them.

        What is not known by name comes last, under the pattern itself.
        """
        found: list[tuple[str, Entry]] = []
        for path in self.glob(pattern):
            entry = self.get(path, follow)
            if isinstance(entry, Folder):
                entry = merge(Folder(unplaced=self._unplaced_at(path)), entry)
            found += [] if entry is None else [(path, entry)]
        if (is_glob(pattern) or not found) and (unplaced := self._unplaced_at(pattern)):
            found.append((pattern, Folder(unplaced=unplaced)))
        return found

    def _unplaced_at(self, path: str) -> tuple[Content, ...]:
        """What lies at unknown paths above `path`, and so may lie in it."""
        *above, (_, entry) = self._trail(path)
        found: list[Content] = []
        for (_, parent), (name, child) in zip(above, [*above[1:], ("", entry)], strict=False):
            if isinstance(parent, InstalledPackage):  # the path is a part of it
                found.append(doubted(parent))
            elif isinstance(parent, Folder):
                found += parent.unplaced
                if child is None and name:  # `nvidia/cudnn`, of the package `nvidia-cudnn-cu12`
                    owners = (parent.child(each) for each in parent.matching(name))
                    found += [doubted(e) for e in owners if isinstance(e, InstalledPackage)]
            if isinstance(child, Folder) and (child.marks >= MADE_HERE or child.project):
                found = [each for each in found if not (isinstance(each, Opaque) and each.latent)]
        if entry is None and _DATA_SUFFIX.search(path):
            return ()
        is_source = isinstance(entry, Folder) and entry.project
        return tuple(map(doubted, found) if is_source else found)

    def put(self, path: str, entry: "Entry | None", follow: bool = False) -> None:
        """Replace what lies at `path`. None removes it."""
        trail = self._trail(path, follow)
        if entry is None and trail[-1][1] is None:
            return
        for (_, parent), (name, _) in zip(trail[-2::-1], trail[::-1], strict=False):
            entry = as_folder(parent).with_child(name, entry)
        self.root = as_folder(entry)

    def graft(self, path: str, entry: "Entry") -> None:
        """Lay `entry` over what lies at `path`."""
        self.budget.spend(size_of(entry))
        self.put(path, merge(self.get(path), entry), follow=True)

    def scatter(self, folder: str, contents: Iterable[Content]) -> None:
        """Add contents that lie somewhere in `folder`."""
        if unplaced := tuple(dict.fromkeys(contents)):
            self.graft(folder, Folder(unplaced=unplaced))

    def contents(self) -> list[tuple[str, Content]]:
        self.budget.spend(self.root.size)
        return list(contents_of(self.root))

    def rewrite(self, change: Callable[[str, Content], Content | None]) -> None:
        self.budget.spend(self.root.size)
        self.root = as_folder(rewritten(self.root, change))
