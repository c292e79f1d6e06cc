"""The folders that an image's loader searches last: those of `ld.so.conf`, and its defaults."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from labelcheck import limits
from labelcheck.images.from_archive.model import Elf, File, ImageFiles
from labelcheck.limits import Budget

_TRIPLETS = {
    "amd64": "x86_64-linux-gnu",
    "arm64": "aarch64-linux-gnu",
    "ppc64le": "powerpc64le-linux-gnu",
}
_CONFIGURATION = "/etc/ld.so.conf"


def text_of(files: ImageFiles, path: str) -> str:
    """Return the text of a file, or "" if it is absent or was not kept."""
    file = files.resolve(path)
    return (file and file.text) or ""


def loader_budget() -> Budget:
    return Budget(limits.LOADER_STEPS, "finding an image's libraries")


class SystemLibraries:
    """What `ldconfig` would find for one machine.

    The image's own `ld.so.cache` does not count, since NVIDIA's runtime makes it anew as a
    container starts. `more_folders` are those that the entry point adds to it.
    """

    def __init__(
        self,
        files: ImageFiles,
        like: Elf,
        more_folders: Sequence[str] = (),
        budget: Budget | None = None,
    ) -> None:
        self._budget = budget or loader_budget()
        self.files = files
        self._machine = (like.machine, like.bits)
        self._more_folders = more_folders
        triplet = _TRIPLETS.get(like.machine, f"{like.machine}-linux-gnu")
        is_debian = any(files.resolve(f"{top}/{triplet}/libc.so.6") for top in ("/lib", "/usr/lib"))
        self.lib = f"lib/{triplet}" if is_debian else "lib64"  # what `$LIB` stands for
        self.default_folders = (f"/{self.lib}", f"/usr/{self.lib}", "/lib", "/usr/lib")
        self._sonames: dict[str, dict[str, File]] = {}

    def file_at(self, path: str) -> File | None:
        """Return what the loader would open at a path. Raises LimitReached after too many."""
        self._budget.spend(1, path)
        return self.files.resolve(path)

    def fits(self, elf: Elf) -> bool:
        """Return whether a file is for this machine. The loader passes over one that is not."""
        return bool(elf.malformed) or (elf.machine, elf.bits) == self._machine

    @cached_property
    def preloaded(self) -> list[str]:
        return (
            re.sub("#.*", "", text_of(self.files, "/etc/ld.so.preload")).replace(":", " ").split()
        )

    @cached_property
    def cached_folders(self) -> list[str]:
        listed = self._listed_in(_CONFIGURATION)
        return list(dict.fromkeys((*listed, *self._more_folders, *self.default_folders)))

    def find(self, name: str) -> tuple[str, File] | None:
        """Return the path at which the loader finds a library, and the file."""
        for folder in self.cached_folders:
            path = f"{folder}/{name}"
            # ldconfig lists a library under its soname, and makes the link of that name.
            file = self.file_at(path) or self._by_soname(folder).get(name)
            if file and file.elf and self.fits(file.elf):
                is_listed = file.elf.soname in (name, "") or name.endswith(".so")
                if is_listed or file.elf.malformed or folder in self.default_folders:
                    return path, file
        return None

    def _by_soname(self, folder: str) -> dict[str, File]:
        if folder not in self._sonames:
            found = (self.files.resolve(e.path) for e in self.files.children(folder, "lib*.so*"))
            self._sonames[folder] = {each.elf.soname: each for each in found if each and each.elf}
        return self._sonames[folder]

    def _listed_in(self, path: str) -> Iterator[str]:
        """Yield the folders in a configuration file, and in those that it includes."""
        seen = {path}
        waiting = [(path, line) for line in reversed(text_of(self.files, path).splitlines())]
        while waiting:
            path, line = waiting.pop()
            line = line.partition("#")[0].strip()
            if line.startswith("/"):
                yield line.partition("=")[0].rstrip().rstrip("/")
            elif line.split()[:1] == ["include"]:
                patterns = (posixpath.join(posixpath.dirname(path), w) for w in line.split()[1:])
                included = [each.path for pattern in patterns for each in self.files.glob(pattern)]
                for each in reversed(included):
                    if each not in seen:
                        seen.add(each)
                        lines = text_of(self.files, each).splitlines()
                        waiting += [(each, line) for line in reversed(lines)]
