"""Stacks the summaries of layers into one file system.

The entries are rows of a temporary SQLite database. It lives in memory while it is small, and then
in an unnamed file, so a million files take no more memory than a thousand.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.images.from_archive.model import File, Removal
from labelcheck.images.from_archive.reading.meter import Meter
from labelcheck.images.from_archive.reading.streams import Damaged
from labelcheck.images.from_archive.reading.summary import (
    Row,
    Summary,
    parse_details,
    unpack_details,
)
from labelcheck.images.from_archive.reading.tar import inside

# The root folder is the empty string. Each row's folder is a real one, never a link.
_CONTENT = "kind, size, target, is_executable, is_elf, detail, batch"
_COLUMNS = f"folder, name, {_CONTENT}, layer"
_OLD = ", ".join(f"old.{column}" for column in _COLUMNS.split(", "))
_NEW = ", ".join(f"excluded.{column}" for column in _COLUMNS.split(", ")[2:])
_PATH = "old.folder || '/' || old.name"
# `0` is the character after `/`.
_BELOW = "(folder = {0} OR (folder >= {0} || '/' AND folder < {0} || '0'))"
_PAGE_BYTES = 8192
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -8000;
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA max_page_count = {limits.STACKED_BYTES // _PAGE_BYTES};
CREATE TABLE files (folder TEXT, name TEXT, {_CONTENT}, layer, PRIMARY KEY (folder, name))
    WITHOUT ROWID;
CREATE INDEX binaries ON files (is_elf) WHERE is_elf;
CREATE TABLE removals ({_COLUMNS}, remover, is_replaced);
CREATE TABLE batches (id INTEGER PRIMARY KEY, details);
CREATE TRIGGER replacing AFTER UPDATE ON files BEGIN
    INSERT INTO removals SELECT {_OLD}, new.layer, 1
        WHERE old.kind != 'folder' AND old.layer < new.layer;
    INSERT INTO removals SELECT *, new.layer, 0 FROM files
        WHERE old.kind = 'folder' AND new.kind != 'folder'
        AND {_BELOW.format(_PATH)} AND kind != 'folder';
    DELETE FROM files
        WHERE old.kind = 'folder' AND new.kind != 'folder' AND {_BELOW.format(_PATH)};
END;
"""
_UPSERT = f"ON CONFLICT DO UPDATE SET ({_CONTENT}, layer) = ({_NEW})"
_ADD = f"INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {_UPSERT}"
_ENTRY = "SELECT * FROM files WHERE folder = ? AND name = ?"
_WILDCARD = re.compile(r"[*?[]")
_OUTER = "files.folder || '/' || files.name"
_STEP_BYTES = 64  # of the path of a folder that no layer lists
_STEP_ROWS = 20  # that a whiteout covers
_ACTIONS = {"hard link": "link", "whiteout": "remove", "opaque": "remove"}
_ROOT = ("", "", "folder", 0, "", 1, 0, None, 0, 0)
_KIND, _TARGET = 2, 4

_Record = tuple[Any, ...]  # a row of `files`


class StackedFiles:
    """The `ImageFiles` of some layers, the lowest first."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._details = lru_cache(maxsize=4)(self._load_details)
        self._steps = 0
        meter = Meter()  # a layer may be used many times, or come from the cache
        for layer, summary in enumerate(summaries):
            self._stack(layer, summary, meter)
        self._database.commit()

    def __del__(self) -> None:
        self._database.close()

    def entry(self, path: str) -> File | None:
        record = self._look_up(path, follows_last=False)
        return self._file(record) if record else None

    def resolve(self, path: str) -> File | None:
        record = self._look_up(path, follows_last=True)
        return self._file(record) if record else None

    def children(self, folder: str, pattern: str = "*") -> Iterator[File]:
        record = self._look_up(folder, follows_last=True)
        if record:
            where = "folder = ? AND name GLOB ? ORDER BY name"
            yield from self._select(where, _path(record), _glob(pattern))

    def glob(self, pattern: str) -> Iterator[File]:
        folder, _, name = pattern.rstrip("/").rpartition("/")
        folders = (
            (each.path for each in self.glob(folder)) if _WILDCARD.search(folder) else [folder]
        )
        for each in folders:
            if _WILDCARD.search(name):
                yield from self.children(each, name)
            elif found := self.entry(f"{each}/{name}"):
                yield found

    def find(self, pattern: str) -> Iterator[File]:
        return self._select("name GLOB ? ORDER BY folder, name", _glob(pattern))

    def binaries(self) -> Iterator[File]:
        return self._select("is_elf ORDER BY is_elf, folder, name")

    def removals(self, pattern: str) -> Iterator[Removal]:
        query = "SELECT * FROM removals WHERE name GLOB ? ORDER BY rowid"
        for *record, layer, is_replaced in self._database.execute(query, [_glob(pattern)]):
            yield Removal(self._file(tuple(record)), layer, bool(is_replaced))

    def _select(self, where: str, *values: str) -> Iterator[File]:
        return map(self._file, self._database.execute(f"SELECT * FROM files WHERE {where}", values))

    def _file(self, record: _Record) -> File:
        _, _, kind, size, target, is_executable, _, index, batch, layer = record
        details = {} if index is None else parse_details(self._details(batch)[index])
        return File(_path(record) or "/", kind, layer, size, target, bool(is_executable), **details)

    def _load_details(self, batch: int) -> list[bytes]:
        query = "SELECT details FROM batches WHERE id = ?"
        return unpack_details(self._database.execute(query, [batch]).fetchone()[0])

    def _record(self, path: str) -> _Record | None:
        """Return the row at a real path."""
        self._steps += 1
        folder, _, name = path.rpartition("/")
        return self._database.execute(_ENTRY, (folder, name)).fetchone() if path else _ROOT

    def _look_up(self, path: str, follows_last: bool, maker: int | None = None) -> _Record | None:
        """Return the row that a path leads to. The layer `maker` makes any missing folders."""
        path = _storable(path)
        record = self._record(path) if path.startswith("/") else None
        if record and record[_KIND] != "link" and (maker is None or record[_KIND] == "folder"):
            return record
        pending, hops, record = path.split("/")[::-1], 0, _ROOT
        while pending:
            name = pending.pop()
            if record[_KIND] != "folder":
                return None
            if name in ("", "."):
                continue
            folder = _path(record)
            found = self._record(record[0] if name == ".." else f"{folder}/{name}")
            if found and found[_KIND] == "link" and (pending or follows_last):
                hops += 1
                if hops > limits.LINK_HOPS or not found[_TARGET]:
                    return None
                pending += found[_TARGET].split("/")[::-1]
                found = _ROOT if found[_TARGET].startswith("/") else record
            elif maker is not None and (not found or found[_KIND] != "folder"):
                found = (folder, name, *_ROOT[_KIND:-1], maker)
                if len(folder) > limits.PATH_BYTES:
                    return None
                self._steps += len(folder) // _STEP_BYTES
                self._database.execute(_ADD, found)
            if not found:
                return None
            record = found
        return record

    def _stack(self, layer: int, summary: Summary, meter: Meter) -> None:
        for batch in summary.batches():
            meter.summarised(batch.entries, batch.size)
            add_batch = "INSERT INTO batches (details) VALUES (?)"
            number = self._database.execute(add_batch, [batch.details]).lastrowid
            for written, rows in batch.runs:
                self._steps -= 1  # one look-up for each run is the ordinary cost
                record = self._look_up(written, follows_last=True, maker=layer)
                if record is None:
                    where = clipped(written)
                    raise Damaged(f"layer {layer + 1} writes to {where}, where links never end")
                self._add(_path(record), rows, number or 0, layer)
                self._check_steps()

    def _check_steps(self) -> None:
        if self._steps > limits.STACKING_STEPS:
            limit = f"{limits.STACKING_STEPS:,} steps"
            raise Damaged(f"its links and whiteouts are past the limit of {limit}")

    def _add(self, folder: str, rows: list[Row], batch: int, layer: int) -> None:
        for action, alike in groupby(rows, lambda row: _ACTIONS.get(row[1], "")):
            if not action:
                self._database.executemany(_ADD, [(folder, *row, batch, layer) for row in alike])
                continue
            for name, kind, _, target, *_ in alike:
                if action == "link":
                    self._link(folder, name, target, layer)
                else:
                    self._remove(folder, name if kind == "whiteout" else None, layer)
                self._check_steps()

    def _link(self, folder: str, name: str, target: str, layer: int) -> None:
        self._steps -= 1
        record = self._look_up(inside(target), follows_last=False)
        if record is None or record[_KIND] == "folder":
            link = clipped(f"{folder}/{name}")
            raise Damaged(f"in layer {layer + 1}, the hard link {link} leads to no file")
        self._database.execute(_ADD, (folder, name, *record[_KIND:-1], layer))

    def _remove(self, folder: str, name: str | None, layer: int) -> None:
        """Remove what lower layers have at a name, or with no name, all that they have in a folder.

        The layer's own entries stay, even if they came before the whiteout.
        """
        path = folder if name is None else f"{folder}/{name}"
        values = {"folder": folder, "name": name, "path": path, "layer": layer}
        places = ["folder = :path", "folder >= :path || '/' AND folder < :path || '0'"]
        own = f"SELECT 1 FROM files AS own WHERE own.layer = :layer AND {_BELOW.format(_OUTER)}"
        for place in [*places, "folder = :folder AND name = :name"]:
            count = f"SELECT count(*) FROM files WHERE {place}"
            self._steps += self._database.execute(count, values).fetchone()[0] // _STEP_ROWS
            where = f"FROM files WHERE {place} AND layer < :layer"
            keep = f"INSERT INTO removals SELECT *, :layer, 0 {where} AND kind != 'folder'"
            self._database.execute(keep, values)
            self._database.execute(
                f"DELETE {where} AND (kind != 'folder' OR NOT EXISTS ({own}))", values
            )


def _path(record: _Record) -> str:
    return f"{record[0]}/{record[1]}" if record[1] else ""


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _glob(pattern: str) -> str:
    return _storable(pattern).replace("[!", "[^")
