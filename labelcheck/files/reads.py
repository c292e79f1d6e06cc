"""Records which parts of a tree a computation depends on, even where it reuses earlier work."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from labelcheck.errors import InputError
from labelcheck.findings import Note

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Reads(NamedTuple):
    """All that a result depends on. While these are unchanged, so is the result."""

    paths: tuple[str, ...]  # whose text or existence was asked for
    prefixes: tuple[str, ...]  # under which the files were listed; "" is the whole tree
    faults: tuple[Note, ...] = ()  # why each of the paths that exists could not be read


_NO_READS = Reads((), ())


class Record:
    """What one finished computation asked of the tree. A run keeps several for each image."""

    __slots__ = ("own", "parts")

    def __init__(self, own: Reads = _NO_READS, parts: tuple["Record", ...] = ()) -> None:
        self.own = own
        self.parts = parts  # of the computations whose results it used

    def reads(self) -> Reads:
        """Return what this computation and all its parts asked for."""
        records, seen = [self], {self}
        for record in records:
            records += set(record.parts) - seen
            seen.update(record.parts)
        paths = {path for record in records for path in record.own.paths}
        prefixes = {prefix for record in records for prefix in record.own.prefixes}
        faults = {fault for record in records for fault in record.own.faults}
        return Reads(tuple(sorted(paths)), tuple(sorted(prefixes)), tuple(sorted(faults, key=str)))


class OpenRecord:
    """What a running computation has asked of the tree so far."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.prefixes: set[str] = set()
        self.faults: set[Note] = set()
        self.parts: set[Record] = set()

    def write_to(self, record: Record) -> Record:
        """Store it in tuples, which take a fraction of the memory that sets do."""
        if self.paths or self.prefixes or self.faults:
            record.own = Reads(tuple(self.paths), tuple(self.prefixes), tuple(self.faults))
        record.parts = tuple(self.parts)
        return record


class Recorder:
    """Holds the record of the computation that is now reading a tree."""

    def __init__(self) -> None:
        self.current = OpenRecord()

    def reads(self) -> Reads:
        """Return what the current computation has asked for so far."""
        return self.current.write_to(Record()).reads()

    @contextmanager
    def record(self) -> Iterator[Record]:
        """Record a part of the current computation. The record is filled when the part ends."""
        outer, self.current, record = self.current, OpenRecord(), Record()
        outer.parts.add(record)
        try:
            yield record
        finally:
            self.current.write_to(record)
            self.current = outer


class Memo(Generic[K, T]):
    """A cache for work that several units share. Each user inherits what the work read.

    An InputError is remembered like a result, and raised again.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._entries: dict[K, tuple[T | InputError, Record]] = {}

    def get(self, key: K, compute: Callable[[], T]) -> T:
        """Return the result for `key`, computing it the first time."""
        if key not in self._entries:
            with self._recorder.record() as record:
                try:
                    self._entries[key] = compute(), record
                except InputError as error:
                    self._entries[key] = error, record
        result, record = self._entries[key]
        self._recorder.current.parts.add(record)
        if isinstance(result, InputError):
            raise result.with_traceback(None)
        return result
