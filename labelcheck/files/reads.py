"""Records which parts of a tree a computation depends on, even where it reuses earlier work.

Each dependency is a question, such as "kind src/a.py": a word for its type, and a subject. A
result stays valid while every question has the same answer. `Tree.answer` gives the answers.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from sys import intern
from typing import Generic, NamedTuple, Protocol, TypeVar

from labelcheck.errors import InputError
from labelcheck.findings import Note

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def hasher(data: bytes = b"") -> blake2b:
    return blake2b(data, digest_size=12)


def digest(data: bytes | str) -> str:
    data = data if isinstance(data, bytes) else data.encode(errors="surrogatepass")
    return hasher(data).hexdigest()


class RunUnit(Protocol):
    """`Units.run`, as the layers below the engine are given it."""

    def __call__(self, kind: str, key: Hashable, analyse: Callable[[], T], /) -> T: ...


class Reads(NamedTuple):
    """All that a result depends on."""

    questions: set[str]
    faults: set[Note]  # why each file that was asked for, and exists, could not be read
    units: list["Record"]  # of the units whose results it used


class Record:
    """What one finished computation asked of the tree. A run keeps several for each image."""

    __slots__ = ("faults", "parts", "questions", "unit")

    def __init__(self) -> None:
        self.questions: tuple[str, ...] = ()
        self.faults: tuple[Note, ...] = ()
        self.parts: tuple[Record, ...] = ()  # of the computations whose results it used
        self.unit: Hashable = None  # the kind and the key, if the computation is a unit

    def reads(self, enters_units: bool = False) -> Reads:
        """Return what this computation and its parts asked for. Other units are only listed."""
        found, records, seen = Reads(set(), set(), []), [self], {self}
        for record in records:
            found.questions.update(record.questions)
            found.faults.update(record.faults)
            for part in set(record.parts) - seen:
                seen.add(part)
                (found.units if part.unit and not enters_units else records).append(part)
        return found


class OpenRecord:
    """What a running computation has asked of the tree so far."""

    def __init__(self) -> None:
        self.questions: set[str] = set()
        self.faults: set[Note] = set()
        self.parts: set[Record] = set()

    def write_to(self, record: Record) -> Record:
        """Store it in tuples, which take a fraction of the memory that sets do."""
        record.questions = tuple(map(intern, self.questions))
        record.faults, record.parts = tuple(self.faults), tuple(self.parts)
        return record


class Recorder:
    """Holds the record of the computation that is now reading a tree."""

    def __init__(self) -> None:
        self.current = self._outermost = OpenRecord()

    def faults(self) -> set[Note]:
        """Return why each file that has been asked for so far could not be read."""
        return self._outermost.write_to(Record()).reads(enters_units=True).faults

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

    def aside(self, compute: Callable[[], T], question: str | None = None) -> T:
        """Return a result without passing on what it read to the current computation.

        That computation depends only on the answer to `question`, which `Project` must know how to
        answer. So a new file that does not change a list of scripts invalidates none of its users.
        """
        if question:
            self.current.questions.add(question)
        outer, self.current = self.current, self._outermost
        try:
            return compute()
        finally:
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

    def forget(self, key: K) -> None:
        self._entries.pop(key, None)
