"""Adds and removes rows, and leaves every other character of the manifest as it is."""

import re
from collections.abc import Iterable, Mapping, Sequence

from labelcheck.findings import Edit, apply_edits
from labelcheck.source import Source
from labelcheck.workers.manifest.rows import Manifest, Row
from labelcheck.workers.manifest.table import SPACES, WIDE, Cell, TableRow, write_cell

NEW_MANIFEST = "name\tdockerfile\timage\tqueue\n"
_GAP = re.compile(r" +(?=\S)")


def edited(
    source: Source,
    manifest: Manifest,
    added: Iterable[Mapping[str, str]],
    removed: Sequence[Row],
    changed: Iterable[tuple[Cell, str]],
) -> Source:
    """Return the manifest's new text. A new row fills only the columns that the file has."""
    starts = [*source.line_starts, len(source.text)]
    edits = [Edit(source.path, starts[n - 1], starts[n], "") for n in _lines_of(manifest, removed)]
    edits += (cell_edit(source, manifest.layout.separator, cell, text) for cell, text in changed)
    text = apply_edits(source, edits).text
    lines = [_line(source, manifest, cells) + source.newline for cells in added]
    if lines and text and not text.endswith(("\n", "\r")):
        text += source.newline
    return source.with_text(text + "".join(lines))


def _lines_of(manifest: Manifest, rows: Sequence[Row]) -> set[int]:
    """Return the lines of the rows and their ignores, which would otherwise cover the next row."""
    lines = {line for row in rows for line in row.lines}
    return lines | {ignore.span.line for ignore in manifest.ignores if ignore.lines.start in lines}


def cell_edit(source: Source, separator: str, cell: Cell, text: str) -> Edit:
    written, end = write_cell(text, separator), cell.end
    if separator in (SPACES, WIDE) and (gap := _GAP.match(source.text, end)):
        end = gap.end()  # so that the next column stays where it is
        written = f"{written}  ".ljust(end - cell.start)
    return Edit(source.path, cell.start, end, written)


def _line(source: Source, manifest: Manifest, cells: Mapping[str, str]) -> str:
    layout = manifest.layout
    model = layout.header or manifest.rows[0].record
    by_index = {at: cells.get(name, "") for name, at in layout.columns.items()}
    count = max(len(model.cells), max(by_index) + 1)
    written = [write_cell(by_index.get(at, ""), layout.separator) for at in range(count)]
    if layout.separator not in (SPACES, WIDE):
        return layout.separator.join(written)
    if "\t" in source.text[model.start : model.end]:
        return "\t".join(written)
    return _lined_up(written, manifest.rows[-1].record if manifest.rows else model)


def _lined_up(written: list[str], model: TableRow) -> str:
    while written[-1] == '""':
        written.pop()
    line = ""
    for at, text in enumerate(written):
        column = model.cells[at].start - model.start if at < len(model.cells) else 0
        line = (f"{line}  ".ljust(column) if line else "") + text
    return line
