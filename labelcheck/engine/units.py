"""Runs the analysis of one build, workflow or workload file, and keeps what it read."""

from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar, cast

from labelcheck.files.reads import Reads, Record
from labelcheck.files.tree import Tree

T = TypeVar("T")


class Unit(NamedTuple, Generic[T]):
    """The result of one analysis, as plain data that can be stored or sent to another process."""

    kind: str  # such as "build" or "workflow"
    key: Hashable  # plain data, which tells it from the others of its kind
    result: T
    reads: Reads


class Units:
    """The units of one tree under one configuration. Each is analysed once, when it is needed."""

    def __init__(self, tree: Tree) -> None:
        self._recorder = tree.recorder
        self._done: dict[tuple[str, Hashable], tuple[object, Record]] = {}

    def run(self, kind: str, key: Hashable, analyse: Callable[[], T]) -> T:
        """Return a unit's result. `analyse` gives plain data, with any fault as a part of it."""
        if (kind, key) not in self._done:
            with self._recorder.record() as record:
                self._done[kind, key] = analyse(), record
        result, record = self._done[kind, key]
        self._recorder.current.parts.add(record)
        return cast(T, result)

    def is_current(self, kind: str, key: Hashable) -> bool:
        """Return whether `run` would give a unit's result without analysing it."""
        return (kind, key) in self._done

    def finished(self) -> list[Unit[object]]:
        """Return the units that have been analysed so far."""
        return [
            Unit(kind, key, result, record.reads())
            for (kind, key), (result, record) in self._done.items()
        ]

    def adopt(self, unit: Unit[object]) -> None:
        """Take over a unit that was analysed elsewhere, from the same files."""
        self._done[unit.kind, unit.key] = unit.result, Record(unit.reads)
