"""The manifest as rows. A row with a fault keeps whatever else it says."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from labelcheck import limits
from labelcheck.errors import InputError, clipped
from labelcheck.files.schema import violations
from labelcheck.files.tree import join
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.ignores import Ignore, find_ignores
from labelcheck.knowledge.routing import Queue
from labelcheck.source import Source, Span
from labelcheck.workers.manifest.accelerators import environment_version
from labelcheck.workers.manifest.layout import IDENTIFIERS, NUMBERS, Clues, Layout, find_layout
from labelcheck.workers.manifest.memory import MemoryPlan
from labelcheck.workers.manifest.numbers import decimal_mark, read_number
from labelcheck.workers.manifest.table import Cell, Record

_NOTHING = ("", "-", "\u2013", "\u2014", "n/a", "#n/a")
_NO_VALUE = (*_NOTHING, "na", "none", "null")  # a worker could have one of these names
_FREE_TEXT = (*IDENTIFIERS, "accelerator")
_MEGABYTES = re.compile(r" ?mi?b$", re.IGNORECASE)


class Row(NamedTuple):
    source: Source
    record: Record
    cells: dict[str, Cell]  # by column; only those that hold something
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
    def span(self) -> Span:
        return self.source.span(self.record.start)

    @property
    def title(self) -> str:
        return self.name or self.dockerfile or self.image or ""

    @property
    def path(self) -> str | None:
        """Its `dockerfile` as a path of the tree; None if that leaves the root."""
        return join("", (self.dockerfile or "").lstrip("/"))

    def span_of(self, column: str) -> Span:
        cell = self.cells.get(column)
        return self.source.span(cell.start, cell.end) if cell else self.span

    @property
    def memory(self) -> MemoryPlan:
        return MemoryPlan(
            request_mb=self.memory_mb,
            multiplier=self.memory_multiplier,
            cap_mb=self.memory_max_mb,
            retries=self.retries,
        )


class Manifest(NamedTuple):
    source: Source
    layout: Layout
    rows: list[Row]

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def heading(self) -> Span:
        return self.source.span(self.layout.header.start if self.layout.header else 0)

    def blind_spots(self) -> Iterator[BlindSpot]:
        for cell, meant in self.layout.near_misses():
            message = f"the column `{clipped(cell.text)}` is not checked; did you mean `{meant}`?"
            yield BlindSpot(self.source.span(cell.start, cell.end), message)
        after_queue = self.layout.columns["queue"] + 1
        cells = (cell for row in self.rows for cell in row.record.cells[after_queue:])
        # Only a header can say which resource a number is.
        if not self.layout.header and any(cell.text.isdecimal() for cell in cells):
            yield BlindSpot(
                Span(self.path), "its numbers are not checked until a header names them"
            )

    def ignores(self) -> list[Ignore]:
        def lines(row: Row) -> range:
            return range(row.span.line, self.source.span(row.record.end).line + 1)

        return find_ignores(self.source, lambda: map(lines, self.rows))


def parse_manifest(source: Source, clues: Clues) -> Manifest:
    """Raises InputError if the columns cannot be told."""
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
    return Manifest(source, layout, rows)


def _cells(record: Record, layout: Layout) -> dict[str, Cell]:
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
    record: Record,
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
    faults = dict(_schema_faults(shape)) | faults
    sound = {column: value for column, value in values.items() if column not in faults}
    row = Row(source=source, record=record, cells=cells, faults=(), **sound)
    return row._replace(faults=tuple(Note(row.span_of(c), text) for c, text in faults.items()))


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
def _schema_faults(shape: tuple[tuple[str, Any], ...]) -> tuple[tuple[str, str], ...]:
    def faults() -> Iterator[tuple[str, str]]:
        for route, message in violations("manifest-row", dict(shape)):
            if route == ("queue",):
                yield "queue", f"{message}; [queues] in the configuration can add others"
            elif route:
                yield str(route[0]), message
            elif message == "the key `queue` is missing":
                yield "", "the row has no queue; write cpu or gpu"
            else:
                yield "name", "the row has no name, dockerfile or image"

    return tuple(faults())
