"""The control flow that the shell and Python interpreters share: branches, jumps and loops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, count, islice
from operator import is_not
from typing import Any, Generic, Self, TypeVar

from labelcheck.analysis.facts import NO_TESTS, Context, Guard, Jump, Tests, negated, taints_of
from labelcheck.analysis.scripts import Call
from labelcheck.limits import Budget
from labelcheck.source import Source
from labelcheck.unknowns import taints


class Host:
    """The surroundings of an interpreter, which supply its files and observe what it does."""

    def read(self, path: str) -> Source | None:
        """Return the file at an absolute path, if it is one that should be followed."""
        return None

    def jumped(self, jump: Jump) -> None:
        """Observe a way out of a loop."""


class Path(ABC):
    """The state of one path through a program. Each language adds its variables."""

    guards: tuple[Guard, ...] = ()
    jump: str | None = None  # such as `break` or `exit`, once one has run
    fails: bool = False  # whether that jump is a failure

    @abstractmethod
    def copy(self) -> Self:
        """Return a copy that has not jumped."""


class Join:
    """The guards, tests and taint that hold where several paths meet."""

    def __init__(self, paths: Sequence[Path]) -> None:
        shared = paths[0].guards
        for path in paths:
            if path.guards[: len(shared)] != shared:
                shared = tuple([guard for guard in shared if guard in path.guards])
        self.guards = shared
        self.tests: Tests = NO_TESTS  # what decides between success and failure
        # A value that differs between the paths depends on the conditions that separated them.
        self.taint = ""
        for path in paths:
            for guard in path.guards:
                if guard in shared:
                    continue
                if path.jump in ("return", "exit"):
                    self.tests |= negated(guard.tests) if path.fails else guard.tests
                if not path.fails and (marks := taints_of(guard.tests)):
                    self.taint = taints(self.taint + marks)


K = TypeVar("K")


def differing_keys(ours: Mapping[K, object], theirs: Mapping[K, object]) -> list[K]:
    """Return the keys under which two states do not hold the very same value.

    Both are copies of one state, so most keys are in the same places and need no look-up.
    """
    aligned = next(compress(count(), map(is_not, ours, theirs)), min(len(ours), len(theirs)))
    found = [*compress(islice(ours, aligned), map(is_not, ours.values(), theirs.values()))]
    found += [key for key in islice(theirs, aligned, None) if ours.get(key) is not theirs[key]]
    return found + [key for key in islice(ours, aligned, None) if key not in theirs]


P = TypeVar("P", bound=Path)
T = TypeVar("T")


class Execution(ABC, Generic[P]):
    """A program that is being followed along all its paths. `state` is the current path."""

    host: Host

    def __init__(
        self, state: P, merge: Callable[[Sequence[P]], P], budget: Budget, context: Context
    ) -> None:
        self.state = state
        self._merge = merge  # returns the state that holds after any one of several
        self.budget = budget
        self.calls: tuple[Call, ...] = ()
        self.loops = context.loops
        self.in_condition = context.is_tested  # whether a failure here is handled
        self.jumped: list[P] = []  # the paths whose jumps have not landed yet
        self.landings: dict[str, int] = {}  # for each kind of jump, how many loops it stays in

    @property
    def context(self) -> Context:
        return Context(self.loops, self.state.guards, self.in_condition)

    def _land(self, paths: list[P], kinds: tuple[str, ...]) -> None:
        """Merge the paths that meet at the target of these kinds of jump."""
        self.state = self._merge(paths).copy()

    def jump(self, kind: str, fails: bool = False, levels: int = 1, gives_up: bool = False) -> None:
        """End the current path with a jump such as `break`, `return` or `exit`."""
        waiting = self.state.copy()
        waiting.jump = self.state.jump = kind
        waiting.fails = self.state.fails = fails
        self.jumped.append(waiting)
        if left := self.loops[max(0, self.landings.get(kind, 0) - levels + 1) :]:
            self.host.jumped(Jump((), self.context, left, fails or gives_up))

    def _arrivals(self, since: int, *kinds: str) -> list[P]:
        """Remove and return the paths that have made one of these jumps, from index `since` on."""
        recent = self.jumped[since:]
        self.jumped[since:] = [each for each in recent if each.jump not in kinds]
        return [each for each in recent if each.jump in kinds]

    def _landing(self, *kinds: str) -> "_Landing":
        """Make the end of the block the target of these kinds of jump."""
        return _Landing(self, kinds)

    def _setting(self, **attributes: Any) -> "_Setting":
        """Set attributes for the duration of the block."""
        return _Setting(self, attributes)

    def _fork(self, branches: Sequence[Callable[[], T]], tests: Sequence[Tests]) -> list[T]:
        """Follow alternatives and merge their states. `tests`, if given, hold in each of them."""
        start, ends, results = self.state, [], []
        guards, passing = start.guards, []
        for at, branch in enumerate(branches):
            self.state = start.copy()
            if tests:
                self.state.guards = (*guards, Guard(tests[at], self.loops))
            results.append(branch())
            end = self.state
            ends.append(end)
            if not (end.jump and end.fails):
                passing.append(end)
        if tests and len(passing) == 1:  # a check whose other sides all fail chooses nothing
            own, depth = passing[0].guards, len(guards)
            passing[0].guards = own[:depth] + own[depth + 1 :]
        self._continue_with(ends)
        return results

    def _continue_with(self, ends: Sequence[P]) -> None:
        """Continue with the paths that have not jumped, or else with one that has."""
        alive = [end for end in ends if not end.jump]
        self.state = self._merge(alive) if alive else min(ends, key=lambda end: end.fails)


# These two are classes because a generator under `contextmanager` takes three times as long.
# Neither does anything after an exception, which ends the whole execution.


class _Landing:
    __slots__ = ("execution", "kinds", "outer", "since")

    def __init__(self, execution: Execution[Any], kinds: tuple[str, ...]) -> None:
        self.execution, self.kinds = execution, kinds

    def __enter__(self) -> None:
        execution = self.execution
        self.since, self.outer = len(execution.jumped), execution.landings
        execution.landings = landings = self.outer.copy()
        depth = len(execution.loops)
        for kind in self.kinds:
            landings[kind] = depth

    def __exit__(self, error: object, value: object, traceback: object) -> None:
        if error:
            return
        execution, since, kinds = self.execution, self.since, self.kinds
        execution.landings = self.outer
        if len(execution.jumped) > since and (arrived := execution._arrivals(since, *kinds)):
            execution._land(arrived if execution.state.jump else [execution.state, *arrived], kinds)


class _Setting:
    __slots__ = ("owner", "values")

    def __init__(self, owner: object, values: dict[str, Any]) -> None:
        self.owner, self.values = owner, values

    def __enter__(self) -> None:
        owner, values = self.owner, self.values
        for name, value in values.items():
            values[name] = getattr(owner, name)
            setattr(owner, name, value)

    def __exit__(self, error: object, value: object, traceback: object) -> None:
        if not error:
            for name, before in self.values.items():
                setattr(self.owner, name, before)
