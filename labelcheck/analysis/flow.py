"""The control flow that the shell and Python interpreters share: branches, jumps and loops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from labelcheck.analysis.facts import NO_TESTS, Context, Guard, Jump, Tests, negated
from labelcheck.analysis.scripts import Call
from labelcheck.limits import Budget
from labelcheck.source import Source
from labelcheck.unknowns import computed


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
        self.guards = paths[0].guards
        for path in paths[1:]:
            self.guards = tuple(guard for guard in self.guards if guard in path.guards)
        self.tests: Tests = NO_TESTS  # what decides between success and failure
        chosen_by = []
        for path in paths:
            own = frozenset(t for g in path.guards if g not in self.guards for t in g.tests)
            if path.jump in ("return", "exit"):
                self.tests |= negated(own) if path.fails else own
            if not path.fails:
                chosen_by += [test.data for test in own]
        # A value that differs between the paths depends on the conditions that separated them.
        self.taint = computed("".join(chosen_by))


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
        self._jumped: list[P] = []  # the paths whose jumps have not landed yet
        self._landings: dict[str, int] = {}  # for each kind of jump, how many loops it stays in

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
        self._jumped.append(waiting)
        if left := self.loops[max(0, self._landings.get(kind, 0) - levels + 1) :]:
            self.host.jumped(Jump((), self.context, left, fails or gives_up))

    def _arrivals(self, since: int, *kinds: str) -> list[P]:
        """Remove and return the paths that have made one of these jumps, from index `since` on."""
        recent = self._jumped[since:]
        self._jumped[since:] = [each for each in recent if each.jump not in kinds]
        return [each for each in recent if each.jump in kinds]

    @contextmanager
    def _landing(self, *kinds: str) -> Iterator[None]:
        """Make the end of the block the target of these kinds of jump."""
        since, outer = len(self._jumped), self._landings
        self._landings = outer | dict.fromkeys(kinds, len(self.loops))
        yield
        self._landings = outer
        if len(self._jumped) > since and (arrived := self._arrivals(since, *kinds)):
            self._land(arrived if self.state.jump else [self.state, *arrived], kinds)

    @contextmanager
    def _setting(self, **attributes: Any) -> Iterator[None]:
        """Set attributes for the duration of the block."""
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    def _fork(self, branches: Sequence[Callable[[], T]], tests: Sequence[Tests]) -> list[T]:
        """Follow alternatives and merge their states. `tests`, if given, hold in each of them."""
        start, ends, results = self.state, [], []
        for at, branch in enumerate(branches):
            self.state = start.copy()
            if tests:
                self.state.guards += (Guard(tests[at], self.loops),)
            results.append(branch())
            ends.append(self.state)
        passing = [end for end in ends if not (end.jump and end.fails)]
        if tests and len(passing) == 1:  # a check whose other sides all fail chooses nothing
            guards, depth = passing[0].guards, len(start.guards)
            passing[0].guards = guards[:depth] + guards[depth + 1 :]
        self._continue_with(ends)
        return results

    def _continue_with(self, ends: Sequence[P]) -> None:
        """Continue with the paths that have not jumped, or else with one that has."""
        alive = [end for end in ends if not end.jump]
        self.state = self._merge(alive) if alive else min(ends, key=lambda end: end.fails)
