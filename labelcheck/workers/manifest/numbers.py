"""Reads a table's numbers, whichever decimal mark and grouping the spreadsheet wrote."""

import math
import re
from collections.abc import Iterable

_GROUPING = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f_](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]{1,4})?")
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}(?>{re.escape(mark)}[0-9]{{3}})++(?:[{other}][0-9]+)?"
    )
    for mark, other in ((",", "."), (".", ","))
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Return the file's decimal mark, or None if the cells do not settle which it is."""
    marks = set()
    for cell in cells:
        found = re.fullmatch(r"[-+]?[0-9 .,]{0,40}([.,])[0-9]+", cell)
        if found and not _AMBIGUOUS.fullmatch(cell):
            is_grouping = cell.count(found[1]) > 1
            marks.add({".": ",", ",": "."}[found[1]] if is_grouping else found[1])
    if marks:
        return marks.pop() if len(marks) == 1 else None
    # Spreadsheets separate cells with semicolons only where the comma is the decimal mark.
    return None if separator == ";" else "."


def read_number(text: str, mark: str | None, is_fraction: bool = False) -> int | float:
    """Parse a cell's number. Raises ValueError, whose message completes "`text` is …".

    `is_fraction` says that the column holds small fractions, not thousands.
    """
    text = _GROUPING.sub("", text.replace("\u2212", "-"))
    if _AMBIGUOUS.fullmatch(text):
        grouped, fraction = re.sub("[.,]", "", text), text.replace(",", ".")
        if mark != "." or ("." in text) != is_fraction:
            raise ValueError(f"ambiguous: write {grouped} or {fraction.rstrip('0').rstrip('.')}")
        text = fraction if is_fraction else grouped
    for group_mark, pattern in _GROUPED.items():
        if pattern.fullmatch(text) and not _AMBIGUOUS.fullmatch(text):
            text = text.replace(group_mark, "")
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text) or not math.isfinite(number := float(text)):
        raise ValueError("not a finite number")
    return int(number) if number.is_integer() else number
