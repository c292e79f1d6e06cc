"""Keeps the results of units from one run to the next."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.engine import serialisation
from labelcheck.files.cache_folder import CacheFolder
from labelcheck.files.reads import digest
from labelcheck.findings import Note
from labelcheck.masking import holds_secret, restore_secrets, withhold_secrets
from labelcheck.source import Span

_UNCOMPRESSED_ENTRIES = 1_000


class Inputs(NamedTuple):
    """What a unit's result was made from."""

    answers: Mapping[str, str]  # by question
    units: Mapping[str, str]  # the digest of each result that it used, by the unit's name
    faults: Sequence[Note]
    files_with_secrets: Sequence[str]


class Entry:
    """One result of a unit, as a line of text. Each part is decoded when it is first needed."""

    def __init__(self, line: str) -> None:
        self._line: str | bytes = line
        self.name, self.digest = line[: line.index("\t")].split(" ")
        self._results: list[Any] = []

    @classmethod
    def of(cls, name: str, inputs: Inputs, result: object, secrets: Sequence[str]) -> "Entry":
        """Encode a result. `secrets`, from its `files_with_secrets`, are left out of the line."""
        text = serialisation.dumps(result)
        stored = withhold_secrets(text, secrets)
        entry = cls(f"{name} {digest(text)}\t{json.dumps(inputs, separators=(',', ':'))}\t{stored}")
        entry._results.append(result)
        return entry

    @property
    def line(self) -> str:
        return self._line if isinstance(self._line, str) else zlib.decompress(self._line).decode()

    def compress(self) -> None:
        """Hold the entry in a fraction of the memory, at some cost in time."""
        vars(self).pop("inputs", None)
        if isinstance(self._line, str):
            self._line = zlib.compress(self._line.encode(), level=1)

    @cached_property
    def inputs(self) -> Inputs:
        answers, units, faults, files = json.loads(self.line.split("\t")[1])
        return Inputs(answers, units, [Note(Span(*at), cause) for at, cause in faults], files)

    def result(self, secrets: Sequence[str]) -> Any:
        if not self._results:
            text = restore_secrets(self.line.rpartition("\t")[2], secrets)
            self._results.append(serialisation.loads(text))
        return self._results[0]


class UnitStore:
    """The latest results of each unit: in memory and, given a folder, in a file for each `key`.

    A unit keeps a few results, so that both sides of a `diff`, or two branches, stay warm.
    """

    def __init__(self, folder: CacheFolder | None = None, key: object = None) -> None:
        self._folder, self._key = folder, ("units", key)
        self._unsaved: set[Entry] = set()

    def __reduce__(self) -> tuple[object, ...]:
        """Give a spawned process the entries, and not the right to save them."""
        return _store_of, ([entry.line for known in self._entries.values() for entry in known],)

    @cached_property
    def _entries(self) -> dict[str, list[Entry]]:
        """Each unit's entries. Both the units and their entries are in the order of last use."""
        entries: dict[str, list[Entry]] = {}
        for entry in map(Entry, reversed(self._folder.load(self._key) if self._folder else [])):
            entries.setdefault(entry.name, []).append(entry)
        return entries

    def entries(self, name: str) -> Iterator[Entry]:
        """Yield a unit's entries, starting with the one that was used last."""
        return reversed(self._entries.get(name, ()))

    def add(self, entry: Entry) -> None:
        """Keep an entry, or note that a kept one has been used."""
        known = self._entries.pop(entry.name, [])
        if entry in known:
            known.remove(entry)
        elif self._folder:
            self._unsaved.add(entry)
        if entry in self._unsaved and len(self._unsaved) > _UNCOMPRESSED_ENTRIES:
            entry.compress()
        self._entries[entry.name] = [*known, entry][-limits.UNIT_VERSIONS :]

    def trim(self, most_units: int) -> None:
        """Forget the units that were used longest ago."""
        for name in list(self._entries)[: max(0, len(self._entries) - most_units)]:
            del self._entries[name]

    def save(self) -> None:
        """Write the file, if there is anything new. No line that holds a secret is written."""
        if self._folder and not all(holds_secret(entry.line) for entry in self._unsaved):
            self._folder.save(self._key, self._lines_to_save())

    def _lines_to_save(self) -> Iterator[str]:
        """Yield the lines that fit the limit, starting with the one that was used last."""
        room = limits.CACHE_BYTES // 2
        for entry in (e for known in reversed(self._entries.values()) for e in reversed(known)):
            line = entry.line
            if not (entry in self._unsaved and holds_secret(line)):
                if (room := room - len(line)) < 0:
                    return
                yield line


def _store_of(lines: Sequence[str]) -> UnitStore:
    store = UnitStore()
    for line in lines:
        store.add(Entry(line))
    return store
