"""Text that remembers where it came from, and how it was saved."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")


class Span(NamedTuple):
    """A stretch of one line. Lines and columns count from 1, in code points."""

    path: str
    line: int = 1
    column: int = 1
    end_column: int | None = None  # exclusive; None means the rest of the line

    @classmethod
    def of_file(cls, path: str) -> "Span":
        """Return the place of a whole file, which a report names but does not quote."""
        return cls(path, end_column=1)

    @property
    def is_whole_file(self) -> bool:
        return self == Span.of_file(self.path)

    @property
    def start(self) -> tuple[str, int, int]:
        """The key by which spans are sorted."""
        return self.path, self.line, self.column

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def as_related(self) -> str:
        """Return the place as a note shows it: a whole file has no line number."""
        return self.path if self.is_whole_file else str(self)


class Source:
    """A decoded file. `encode` gives back the very bytes that were read."""

    def __init__(self, path: str, text: str, encoding: str = "utf-8", bom: bytes = b"") -> None:
        self.path = path
        self.text = text
        self.encoding = encoding
        self.bom = bom
        self.secrets: Sequence[str] = ()  # the credentials that were found when it was read

    def encode(self) -> bytes:
        return self.bom + self.text.encode(self.encoding)

    def with_text(self, text: str) -> "Source":
        return Source(self.path, text, self.encoding, self.bom)

    @cached_property
    def line_starts(self) -> Sequence[int]:
        """Each line's offset. An array takes a fifth of the memory of a list."""
        if "\r" in self.text:
            return array("L", [0, *(match.end() for match in _LINE_END.finditer(self.text))])
        return array("L", [0, *accumulate([len(line) + 1 for line in self.text.split("\n")[:-1]])])

    @property
    def newline(self) -> str:
        match = _LINE_END.search(self.text)
        return match[0] if match else "\n"

    def text_of(self, span: Span) -> str:
        return self.line(span.line)[span.column - 1 : span.end_column and span.end_column - 1]

    def line(self, number: int) -> str:
        """Return a line without its line end; empty past the end of the file."""
        starts = self.line_starts
        if not 1 <= number <= len(starts):
            return ""
        end = starts[number] if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end].rstrip("\r\n")

    def lines(self) -> list[str]:
        return _LINE_END.split(self.text)

    def span(self, start: int, end: int | None = None) -> Span:
        """Return the place of `text[start:end]`, cut to its first line."""
        starts = self.line_starts
        number = bisect_right(starts, start)
        column = start - starts[number - 1] + 1
        if end is None or (number < len(starts) and end >= starts[number]):
            return Span(self.path, number, column)
        return Span(self.path, number, column, column + end - start)
