"""Searches a whole image for a library that the loader has not found."""

import glob
import posixpath
import re
from collections.abc import Iterator

from labelcheck.images.from_archive.model import File, Removal
from labelcheck.images.from_archive.stack.search import is_stub
from labelcheck.images.from_archive.stack.system import SystemLibraries
from labelcheck.knowledge.binaries import family_of, major_of, stem_of

_BUNDLED = re.compile(r"-packages/(?!nvidia/|cusparselt/)")


class Copies:
    """An image's libraries for one machine. Those that lie `near` a folder go first."""

    def __init__(self, system: SystemLibraries, near: str, counts_bundled: bool = True) -> None:
        """`counts_bundled` says whether the copies inside other Python packages count."""
        self._counts_bundled = counts_bundled
        self._system = system
        self._near = near
        self._families: dict[str, list[tuple[File, str]]] = {}

    def of(self, name: str) -> File | None:
        """Return a library that has this name, or that a link of this name could lead to."""
        family = self._family(name)
        named = (file for file, _ in family if file.name == name)
        alike = (f for f, soname in family if name in (soname, f"lib{stem_of(soname)}.so"))
        return next(named, None) or next(alike, None)

    def in_other_version(self, name: str) -> File | None:
        """Return the library in another major version, unless part of the right one is there."""
        family, major = self._family(name), major_of(name)
        others = [(file, soname) for file, soname in family if major_of(soname) not in (major, "")]
        same = [file for file, soname in others if stem_of(soname) == stem_of(name)]
        if not major or any(major_of(soname) == major for _, soname in family):
            return None
        return next(iter(same), None) or next((file for file, _ in others), None)

    def removal_of(self, name: str) -> Removal | None:
        """Return the last removal of a file of this name."""
        removals = self._system.files.removals(glob.escape(posixpath.basename(name)))
        return max(removals, key=lambda each: each.layer, default=None)

    def _family(self, name: str) -> list[tuple[File, str]]:
        """Return the entries of the product that a library is part of, each with its soname."""
        family = family_of(name)
        if family not in self._families:
            self._families[family] = sorted(self._find(family), key=lambda e: self._distance(e[0]))
        return self._families[family]

    def _find(self, family: str) -> Iterator[tuple[File, str]]:
        files = self._system.files
        for entry in files.find(f"lib{glob.escape(family)}*.so*"):
            if not self._counts_bundled and _BUNDLED.search(entry.path):
                continue
            file = files.resolve(entry.path)
            if file and file.elf and self._system.fits(file.elf) and not is_stub(file):
                soname = file.elf.soname or entry.name
                is_private = not soname.startswith(f"lib{stem_of(soname)}.so")
                if family_of(soname) == family and not is_private:
                    yield entry, soname

    def _distance(self, file: File) -> tuple[bool, int, int]:
        shared = posixpath.commonpath([self._near, file.path])
        return "/pkgs/" in file.path or "/.cache/" in file.path, -len(shared), len(file.name)
