"""Finds a manifest's separator, its header and the meaning of its columns."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError, clipped, nearest
from labelcheck.knowledge.file_names import affix
from labelcheck.knowledge.routing import QUEUES, Queue
from labelcheck.source import Source, Span
from labelcheck.workers.manifest.table import SEPARATORS, SPACES, WIDE, Cell, TableRow, records

IDENTIFIERS = ("name", "dockerfile", "image")
NUMBERS = ("gpus", "memory_mb", "memory_multiplier", "memory_max_mb", "retries")
COLUMNS = (*IDENTIFIERS, "queue", "accelerator", "env_version", *NUMBERS)
_NUMERIC = (*NUMBERS, "env_version")


class Clues(NamedTuple):
    """What the project knows that helps to tell rows from titles, and to identify columns."""

    is_known: Callable[[str], bool]  # whether text is a path in the project, or a worker's folder
    queues: Mapping[str, Queue]  # the project's own queue names, in lower case

    def is_queue(self, text: str) -> bool:
        return text.lower() in QUEUES or text.lower() in self.queues

    def names_a_queue(self, record: TableRow) -> bool:
        return any(self.is_queue(cell.text) for cell in record.cells)


class Layout(NamedTuple):
    separator: str
    columns: dict[str, int]
    header: TableRow | None

    def rows(self, source: Source, clues: Clues) -> Iterator[TableRow]:
        """Yield the table rows that describe workers, with their cells fitted to the columns."""
        has_begun = False
        for record in records(source, self.separator, comments=False):
            if record.is_comment:
                continue
            if self.header is None:
                has_queue = clues.names_a_queue(record)
                has_begun = has_begun or has_queue or clues.is_known(record.cells[0].text)
                is_wide = sum(bool(cell.text) for cell in record.cells) > 1
                if has_queue or (has_begun and is_wide and not self._is_decoration(record, clues)):
                    yield record
            elif record.start > self.header.start:
                row = self._fitted(source, record, self.header, clues)
                if not self._is_decoration(row, clues):
                    yield row

    def misspelt_headings(self) -> Iterator[tuple[Cell, str]]:
        """Yield each heading that is nearly the name of an absent column, with that column."""
        if self.header is None:
            return
        meanings = {column: column for column in COLUMNS} | load_data("manifest")["aliases"]
        absent = [name for name, column in meanings.items() if column not in self.columns]
        for cell in self.header.cells:
            name = _column_name(cell.text)
            if name not in COLUMNS and (meant := nearest(name, absent, 0.8)):
                yield cell, meanings[meant]

    def split_number(self, record: TableRow) -> str | None:
        """Return the column whose number seems to be split by a comma, if the row is too long."""
        if self.separator != "," or not self.header or len(record.cells) <= len(self.header.cells):
            return None
        numeric = {at: name for name, at in self.columns.items() if name in _NUMERIC}
        for at, name in numeric.items():
            if at + 1 not in numeric and all(c.text.isdecimal() for c in record.cells[at : at + 2]):
                return name
        return None

    def _is_decoration(self, record: TableRow, clues: Clues) -> bool:
        """Return whether a row is a repeated header, a ruled line, a title, units or totals."""

        def text(column: str) -> str:
            at = self.columns.get(column, len(record.cells))
            return record.cells[at].text if at < len(record.cells) else ""

        filled = [cell.text for cell in record.cells if cell.text.strip("-=:+` ")]
        if not filled or _column_name(text("queue")) == "queue":
            return True
        names = list(filter(None, map(text, IDENTIFIERS)))
        if clues.is_queue(text("queue")) or any(map(clues.is_known, names)):
            return False
        if len(filled) == 1 and " " in filled[0]:
            return "/" not in filled[0]
        return all(map(_is_caption, names)) if names else not text("queue")

    def _fitted(self, source: Source, record: TableRow, header: TableRow, clues: Clues) -> TableRow:
        if self.separator in (SPACES, WIDE):
            return record._replace(cells=_by_position(record, header))
        if len(record.cells) == 1 and " " in record.cells[0].text:
            # One row typed with spaces, in an editor that turns tabs into them.
            line = source.with_text(source.text[record.start : record.end])
            cells = next(records(line, SPACES)).cells
            first = cells[0].text
            is_title = first.istitle() and not clues.is_known(first)  # as in "All gpu workers"
            if not is_title and _has_queue_under(header, record._replace(cells=cells), clues):
                moved = [Cell(c.text, c.start + record.start, c.end + record.start) for c in cells]
                return record._replace(cells=moved)
        if self.separator == "\t" and len(record.cells) > len(header.cells):
            filled = [cell for cell in record.cells if cell.text]
            if len(filled) == len(header.cells):  # lined up with extra tabs
                return record._replace(cells=filled)
        return record


def find_layout(source: Source, clues: Clues) -> Layout:
    """Return the table's layout. Raises InputError if no reading finds queues and workers."""
    sample = source.with_text(source.text[: limits.MANIFEST_HEAD_CHARS])
    tables = {
        separator: list(islice(records(sample, separator), limits.MANIFEST_HEAD_RECORDS))
        for separator in SEPARATORS
    }
    for in_comment in (False, True):
        for separator, table in tables.items():
            if header := _header(table, in_comment, clues):
                return _with_header(source, header, separator, clues)
    for separator, table in tables.items():
        rows = [record for record in table if not record.is_comment and len(record.cells) > 1]
        has_header = rows and any(_column_name(cell.text) == "queue" for cell in rows[0].cells)
        if not has_header and any(map(clues.names_a_queue, rows)):
            return Layout(separator, _guess_columns(source, rows, clues), None)
    raise _no_queue_column(source, tables)


def _column_name(text: str) -> str:
    name = re.sub(r"[\s_()-]+", "_", text[: limits.MANIFEST_VALUE_CHARS].lower()).strip("_#:")
    return str(load_data("manifest")["aliases"].get(name, name))


def _is_caption(text: str) -> bool:
    is_total = text.lower().rstrip(":") in load_data("manifest")["totals"]
    return is_total or (" " in text and "/" not in text)


def _header(table: list[TableRow], in_comment: bool, clues: Clues) -> TableRow | None:
    for record in table:
        if in_comment and not record.is_comment and clues.names_a_queue(record):
            return None
        names = [_column_name(cell.text) for cell in record.cells]
        has_columns = "queue" in names and any(name in IDENTIFIERS for name in names)
        if record.is_comment != in_comment or not has_columns:
            continue
        rows = [row for row in table if not row.is_comment and row.start > record.start]
        if not in_comment or not rows:
            return record
        # A comment is the header only if it fits the rows. Its `#` may head a column of numbers.
        numbered = record._replace(cells=[Cell("#", record.start, record.start + 1), *record.cells])
        for header in (record, numbered):
            if any(_has_queue_under(header, row, clues) for row in rows):
                return header
    return None


def _has_queue_under(header: TableRow, row: TableRow, clues: Clues) -> bool:
    pairs = zip(header.cells, row.cells, strict=False)
    return any(_column_name(h.text) == "queue" and clues.is_queue(c.text) for h, c in pairs)


def _with_header(source: Source, header: TableRow, separator: str, clues: Clues) -> Layout:
    if separator == "\t" and re.search("[^\t]\t\t++[^\t]", source.text[header.start : header.end]):
        rows = islice(records(source, "\t", comments=False), limits.MANIFEST_HEAD_RECORDS)
        below = [row for row in rows if row.start > header.start and clues.names_a_queue(row)]
        if not all(_has_queue_under(header, row, clues) for row in below):
            # The tabs line the columns up, so several may stand between two cells.
            separator = WIDE
            header = header._replace(cells=[cell for cell in header.cells if cell.text])
    columns: dict[str, int] = {}
    for index, cell in enumerate(header.cells):
        name = _column_name(cell.text)
        if name in columns:
            first = header.cells[columns[name]].text
            if first.lower() == cell.text.lower():
                raise InputError(source.span(cell.start, cell.end), f"a second `{first}` column")
        if name in COLUMNS and (name not in columns or cell.text.lower() == name):
            columns[name] = index
    return Layout(separator, columns, header)


def _by_position(record: TableRow, header: TableRow) -> list[Cell]:
    """Return aligned cells under their headings, for a row that leaves some columns empty."""
    if len(record.cells) >= len(header.cells):
        return record.cells
    spans = [(cell.start - header.start, cell.end - header.start) for cell in header.cells]
    fitted = [Cell("", record.end, record.end)] * len(spans)
    for cell in record.cells:
        start, end = cell.start - record.start, cell.end - record.start
        under = [at for at, span in enumerate(spans) if start < span[1] and span[0] < end]
        if len(under) != 1 or fitted[under[0]].text:
            return record.cells
        fitted[under[0]] = cell
    return fitted


def _guess_columns(source: Source, rows: list[TableRow], clues: Clues) -> dict[str, int]:
    first = next(filter(clues.names_a_queue, rows))
    place = source.span(first.start)
    rows = [row for row in rows if row.start >= first.start]
    kinds: dict[str, list[int]] = {}
    for index in range(max(len(row.cells) for row in rows)):
        values = [cell.text for row in rows for cell in row.cells[index : index + 1] if cell.text]
        kind = _guess_column(values, clues) if values else "other"
        # The first row may be a cpu row, which ends before the accelerator's column.
        if index < len(first.cells) or kind == "accelerator":
            kinds.setdefault(kind, []).append(index)
    if "dockerfile" in kinds and len(kinds.get("name", ())) > 1:
        del kinds["name"]  # the path says which worker it is, whichever of these is its name
    cure = "add a header row, such as: name, dockerfile, queue"
    for kind, indices in kinds.items():
        if len(indices) > 1 and kind != "other":
            numbers = " and ".join(str(index + 1) for index in indices)
            cause = f"with no header, it is ambiguous which of columns {numbers} is the {kind}"
            raise InputError(place, f"{cause}; {cure}")
    if "queue" not in kinds or not kinds.keys() & set(IDENTIFIERS):
        raise InputError(place, f"no header, and no columns that hold queues and workers; {cure}")
    return {kind: indices[0] for kind, indices in kinds.items() if kind != "other"}


def _guess_column(values: list[str], clues: Clues) -> str:
    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(value)) for value in values) >= len(values)

    if mostly(clues.is_queue):
        return "queue"
    paths = [value.replace("\\", "/") for value in values]
    if any(affix(path) is not None or ("/" in path and clues.is_known(path)) for path in paths):
        return "dockerfile"
    if mostly(lambda value: re.fullmatch(r"[\w.-]++[/:][\w./:@-]++", value)):
        return "image"
    if mostly(lambda value: re.fullmatch(r"GPU_\d+x\w+", value, re.IGNORECASE)):
        return "accelerator"
    is_name = mostly(lambda value: re.fullmatch(r"[\d.,]*+[^\W\d][\w.-]*+", value))
    return "name" if is_name and len(set(values)) * 2 > len(values) else "other"


def _no_queue_column(source: Source, tables: dict[str, list[TableRow]]) -> InputError:
    needed = "a manifest needs a `queue` column, and one of `name`, `dockerfile` and `image`"
    for table in tables.values():
        for record in table:
            names = [_column_name(cell.text) for cell in record.cells]
            if len(names) > 1 and set(names) & set(COLUMNS):
                found = clipped(", ".join(cell.text for cell in record.cells if cell.text), 200)
                is_misspelt = "queue" not in names and any(nearest(n, ["queue"]) for n in names)
                hint = "; did you mean `queue`?" if is_misspelt else ""
                return InputError(source.span(record.start), f"{needed}, but has {found}{hint}")
    head = f"{limits.MANIFEST_HEAD_RECORDS} rows and {limits.MANIFEST_HEAD_CHARS:,} characters"
    return InputError(Span(source.path), f"{needed}; no header names them in the first {head}")
