"""Reads a table's cells, with their positions, however the file was saved."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.source import Source

SPACES = " "  # stands for any white space between aligned cells
WIDE = "  "  # likewise, but a single space belongs to its cell
SEPARATORS = ("\t", ";", ",", "|", WIDE, SPACES)
_LINE = re.compile(r"[^\r\n]*+")
_INVISIBLE = " \t\u00a0\u202f\u200b\ufeff"
_EMPTY_LINES = re.compile(r"(?>[ \t,;]*+[\r\n]++)*+")
_EMPTY_OR_COMMENT_LINES = re.compile(r"(?>(?:[ \t]*+#[^\r\n]*+|[ \t,;]*+)[\r\n]++)*+")
_QUOTED = re.compile(r'[ \u00a0]*+"((?>[^"]|"")*+)"[ \u00a0]*+')
_ALIGNED_CELL = {
    SPACES: re.compile(r'"((?>[^"]|"")*+)"(?!\S)|\S+'),
    WIDE: re.compile(r'"((?>[^"]|"")*+)"(?!\S)|\S++(?> \S++)*+'),
}
# A spreadsheet would run these as formulas. A leading apostrophe keeps them text.
_FORMULA = re.compile(r"'*[=+\-@\t\r#]")


class Cell(NamedTuple):
    text: str  # without quotes or padding
    start: int  # offsets of the text in the file
    end: int


class TableRow(NamedTuple):
    cells: list[Cell]
    start: int
    end: int  # before the line's end
    is_comment: bool = False


def records(source: Source, separator: str, comments: bool = True) -> Iterator[TableRow]:
    """Yield the rows of the table that are not empty, with or without its comments."""
    text, at, cell_count = source.text, 0, 0
    skipped = _EMPTY_LINES if comments else _EMPTY_OR_COMMENT_LINES
    while (at := _match(skipped, text, at).end()) < len(text):
        line = _match(_LINE, text, at)
        content = line[0].lstrip(_INVISIBLE)
        is_comment = content.startswith("#")
        start = line.end() - len(content.lstrip("# ")) if is_comment else at
        if separator in _ALIGNED_CELL:
            cells, end = _aligned(text, start, line.end(), separator), line.end()
        else:
            cells, end = _separated(text, start, line.end() if is_comment else len(text), separator)
        cell_count += len(cells)
        if len(cells) > limits.MANIFEST_COLUMNS and not is_comment:
            raise InputError(
                source.span(at), f"past the limit of {limits.MANIFEST_COLUMNS:,} columns"
            )
        if cell_count > limits.MANIFEST_CELLS:
            raise InputError(source.span(at), f"past the limit of {limits.MANIFEST_CELLS:,} cells")
        if any(cell.text for cell in cells):
            # A spreadsheet quotes a comment that holds the separator.
            yield TableRow(cells, at, end, is_comment or content.startswith('"#'))
        at = _match(_LINE, text, end).end() + 1  # the LF of a CRLF is skipped as an empty line


def write_cell(text: str, separator: str) -> str:
    """Return `text` as one cell that reads back the same, here and in a spreadsheet."""
    if _FORMULA.match(text):
        text = "'" + text
    needs_quotes = re.search(r'[\t,;|"\r\n]', text) or text != text.strip(_INVISIBLE)
    if needs_quotes or (separator in _ALIGNED_CELL and (not text or re.search(r"\s", text))):
        return '"' + text.replace('"', '""') + '"'
    return text


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    match = pattern.match(text, at)
    assert match is not None
    return match


def _cell(text: str, start: int, end: int, quoted: bool = False) -> Cell:
    written = text[start:end]
    value = written.strip(_INVISIBLE)
    start += len(written) - len(written.lstrip(_INVISIBLE))
    end = start + len(value)
    if quoted:
        value = value.replace('""', '"')
    return Cell(value[1:] if value[:1] == "'" and _FORMULA.match(value) else value, start, end)


def _separated(text: str, at: int, limit: int, separator: str) -> tuple[list[Cell], int]:
    bare = re.compile(f"[^{re.escape(separator)}\r\n]*+")
    cells = []
    while True:
        match = _QUOTED.match(text, at, min(limit, at + limits.MANIFEST_QUOTED_CHARS))
        if match and text[match.end() : match.end() + 1] in (separator, "\r", "\n", ""):
            cells.append(_cell(text, *match.span(1), quoted=True))
        else:
            match = _match(bare, text, at)
            cells.append(_cell(text, *match.span()))
        if not text.startswith(separator, match.end()) or len(cells) > limits.MANIFEST_COLUMNS:
            return cells, match.end()
        at = match.end() + 1


def _aligned(text: str, start: int, end: int, separator: str) -> list[Cell]:
    found = _ALIGNED_CELL[separator].finditer(text, start, end)
    return [
        _cell(text, *match.span(0 if match[1] is None else 1), quoted=match[1] is not None)
        for match in islice(found, limits.MANIFEST_COLUMNS)
    ]
