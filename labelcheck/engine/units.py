"""Runs the analysis of each build, workflow or workload file, unless a stored result is valid."""

import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from labelcheck import limits
from labelcheck.engine import serialisation
from labelcheck.engine.store import Entry, Inputs, UnitStore
from labelcheck.files.reads import Record, digest
from labelcheck.files.tree import Tree

T = TypeVar("T")
UnitKey = tuple[str, Hashable]  # a kind, such as "build", and plain data that tells its units apart
# A key is never loaded again, so its types need no names, and plain JSON is quicker.
_encode_key = json.JSONEncoder(check_circular=False, default=serialisation.dumps).encode
_REMEMBERED_ANSWERS = 8_000


class _Finished(NamedTuple):
    result: Any
    record: Record


class Units:
    """The units of one tree under one configuration. Each is analysed once, when it is needed.

    A stored result is valid while the tree gives the same answers to what the unit asked, and the
    units that it used give the same results. So a change that leaves a result as it was goes no
    further. `settings` holds all else that results depend on. `queries` answers the questions of
    `Recorder.aside`, by their first word.
    """

    analysed: ClassVar[int] = 0  # by this process, for a line of progress

    def __init__(
        self,
        tree: Tree,
        store: UnitStore | None = None,
        settings: object = None,
        queries: Mapping[str, Callable[[str], object]] | None = None,
    ) -> None:
        self.store = store
        self._tree, self._recorder = tree, tree.recorder
        self._settings, self._queries = digest(repr(settings)), queries or {}
        self._finished: dict[UnitKey, _Finished] = {}
        self._names: dict[UnitKey, str] = {}
        self._answer = lru_cache(_REMEMBERED_ANSWERS)(self._ask)
        self._valid: dict[str, Entry] = {}  # by name
        self._invalid: set[str] = set()
        self._records: dict[Entry, Record] = {}  # of the entries that this run has used
        self._entries: dict[Record, Entry] = {}

    def run(self, kind: str, key: Hashable, analyse: Callable[[], T]) -> T:
        """Return a unit's result. `analyse` gives plain data, with any fault as a part of it."""
        finished = self._finished.get((kind, key))
        if finished is None:
            finished = self._finished[kind, key] = self._obtain((kind, key), analyse)
        self._recorder.current.parts.add(finished.record)
        return cast(T, finished.result)

    def is_current(self, kind: str, key: Hashable) -> bool:
        """Return whether `run` would give a unit's result without analysing anything."""
        if (kind, key) in self._finished:
            return True
        return self._stored((kind, key)) is not None

    def depend_on(self, settings: object) -> None:
        """Add to what the results depend on besides the tree. No unit may have used it yet."""
        self._settings = digest(repr((self._settings, settings)))
        self._names.clear()

    def finished(self) -> dict[UnitKey, Any]:
        """Return the results of the units that have been used so far."""
        return {unit: finished.result for unit, finished in self._finished.items()}

    def export(self, units: Iterable[UnitKey]) -> list[str]:
        """Return the lines of finished units for `adopt`, each after the units that it used."""
        entries: dict[Entry, None] = {}

        def add(entry: Entry) -> None:
            if entry not in entries:
                for name in entry.inputs.units:
                    add(self._valid[name])
                entries[entry] = None

        for unit in units if self._tree.is_steady else ():
            add(self._entry(self._finished[unit].record))
        return [entry.line for entry in entries]

    def adopt(self, lines: Iterable[str]) -> None:
        """Take over the units that another process has analysed, if it saw the same files."""
        for entry in map(Entry, lines):
            if entry.name not in self._valid and self._has_same_inputs(entry):
                self._valid[entry.name] = entry
                if self.store:
                    self.store.add(entry)

    def _obtain(self, unit: UnitKey, analyse: Callable[[], object]) -> _Finished:
        if entry := self._stored(unit):
            secrets = self._secrets(entry.inputs.files_with_secrets)
            return _Finished(entry.result(secrets), self._use(entry))
        with self._recorder.record() as record:
            result = analyse()
        record.unit = unit
        Units.analysed += 1
        self._finished[unit] = _Finished(result, record)
        if self.store:
            entry = self._entry(record)
            if self._tree.is_steady:
                self.store.add(entry)
        return self._finished[unit]

    def _stored(self, unit: UnitKey) -> Entry | None:
        return self._valid_entry(self._name(unit)) if self.store or self._valid else None

    def _name(self, unit: UnitKey) -> str:
        if unit not in self._names:
            self._names[unit] = digest(f"{self._settings} {_encode_key(unit)}")
        return self._names[unit]

    def _entry(self, record: Record) -> Entry:
        """Return a unit's entry, and make it first if the unit was analysed in this run."""
        if record not in self._entries:
            unit, reads = cast(UnitKey, record.unit), record.reads()
            files = self._tree.files_with_secrets(reads.questions)
            inputs = Inputs(
                answers={question: self._answer(question) for question in reads.questions},
                units={used.name: used.digest for used in map(self._entry, reads.units)},
                faults=list(reads.faults),
                files_with_secrets=files,
            )
            result = self._finished[unit].result
            entry = Entry.of(self._name(unit), inputs, result, self._secrets(files))
            self._entries[record], self._records[entry] = entry, record
            self._valid[entry.name] = entry
            # The entry holds the questions now, so the record keeps only what `_use` gives one.
            record.questions, record.faults = (), tuple(reads.faults)
            record.parts = tuple(reads.units)
        return self._entries[record]

    def _valid_entry(self, name: str) -> Entry | None:
        if self.store and name not in self._valid and name not in self._invalid:
            self._invalid.add(name)
            if entry := next(filter(self._has_same_inputs, self.store.entries(name)), None):
                self._valid[name] = entry
        return self._valid.get(name)

    def _has_same_inputs(self, entry: Entry) -> bool:
        answers, units = entry.inputs[:2]
        return all(self._answer(question) == old for question, old in answers.items()) and all(
            (used := self._valid_entry(name)) and used.digest == old for name, old in units.items()
        )

    def _ask(self, question: str) -> str:
        word, _, subject = question.partition(" ")
        if query := self._queries.get(word):
            return digest(serialisation.dumps(self._recorder.aside(partial(query, subject))))
        return self._tree.answer(word, subject)

    def _use(self, entry: Entry) -> Record:
        """Return the record of a valid entry, and leave the traces that its analysis would."""
        if entry not in self._records:
            record = self._records[entry] = Record()
            self._entries[record], inputs = entry, entry.inputs
            record.unit, record.faults = entry.name, tuple(inputs.faults)
            record.parts = tuple(self._use(self._valid[name]) for name in inputs.units)
            self._tree.note_as_asked(inputs.answers)
            self._secrets(inputs.files_with_secrets)  # Reading them lets the report mask them.
            if self.store:
                self.store.add(entry)
        return self._records[entry]

    def _secrets(self, paths: Iterable[str]) -> list[str]:
        read = partial(self._tree.read, limit=limits.TABLE_BYTES, named=True)
        sources = (self._recorder.aside(partial(read, path)) for path in paths)
        return sorted({secret for source in sources for secret in source.secrets})
