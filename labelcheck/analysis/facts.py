"""What a script is seen to do, in terms that shell and Python share.

The data in a fact are strings with holes (`unknowns`), which carry their origins and taints. The
interpreters supply the control flow: loops, guards and jumps. A host describes each program or
library call as a `Run`, and decides which of those are queries, locks, sleeps and kills.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from labelcheck.findings import Note
from labelcheck.unknowns import computed, is_known

# From the outermost caller's line, through scripts and functions, down to the command.
Chain: TypeAlias = tuple[Note, ...]
Sense = Literal["high", "low", "present", "absent", "matches"]
_OPPOSITE: dict[Sense, Sense] = {
    "high": "low",
    "low": "high",
    "present": "absent",
    "absent": "present",
    "matches": "matches",
}


class Test(NamedTuple):
    """Unknown data that a condition examines, and the property that makes the condition true."""

    data: str
    sense: Sense = "present"
    against: str = ""  # the text or pattern that it matches, or does not


Tests: TypeAlias = frozenset[Test]
NO_TESTS: Tests = frozenset()


@lru_cache(maxsize=4096)
def negated(tests: Tests) -> Tests:
    return frozenset([Test(data, _OPPOSITE[sense], against) for data, sense, against in tests])


@lru_cache(maxsize=4096)
def taints_of(tests: Tests) -> str:
    """Return the taints of a value that these tests select; empty if their data have none."""
    return computed("".join([test.data for test in tests]))


def presence(data: str) -> Tests:
    """Return the test that `data` is not empty; no test if `data` is known."""
    return NO_TESTS if is_known(data) else frozenset({Test(data)})


@lru_cache(maxsize=4096)
def comparison(left: str, operator: str, right: str) -> Tests:
    """Return a comparison's tests. Any operator but `<`, `<=`, `>`, `>=` or `!=` is a match."""
    if operator == "!=":
        return negated(comparison(left, "==", right))
    if operator in ("<", "<="):
        return comparison(right, ">", left)
    if operator in (">", ">="):
        tests = [Test(left, "high"), Test(right, "low")]
    else:
        senses: dict[str, Sense] = {"0": "low", "": "absent"}
        pairs = ((left, right), (right, left))
        tests = [Test(data, senses.get(other, "matches"), other) for data, other in pairs]
    return frozenset(test for test in tests if not is_known(test.data))


@dataclass(eq=False)
class Loop:
    """One execution of a loop, or of a function that calls itself."""

    items: str | None = None  # what a `for` iterates over


@dataclass(eq=False)
class Guard:
    """One side of a branch whose condition could not be decided."""

    tests: Tests  # as they hold on this side
    loops: tuple[Loop, ...]  # those around the branch


class Context(NamedTuple):
    """The loops and guards that lead to a statement, outermost first."""

    loops: tuple[Loop, ...] = ()
    guards: tuple[Guard, ...] = ()
    is_tested: bool = False  # its failure is handled, by a condition or by `try`


class Run(NamedTuple):
    """A call of a program, or of a library function by its dotted name."""

    program: str
    arguments: tuple[str, ...]  # a keyword argument is spelt `name=value`
    context: Context
    stdin: str = ""


class Answer(NamedTuple):
    """The result of a `Run`."""

    output: str | None  # None leaves it to the interpreter
    tests: Tests = NO_TESTS  # the tests that hold if it succeeds


@dataclass(eq=False)
class Fact:
    place: Chain
    context: Context


@dataclass(eq=False)
class Query(Fact):
    """A request for information, whose answer is tainted."""

    program: str


class Sleep(Fact):
    """A pause."""


class WatchedRun(Fact):
    """A run of a program that the host watches for."""


@dataclass(eq=False)
class Kill(Fact):
    target: str
    is_by_name: bool = False


@dataclass(eq=False)
class Lock(Fact):
    """An operation on a file that may serve as a lock."""

    action: str  # hold, create, probe, write or release
    path: str


@dataclass(eq=False)
class Jump(Fact):
    """A way out of a loop: `break`, `return`, an exit, or the loop's own condition."""

    leaves: tuple[Loop, ...]
    fails: bool = False


@dataclass(eq=False)
class WatchedValue(Fact):
    """A value given to a variable or a flag that the host watches, such as a device list."""

    name: str
    value: str
