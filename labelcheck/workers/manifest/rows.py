"""Reads the manifest into rows of plain data. A row with a fault keeps its other cells."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from labelcheck import limits
from labelcheck.config import Config
from labelcheck.errors import InputError, LabelcheckError, clipped
from labelcheck.files.schema import violations
from labelcheck.files.tree import Tree, join
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.knowledge.file_names import folder_name
from labelcheck.knowledge.routing import Queue
from labelcheck.source import Source, Span
from labelcheck.workers.manifest.accelerators import environment_version
from labelcheck.workers.manifest.layout import IDENTIFIERS, NUMBERS, Clues, Layout, find_layout
from labelcheck.workers.manifest.memory import MemoryPlan
from labelcheck.workers.manifest.numbers import decimal_mark, read_number
from labelcheck.workers.manifest.table import Cell, TableRow

_NOTHING = ("", "-", "\u2013", "\u2014", "n/a", "#n/a")
_NO_VALUE = (*_NOTHING, "na", "none", "null")  # a worker could have one of these names
_FREE_TEXT = (*IDENTIFIERS, "accelerator")
_MEGABYTES = re.compile(r" ?mi?b$", re.IGNORECASE)


class Row(NamedTuple):
    span: Span
    lines: range
    record: TableRow
    cells: dict[str, Cell]  # by column, without the empty ones
    places: dict[str, Span]  # of those cells
    faults: tuple[Note, ...]
    queue: Queue | None = None
    name: str | None = None
    dockerfile: str | None = None
    image: str | None = None
    accelerator: str | None = None
    env_version: int | None = None
    gpus: int | None = None
    memory_mb: float | None = None
    memory_multiplier: float | None = None
    memory_max_mb: float | None = None
    retries: int | None = None

    @property
    def title(self) -> str:
        return self.name or self.dockerfile or self.image or ""

    @property
    def path(self) -> str | None:
        """The `dockerfile` cell as a path of the tree, or None if it leaves the root."""
        return join("", (self.dockerfile or "").lstrip("/"))

    @property
    def memory(self) -> MemoryPlan:
        return MemoryPlan(self.memory_mb, self.memory_multiplier, self.memory_max_mb, self.retries)


class Manifest(NamedTuple):
    path: str
    heading: Span
    layout: Layout
    rows: list[Row]
    ignores: list[Ignore]
    blind_spots: list[BlindSpot]


def read_manifest(tree: Tree, config: Config, path: str, dockerfiles: Iterable[str]) -> Manifest:
    """Read the manifest at `path`. Raises LabelcheckError if it is missing or cannot be used."""
    if not tree.exists(path):
        why = tree.why_hidden(path)
        raise LabelcheckError(f"the manifest {path} " + (f"is {why}" if why else "does not exist"))
    folders = {folder_name(each) for each in dockerfiles} - {""}

    def is_known(text: str) -> bool:
        inside = join("", text) if "/" in text else None
        return text in folders or bool(inside and tree.exists(inside))

    source = tree.read(path, limits.TABLE_BYTES, named=True)
    return parse_manifest(source, Clues(is_known, config.queues))


def parse_manifest(source: Source, clues: Clues) -> Manifest:
    """Parse a manifest. Raises InputError if its columns cannot be identified."""
    if max(map(source.text.count, "\r\n")) > limits.MANIFEST_LINES:
        raise InputError(Span(source.path), f"past the limit of {limits.MANIFEST_LINES:,} lines")
    layout = find_layout(source, clues)
    records = list(islice(layout.rows(source, clues), limits.MANIFEST_ROWS + 1))
    if len(records) > limits.MANIFEST_ROWS:
        place = source.span(records[-1].start)
        raise InputError(place, f"past the limit of {limits.MANIFEST_ROWS:,} rows")
    table = [(record, _cells(record, layout)) for record in records]
    numbers = (cells[name].text for _, cells in table for name in NUMBERS if name in cells)
    mark = decimal_mark(numbers, layout.separator)
    rows = [_row(source, layout, record, cells, mark, clues) for record, cells in table if cells]
    heading = source.span(layout.header.start if layout.header else 0)
    ignores = find_ignores(source, lambda: (row.lines for row in rows))
    blind_spots = list(_unchecked_columns(source, layout, rows))
    return Manifest(source.path, heading, layout, rows, ignores, blind_spots)


def _unchecked_columns(source: Source, layout: Layout, rows: list[Row]) -> Iterator[BlindSpot]:
    for cell, meant in layout.misspelt_headings():
        message = f"the column `{clipped(cell.text)}` is not checked; did you mean `{meant}`?"
        yield BlindSpot(source.span(cell.start, cell.end), message)
    after_queue = layout.columns["queue"] + 1
    cells = (cell for row in rows for cell in row.record.cells[after_queue:])
    # Only a header can say which resource a number is.
    if not layout.header and any(cell.text.isdecimal() for cell in cells):
        yield BlindSpot(Span(source.path), "its numbers are not checked until a header names them")


def _cells(record: TableRow, layout: Layout) -> dict[str, Cell]:
    present = (
        (name, record.cells[at]) for name, at in layout.columns.items() if at < len(record.cells)
    )
    return {
        name: cell
        for name, cell in present
        if cell.text.lower() not in (_NOTHING if name in IDENTIFIERS else _NO_VALUE)
    }


def _row(
    source: Source,
    layout: Layout,
    record: TableRow,
    cells: dict[str, Cell],
    mark: str | None,
    clues: Clues,
) -> Row:
    values: dict[str, Any] = {}
    faults: dict[str, str] = {}
    for column, cell in cells.items():
        try:
            values[column] = _value(column, cell.text, mark)
        except ValueError as error:
            faults[column] = f"`{column}` is `{clipped(cell.text)}`, which is {error}"
    if "queue" in values:
        values["queue"] = clues.queues.get(values["queue"], values["queue"])
    if split := layout.split_number(record):
        values = {column: value for column, value in values.items() if column not in NUMBERS}
        faults[split] = (
            f"the row has more cells than the header, so `{split}` is ambiguous; "
            "write its numbers with no comma"
        )
    # Rows that differ only in free text share one validation.
    shape = tuple((key, "text" if key in _FREE_TEXT else value) for key, value in values.items())
    faults = _schema_faults(shape) | faults
    span = source.span(record.start)
    lines = range(span.line, source.span(record.end).line + 1)
    places = {column: source.span(cell.start, cell.end) for column, cell in cells.items()}
    notes = tuple(Note(places.get(column, span), text) for column, text in faults.items())
    sound = {column: value for column, value in values.items() if column not in faults}
    return Row(span, lines, record, cells, places, notes, **sound)


def _value(column: str, text: str, mark: str | None) -> Any:
    if column not in IDENTIFIERS:
        if len(text) > limits.MANIFEST_VALUE_CHARS:
            raise ValueError(f"past the limit of {limits.MANIFEST_VALUE_CHARS} characters")
        text = normalize("NFKC", text)  # as typed on an East Asian keyboard, say
    if column in NUMBERS:
        text = _MEGABYTES.sub("", text) if column.endswith("_mb") else text
        return read_number(text, mark, is_fraction=column == "memory_multiplier")
    if column == "env_version":
        if (version := environment_version(text)) is not None:
            return version
        raise ValueError("not a version such as 6 or databricks_ai_v6")
    if column == "queue":
        return text.lower()
    return text.replace("\\", "/") if column == "dockerfile" else text


@lru_cache(maxsize=1024)
def _schema_faults(shape: tuple[tuple[str, Any], ...]) -> dict[str, str]:
    """Return the message for each column that breaks the schema; "" stands for the whole row."""
    values, faults = dict(shape), {}
    if "queue" not in values:
        faults[""] = "the row has no queue; write cpu or gpu"
    if values.keys().isdisjoint(IDENTIFIERS):
        faults["name"] = "the row has no name, dockerfile or image"
    for route, message in violations("manifest-row", values):
        if route == ("queue",):
            faults["queue"] = f"{message}; [queues] in the configuration can add others"
        elif route:
            faults[str(route[0])] = message
    return faults
