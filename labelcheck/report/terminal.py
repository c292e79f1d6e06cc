"""Text for people: colour, tables, and users' text made harmless."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from labelcheck.masking import mask
from labelcheck.unknowns import show

# Control characters, line and paragraph separators, direction overrides, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CODES = {
    "bold": "1",
    "dim": "2",
    "error": "1;31",
    "warning": "1;33",
    "hint": "1;36",
    "note": "1;34",
    "good": "32",
}


def printable(text: str) -> str:
    """Return users' text as it may be shown: its secrets masked, and the rest `harmless`."""
    return harmless(mask(show(text)))


def harmless(text: str) -> str:
    """Return `text` on one line, with nothing in it that a terminal or a CI runner would obey."""
    escaped = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    # GitHub's and Azure's runners obey these anywhere in a line of a log.
    return escaped.replace("##[", "##\\[").replace("##vso[", "##vso\\[")


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)


class Style:
    def __init__(self, colour: bool) -> None:
        self.colour = colour

    def __call__(self, text: str, look: str) -> str:
        """Colour `printable` text. `look` is bold, dim, error, warning, hint, note or good."""
        return f"\x1b[{_CODES[look]}m{text}\x1b[0m" if self.colour and text else text

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        """Return printable cells in columns that are lined up, or nothing if there is no row."""
        table = [[printable(cell).replace("\t", " ") for cell in row] for row in (header, *rows)]
        if len(table) == 1:
            return ""
        widths = [min(60, max(map(width, column))) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(c + " " * (w - width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
            for row in table
        ]
        # A line of a CI log that starts with `::` is a command.
        lines = [re.sub(r"^(\s*)::", r"\1\\::", line) for line in lines]
        return "\n".join([self(lines[0], "bold"), *lines[1:]]) + "\n"
