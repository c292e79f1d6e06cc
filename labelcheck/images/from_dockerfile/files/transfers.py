"""Copying and removing by the words of a command or an instruction: globs, and paths with holes.

Where a path is not known, each package that it may name becomes uncertain.
"""

import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase

from labelcheck.images.from_dockerfile.files.entries import (
    Content,
    Entry,
    Folder,
    as_folder,
    contents_of,
    doubted,
    is_glob,
    rewritten,
)
from labelcheck.images.from_dockerfile.files.filesystem import FileSystem, absolute
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.limits import Budget
from labelcheck.unknowns import as_pattern, is_known, unknown

Selection = list[tuple[str, Entry]]  # subtrees, each with the path that it was taken from
ANY_PATH = unknown("path")


def take(files: FileSystem, pattern: str, follow: bool = True, certain: bool = True) -> Selection:
    """What a source names."""
    if not is_known(pattern) and files.get(pattern) is None:
        named = [doubted(each) for at, each in files.contents() if _may_touch(pattern, at)]
        return [("/*", Folder(unplaced=tuple(named)))]
    taken = files.select(pattern, follow)
    return taken if certain else [(path, _doubted(entry)) for path, entry in taken]


def without(entry: Entry, patterns: Sequence[str], budget: Budget) -> Entry:
    """A subtree, less what `--exclude` patterns name."""
    if not (patterns and isinstance(entry, Folder)):
        return entry
    files = FileSystem(budget, entry)
    for pattern in patterns:
        remove(files, absolute("/", pattern))
        remove(files, f"/{ANY_PATH}{absolute('/', pattern)}")
    return files.root


def place(files: FileSystem, source: str, entry: Entry, target: str, inside: bool) -> None:
    """Put a subtree at `target` or, with `inside`, into that folder under its own name."""
    name = posixpath.basename(source)
    if isinstance(entry, InstalledPackage) and not inside:
        # A package keeps its name in its new folder, unless it is the folder's whole content.
        is_itself = name.startswith(posixpath.basename(target)) or entry.is_wheel
        target, inside = posixpath.dirname(target) if is_itself else target, True
    is_nameless = is_glob(name) and isinstance(entry, Folder) and not entry.entries
    if not is_known(target):
        entry = _doubted(entry)
        files.scatter(_known_folder(target), (each for _, each in contents_of(entry)))
    files.graft(absolute(target, name) if inside and not is_nameless else target, entry)


def remove(files: FileSystem, pattern: str, certain: bool = True, recursive: bool = True) -> None:
    # No image deletes its whole root: a variable or a WORKDIR of its base must come first.
    if pattern in ("/", "/*") or (not is_known(pattern) and files.get(pattern) is None):
        files.rewrite(lambda at, each: doubted(each) if _may_touch(pattern, at) else each)
        return
    parent, name = posixpath.split(pattern)
    for path in files.glob(pattern):
        entry, key = files.get(path, follow=False), posixpath.basename(path)
        is_library = "*" in key and bool(as_folder(entry).unplaced)
        if entry is not None and (recursive or is_library or not isinstance(entry, Folder)):
            # One of a library's files may go, and the others stay.
            is_whole = not is_library or fnmatchcase(key, name)
            files.put(path, None if certain and is_whole else _doubted(entry))
    for path in files.glob(parent) if name == "*" else ():
        if isinstance(folder := files.get(path), Folder) and folder.unplaced:
            left = () if certain and recursive else tuple(map(doubted, folder.unplaced))
            files.put(path, Folder(folder.entries, folder.project, left, folder.marks), follow=True)


def _doubted(entry: Entry) -> Entry:
    def change(_: str, content: Content) -> Content:
        return doubted(content)

    return rewritten(entry, change) or entry


def _may_touch(pattern: str, path: str) -> bool:
    """Whether a path with holes may name the content at `path`: it, its code, or a folder above."""
    wanted, names = as_pattern(pattern), f"{path.rstrip('/')}/lib.so".split("/")
    candidates = ("/".join(names[:count]) or "/" for count in range(1, len(names) + 1))
    return any(fnmatchcase(each, wanted) or fnmatchcase(f"/{each}", wanted) for each in candidates)


def _known_folder(path: str) -> str:
    while not is_known(path):
        path = posixpath.dirname(path)
    return path
