"""Look-ups in `data/kept.toml`, the table of what is kept of an image's files."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from labelcheck.data import load_data

_LIBRARY_NAME = re.compile(rb"lib[\w+-]{1,80}\.so(?:\.(?:\d+|%[dsu])){0,4}")
_SUFFIX = re.compile(rb"\.so(?![a-zA-Z_])")
_NAME_BYTES = 128
_FIRST_REGULAR_PTX = (7, 0)
_PTX_TO_CUDA = 4


class TextRule(NamedTuple):
    number: int
    path: re.Pattern[str]
    start: bytes
    where: str
    contains: tuple[bytes, ...]
    until: bytes


class Keeping:
    def __init__(self, table: dict[str, Any]) -> None:
        self._library_names = re.compile(table["library_names"].encode())
        self._hashed = re.compile(table["hashed"])
        self._packages = re.compile(table["packages"])
        self._standard_library = re.compile(table["standard_library"])
        self._marks = {name: text.encode() for name, text in table["marks"].items()}
        self._toolkits = {_version(ptx): _version(cuda) for ptx, cuda in table["ptx"].items()}
        self._texts = [
            TextRule(
                number,
                re.compile(entry["path"]),
                entry.get("start", "").encode(),
                entry.get("where", ""),
                tuple(word.encode() for word in entry.get("contains", ())),
                entry.get("until", "").encode(),
            )
            for number, entry in enumerate(table["texts"])
        ]

    def is_hashed(self, path: str) -> bool:
        return bool(self._hashed.search(path))

    def text_rule(self, path: str, head: bytes) -> TextRule | None:
        """Return the entry that keeps a file's text, if any does."""
        for rule in self._texts:
            is_match = rule.path.search(path) or (rule.start and head.startswith(rule.start))
            if is_match and rule.where in ("", self._place(path)):
                return rule
        return None

    def _place(self, path: str) -> str:
        if self._packages.search(path):
            return "packages"
        return "standard library" if self._standard_library.search(path) else "own"

    def marks_in(self, data: bytes) -> Iterator[str]:
        return (name for name, text in self._marks.items() if text in data)

    def library_names_in(self, data: bytes, is_last: bool) -> Iterator[str]:
        """Yield the names that are kept. Unless `is_last`, one near the end may be cut short."""
        for suffix in _SUFFIX.finditer(data):
            at = suffix.start()
            if not is_last and at > len(data) - _NAME_BYTES:
                break
            for start in self._library_names.finditer(data, max(0, at - _NAME_BYTES), at):
                name = _LIBRARY_NAME.match(data, start.start())
                if name and name.end() > at:
                    yield name[0].decode()

    def toolkits(self, ptx_versions: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
        """Return the CUDA toolkits that write these versions of PTX."""
        return {
            self._toolkits.get(ptx) or (ptx[0] + _PTX_TO_CUDA, ptx[1])
            for ptx in ptx_versions
            if ptx in self._toolkits or ptx >= _FIRST_REGULAR_PTX
        }


def _version(text: str) -> tuple[int, int]:
    major, minor = text.split(".")
    return int(major), int(minor)


@cache
def keeping() -> Keeping:
    return Keeping(load_data("kept"))
