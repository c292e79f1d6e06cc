"""Finds and loads libraries as glibc's loader does, without running anything.

The order is that of ld.so(8): a library that is already loaded; DT_RPATH, which is inherited,
unless there is a DT_RUNPATH; LD_LIBRARY_PATH; DT_RUNPATH; and then the system's folders.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.images.from_archive.model import Elf, File
from labelcheck.images.from_archive.stack.system import SystemLibraries
from labelcheck.knowledge.binaries import is_driver

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB)\b|\{(ORIGIN|LIB)\})")


class LoaderSettings(NamedTuple):
    """What a process is started with."""

    library_path: str = ""
    preload: str = ""
    cwd: str = "/"


class Loaded(NamedTuple):
    file: File
    elf: Elf
    origin: str  # the folder that it was found in, which may not be where the file is
    # The nearest that has a DT_RPATH to pass on, among those whose DT_NEEDED led to this one.
    # Leaving out the others keeps a long chain of libraries from taking quadratic time.
    ancestor: "Loaded | None" = None


class Missing(NamedTuple):
    """A library that the loader does not find, or of which it finds only a stub."""

    name: str
    needed_by: File
    stub: str = ""  # the path at which the stub is found


def is_stub(file: File) -> bool:
    """Return whether a library only serves for linking, and does nothing when it is called."""
    is_small = file.size <= load_data("binaries")["largest_stub"]
    return "/stubs/" in file.path or (is_small and is_driver(file.elf.soname if file.elf else ""))


class Process:
    """The libraries that one process has loaded."""

    def __init__(self, system: SystemLibraries, settings: LoaderSettings) -> None:
        self.system = system
        self.settings = settings
        self.program: Loaded | None = None
        self.loaded: dict[str, Loaded] = {}  # by real path, in order
        self.fallback: Sequence[str] = ()  # folders that the code searches if the loader fails
        self._names: dict[str, Loaded] = {}

    def start(self, program: File) -> list[Missing]:
        """Load a program with all that it needs, and return what is missing."""
        self.program = self._add(program, program.path, None)
        for name in (*re.split("[ :]+", self.settings.preload), *self.system.preloaded):
            # The loader only warns of one that it cannot find.
            if name and (found := self.find(name, self.program)):
                self._add(found[1], found[0], self.program)
        return self._load_needs(list(self.loaded.values()))

    def open(self, name: str, caller: Loaded | None = None) -> list[Missing]:
        """Load a library as `dlopen` does, and return what is missing.

        What was found stays loaded even then, so that all the faults show in one pass.
        """
        caller = caller or self.program
        queue: list[Loaded] = []
        # The caller's run path finds this library, but is not inherited by it.
        return self._require(name, caller, None, queue) + self._load_needs(queue)

    def open_or_fail(self, name: str, caller: Loaded | None = None) -> bool:
        """Load a library only if all that it needs is found, and return whether it did."""
        before = dict(self.loaded), dict(self._names)
        if missing := self.open(name, caller):
            self.loaded, self._names = before
        return not missing

    def _load_needs(self, queue: list[Loaded]) -> list[Missing]:
        missing = []
        for each in queue:  # breadth first: it grows as libraries are found
            for name in each.elf.needed:
                missing += self._require(name, each, each, queue)
        return missing

    def _require(
        self, name: str, seeker: Loaded | None, parent: Loaded | None, queue: list[Loaded]
    ) -> list[Missing]:
        if name in self._names:
            return []
        needed_by = seeker.file if seeker else File(name, "file")
        found = self.find(name, seeker)
        if found is None:
            return [] if is_driver(name) else [Missing(name, needed_by)]
        path, file = found
        if is_stub(file):
            return [Missing(name, needed_by, stub=path)]
        if file.path not in self.loaded:
            queue.append(self._add(file, path, parent))
        self._names[name] = self.loaded[file.path]
        return []

    def _add(self, file: File, path: str, parent: Loaded | None) -> Loaded:
        elf = file.elf or Elf(malformed="it is not an ELF file")
        if elf.malformed:
            elf = Elf(malformed=elf.malformed)
        if parent and (parent.elf.runpath or not parent.elf.rpath):
            parent = parent.ancestor
        loaded = self.loaded[file.path] = Loaded(file, elf, posixpath.dirname(path), parent)
        if elf.soname:
            self._names.setdefault(elf.soname, loaded)
        return loaded

    def find(self, name: str, seeker: Loaded | None = None) -> tuple[str, File] | None:
        """Return the path at which a library is found, and the file."""
        if "/" in name:
            return self._first(self._expanded([name], seeker))
        folders: Iterable[str] = self._folders(seeker)
        if is_driver(name):
            # The runtime puts the driver in a default folder, and first in the cache.
            return self._first(f"{each}/{name}" for each in self._before_driver(folders))
        return (
            self._first(f"{each}/{name}" for each in folders)
            or self.system.find(name)
            or self._first(f"{each}/{name}" for each in self.fallback)
        )

    def _before_driver(self, folders: Iterable[str]) -> Iterator[str]:
        for folder in folders:
            if posixpath.normpath(folder) in self.system.default_folders[:2]:
                return
            yield folder

    def _first(self, paths: Iterable[str]) -> tuple[str, File] | None:
        for path in paths:
            file = self.system.file_at(path)
            if file and file.elf and self.system.fits(file.elf):
                return path, file
        return None

    def _folders(self, seeker: Loaded | None) -> Iterator[str]:
        if not (seeker and seeker.elf.runpath):
            for each in chain(_ancestry(seeker), [self.program]):
                if each and not each.elf.runpath:
                    yield from self._expanded(each.elf.rpath, each)
        if self.settings.library_path:
            yield from self._expanded(re.split("[:;]", self.settings.library_path), self.program)
        if seeker:
            yield from self._expanded(seeker.elf.runpath, seeker)

    def _expanded(self, paths: Iterable[str], owner: Loaded | None) -> Iterator[str]:
        """Yield absolute paths, with `$ORIGIN` and `$LIB` filled in. "" is the current folder."""
        values = {"ORIGIN": owner.origin if owner else "", "LIB": self.system.lib}
        for path in paths:
            if "$" in path:
                path = _TOKEN.sub(lambda match: values[match[1] or match[2]], path)
            yield posixpath.join(self.settings.cwd, path).rstrip("/")


def _ancestry(loaded: Loaded | None) -> Iterator[Loaded]:
    while loaded:
        yield loaded
        loaded = loaded.ancestor
