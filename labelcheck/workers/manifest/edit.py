"""Adds and removes rows, and leaves every other character of the manifest as it is."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from labelcheck.findings import Edit, apply_edits
from labelcheck.source import Source
from labelcheck.workers.manifest.rows import Manifest, Row
from labelcheck.workers.manifest.table import SPACES, Cell, Record, write_cell

NEW_MANIFEST = "name\tdockerfile\timage\tqueue\n"
_GAP = re.compile(r" +(?=\S)")
_LINE_END = re.compile(r"\r\n?|\n|")


def edited(
    manifest: Manifest,
    added: Iterable[Mapping[str, str]],
    removed: Sequence[Row],
    changed: Iterable[tuple[Row, Mapping[str, str]]] = (),
) -> Source:
    """New and changed cells go by column; those that the file lacks are left out."""
    source = manifest.source
    edits = [
        Edit(source.path, start, _past_line(source, end), "")
        for start, end in _extents(manifest, removed)
    ]
    edits += (
        _cell_edit(manifest, row.cells[column], text)
        for row, cells in changed
        for column, text in cells.items()
    )
    text = apply_edits(source, edits).text
    lines = [_line(manifest, cells) + source.newline for cells in added]
    if lines and text and not text.endswith(("\n", "\r")):
        text += source.newline
    return source.with_text(text + "".join(lines))


def _extents(manifest: Manifest, rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """A row's ignore goes with it, or else it would cover the next one."""
    source, lines = manifest.source, {row.span.line for row in rows}
    yield from ((row.record.start, row.record.end) for row in rows)
    for ignore in manifest.ignores() if rows else ():
        if ignore.lines.start in lines and ignore.span.line not in ignore.lines:
            start = source.line_starts[ignore.span.line - 1]
            yield start, start + len(source.line(ignore.span.line))


def _past_line(source: Source, end: int) -> int:
    line_end = _LINE_END.match(source.text, end)
    return line_end.end() if line_end else end


def _cell_edit(manifest: Manifest, cell: Cell, text: str) -> Edit:
    separator = manifest.layout.separator
    written, end = write_cell(text, separator), cell.end
    if separator == SPACES and (gap := _GAP.match(manifest.source.text, end)):
        end = gap.end()  # so that the next column stays where it is
        written = f"{written}  ".ljust(end - cell.start)
    return Edit(manifest.path, cell.start, end, written)


def _line(manifest: Manifest, cells: Mapping[str, str]) -> str:
    layout = manifest.layout
    model = layout.header or manifest.rows[0].record
    by_index = {at: cells.get(name, "") for name, at in layout.columns.items()}
    count = max(len(model.cells), max(by_index) + 1)
    written = [write_cell(by_index.get(at, ""), layout.separator) for at in range(count)]
    if layout.separator != SPACES:
        return layout.separator.join(written)
    if "\t" in manifest.source.text[model.start : model.end]:
        return "\t".join(written)
    return _lined_up(written, manifest.rows[-1].record if manifest.rows else model)


def _lined_up(written: list[str], model: Record) -> str:
    while written[-1] == '""':
        written.pop()
    line = ""
    for at, text in enumerate(written):
        column = model.cells[at].start - model.start if at < len(model.cells) else 0
        line = (f"{line}  ".ljust(column) if line else "") + text
    return line
