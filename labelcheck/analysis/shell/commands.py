"""The commands that the interpreter hands to its host, and their outcomes."""

import posixpath
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from labelcheck.analysis.facts import NO_TESTS, Tests
from labelcheck.analysis.scripts import Call, Script
from labelcheck.source import Span


class Command(NamedTuple):
    """A command after expansion. Its words may contain the markers of `unknowns`."""

    words: tuple[str, ...]
    extents: tuple[tuple[int, int], ...]  # of each word, in the script
    script: Script
    env: Mapping[str, str]  # set for this command alone; `Shell.value` knows the rest
    cwd: str
    stdin: str | None = None
    redirections: tuple[tuple[str, str], ...] = ()  # such as (">>", "out.txt")
    certain: bool = True  # False if an undecided branch leads here
    calls: tuple[Call, ...] = ()  # outermost first
    varying: frozenset[str] = frozenset()  # the words that only some of its readings have
    branched: frozenset[str] = frozenset()  # the varying words that are not just a default

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def args(self) -> tuple[str, ...]:
        return self.words[1:]

    @property
    def span(self) -> Span:
        return self.script.locate(self.extents[0][0], self.extents[-1][1])

    def span_of(self, index: int) -> Span:
        return self.script.locate(*self.extents[index])

    def after(self, count: int) -> "Command":
        """Return the command without its first `count` words."""
        return self._replace(words=self.words[count:], extents=self.extents[count:])

    def script_at(self, index: int) -> "Command":
        """Return the command from its script's word on. The span still includes the interpreter."""
        first = (self.extents[0][0], self.extents[index][1])
        return self._replace(words=self.words[index:], extents=(first, *self.extents[index + 1 :]))

    def applied_to(self, items: Sequence[str], placeholder: str = "") -> list["Command"]:
        """Return the command with `items` appended, or once for each in place of `placeholder`."""
        readings = [(*self.words, *items)]
        if placeholder:
            readings = [tuple(w.replace(placeholder, item) for w in self.words) for item in items]
        extents = self.extents + self.extents[-1:] * max(map(len, readings), default=0)
        return [
            self._replace(words=words, extents=extents[: len(words)], stdin=None)
            for words in readings
            if words
        ]

    def call(self, callee: str) -> Call:
        return Call(self.script, self.extents[0][0], self.extents[-1][1], callee)

    def path(self, word: str) -> str:
        """Resolve a word to an absolute path."""
        return "/" + posixpath.normpath(posixpath.join(self.cwd, word)).lstrip("/")


class Status(Enum):
    TRUE = "true"
    FALSE = "false"
    UNKNOWN = "unknown"
    # An ordinary program: `&&` goes on after it, but `if` and `||` cannot tell.
    LIKELY = "likely"

    @classmethod
    def of(cls, truth: bool | None) -> "Status":
        return cls.UNKNOWN if truth is None else cls.TRUE if truth else cls.FALSE


class Outcome(NamedTuple):
    status: Status = Status.LIKELY
    output: str | None = None  # None: unknown
    tests: Tests = NO_TESTS  # the tests that hold if it succeeds
