"""Finds the binaries that may reach GPU code or a library, going by the names that they need."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.model import Elf, File, ImageFiles
from labelcheck.knowledge.binaries import platform_of, stem_of


def has_gpu_code(elf: Elf) -> bool:
    """Return whether a binary itself holds code for a GPU, or links a vendor's library."""
    return bool(elf.device_code or elf.has_unread_device_code) or any(map(platform_of, elf.needed))


def is_tool(file: File) -> bool:
    """Return whether a binary belongs to a toolkit, a monitor or a library that connects GPUs."""
    table = load_data("binaries")["ignored"]
    is_plumbing = re.fullmatch(table["plumbing"], stem_of(file.name))
    return bool(is_plumbing or re.fullmatch(table["programs"], file.name))


def is_set_aside(file: File) -> bool:
    """Return whether a binary lies among a toolkit's files, samples, caches or Python packages."""
    return bool(re.search(load_data("binaries")["ignored"]["folders"], file.path))


class Binaries:
    """All the binaries of an image. Only the loader can confirm that one reaches another."""

    def __init__(self, files: ImageFiles) -> None:
        found = islice(files.binaries(), limits.IMAGE_BINARIES + 1)
        self.all = {file.path: (file, file.elf) for file in found if file.elf}
        if len(self.all) > limits.IMAGE_BINARIES:
            limit = f"{limits.IMAGE_BINARIES:,} libraries and programs"
            raise LabelcheckError(f"an image is past the limit of {limit}")
        self._users: dict[str, list[File]] = defaultdict(list)
        for file, elf in self.all.values():
            for name in elf.needed:
                self._users[name].append(file)

    @cached_property
    def reaching_gpu_code(self) -> list[File]:
        return list(self._with_users(f for f, elf in self.all.values() if has_gpu_code(elf)))

    def reaching(self, pattern: str) -> Iterator[File]:
        """Yield the binaries that need a library whose name matches, directly or not."""
        names = [name for name in self._users if fnmatchcase(name, pattern)]
        return self._with_users(file for name in names for file in self._users[name])

    def _with_users(self, start: Iterable[File]) -> Iterator[File]:
        waiting = list({file.path: file for file in start}.values())
        seen, names = {file.path for file in waiting}, set()
        for file in waiting:
            yield file
            name = self.all[file.path][1].soname or file.name
            if name not in names and not is_tool(file):
                names.add(name)
                new = {e.path: e for e in self._users.get(name, ()) if e.path not in seen}
                seen.update(new)
                waiting += new.values()
