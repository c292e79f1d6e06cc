"""Look-ups in `data/kept.toml`, the table of what is kept of an image's files."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from labelcheck.data import load_data

_REST_OF_NAME = rb"[\w+-]{0,80}+\.so(?![a-zA-Z_])(?:\.(?:\d{1,8}|%[dsu])){0,4}"
_NAME_BYTES = 200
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
        self._library_names = re.compile(table["library_names"].encode() + _REST_OF_NAME)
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

    def library_names_in(self, data: bytes, is_last: bool) -> set[str]:
        """Return the names that are kept. Unless `is_last`, those that may be cut are left out."""
        end = len(data) if is_last else len(data) - _NAME_BYTES
        names = {found[0] for found in self._library_names.finditer(data) if found.start() < end}
        return {name.decode() for name in names}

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
