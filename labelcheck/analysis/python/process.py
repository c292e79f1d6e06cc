"""A Python process and its host: what each may ask of the other, and how the state branches."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from labelcheck.analysis.facts import NO_TESTS, Answer, Context, Guard, Jump, Loop, Run, Tests
from labelcheck.analysis.paths import Join, Path, drop_guard_of_check
from labelcheck.analysis.python.modules import line_extent
from labelcheck.analysis.python.values import NONE, Scope, Value, join, string
from labelcheck.analysis.scripts import Call
from labelcheck.errors import InputError
from labelcheck.limits import Budget
from labelcheck.source import Source
from labelcheck.unknowns import unknown

OUTPUT = (None, "<output>")  # kept as a variable, so that branches join it too


class PythonHost:
    """The world around a Python process. Subclasses override what they know or want to hear of."""

    def read(self, path: str) -> Source | None:
        """The module at an absolute path, if it is to be followed."""
        return None

    def variable(self, name: str) -> str | None:
        """A variable of the environment, if it is known to be set."""
        return None

    def imported(self, dotted: str, python: "Python") -> None:
        """Sees each import of a module that `read` does not give."""

    def called(self, run: Run, python: "Python") -> Answer | None:
        """Sees each call of a library. A method's first argument is its object."""
        return None

    def started(self, words: Sequence[str], env: Mapping[str, str], python: "Python") -> Answer:
        """Sees each program that is started, with the variables that are set for it."""
        return Answer(unknown("output"))

    def assigned(self, name: str, value: str, python: "Python") -> None:
        """Sees each variable that is set in the environment, or in a copy of it."""

    def wrote(self, path: str, text: str, python: "Python") -> None:
        """Sees text that is written to a file."""

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        """Whether nothing that it looks for can happen in a function, or in those that it calls."""
        return False

    def noted(self) -> int | None:
        """How much it has noted so far. None if every call matters to it."""
        return None

    def jumped(self, jump: Jump) -> None:
        """Sees each way out of a loop."""

    def lost(self, error: InputError, python: "Python") -> None:
        """Sees an imported module that cannot be followed; the rest still is."""


class Arguments(NamedTuple):
    positional: Sequence[Value] = ()
    keywords: Mapping[str, Value] = {}

    @property
    def first(self) -> Value:
        return self.positional[0] if self.positional else NONE

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]


class PythonState(Path):
    def __init__(
        self, variables: dict[tuple[Scope | None, str], Value], guards: tuple[Guard, ...]
    ) -> None:
        self.variables = variables
        self.guards = guards

    def copy(self) -> "PythonState":
        """The same path, going on."""
        return PythonState(dict(self.variables), self.guards)


def merge(states: Sequence[PythonState]) -> PythonState:
    """What holds after any one of `states`."""
    if len(states) == 1:
        return states[0].copy()
    meeting, variables, differing = Join(states), dict(states[0].variables), set()
    for other in states[1:]:
        changed = [key for key, value in other.variables.items() if variables.get(key) is not value]
        for key in (*changed, *(variables.keys() - other.variables.keys())):
            ours, theirs = variables.get(key), other.variables.get(key)
            earlier = key[0].kept.get(key[1]) if key[0] else None
            known = [each for each in (ours or earlier, theirs or earlier) if each]
            variables[key] = join(known[0], known[-1])
            differing.add(key)
    for key in differing:
        variables[key] = variables[key].with_taint(meeting.taint)
    return PythonState(variables, meeting.guards)


class Python(ABC):
    """One Python process. Paths are absolute, in the host's terms."""

    def __init__(self, host: PythonHost, budget: Budget, context: Context) -> None:
        self.host = host
        self.budget = budget
        self.state = PythonState({OUTPUT: string("")}, context.guards)
        self.scope: Scope
        self.line = 1
        self.calls: tuple[Call, ...] = ()
        self.loops: tuple[Loop, ...] = context.loops
        self.is_tested = context.is_tested
        self.retries = False  # inside a `try` in a loop, where an exception is no failure
        self.status: Tests = NO_TESTS  # what the success of the process shows
        # Calls that a library will make, each with the subcommand that it serves, if any.
        self.deferred: list[tuple[Value, Arguments, str]] = []
        self._jumped: list[PythonState] = []
        self._landings = dict.fromkeys(("exit", "raise"), len(self.loops))

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def block(self, statements: Sequence[ast.stmt]) -> None: ...

    @property
    def context(self) -> Context:
        return Context(self.loops, self.state.guards, self.is_tested)

    def here(self, callee: str = "") -> Call:
        """The line that is being followed."""
        return Call(self.scope.script, *line_extent(self.scope.source, self.line), callee)

    def get(self, scope: Scope | None, name: str) -> Value | None:
        return self.state.variables.get((scope, name)) or (scope.kept.get(name) if scope else None)

    def set(self, scope: Scope | None, name: str, value: Value) -> None:
        self.state.variables[scope, name] = value

    def jump(self, kind: str, fails: bool = False, gives_up: bool = False) -> None:
        """Leave by `break`, `continue`, `return`, `raise` or `exit`."""
        waiting = self.state.copy()
        waiting.jump = self.state.jump = kind
        waiting.fails = self.state.fails = fails
        self._jumped.append(waiting)
        if left := self.loops[self._landings.get(kind, 0) :]:
            self.host.jumped(Jump((), self.context, left, fails or gives_up))

    def branches(self, branches: Sequence[tuple[Tests, Callable[[], object]]]) -> None:
        """Follow alternatives, exactly one of which happens, each with what holds in it."""
        start, ends = self.state, []
        if start.jump:
            return
        for tests, branch in branches:
            self.budget.spend(1 + len(start.variables) // 50)
            self.state = start.copy()
            self.state.guards += (Guard(tests, self.loops),)
            branch()
            ends.append(self.state)
        drop_guard_of_check(ends, len(start.guards))
        self._go_on(ends)

    def _go_on(self, ends: Sequence[PythonState]) -> None:
        alive = [end for end in ends if not end.jump]
        self.state = merge(alive) if alive else min(ends, key=lambda end: end.fails)

    def _arrivals(self, since: int, *kinds: str) -> list[PythonState]:
        recent = self._jumped[since:]
        self._jumped[since:] = [each for each in recent if each.jump not in kinds]
        return [each for each in recent if each.jump in kinds]

    @contextmanager
    def _setting(self, **attributes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    @contextmanager
    def _landing(self, *kinds: str) -> Iterator[None]:
        """Where jumps of these kinds arrive."""
        since = len(self._jumped)
        with self._setting(_landings=self._landings | dict.fromkeys(kinds, len(self.loops))):
            yield
        if arrived := self._arrivals(since, *kinds):
            arrived += [] if self.state.jump else [self.state]
            if "exit" in kinds:
                self.status |= Join(arrived).tests
            self.state = merge(arrived)

    @contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        """Follow a body. Its names then leave the state, which each branch has to copy."""
        with self._setting(scope=scope, line=self.line):
            yield
        for key in [key for key in self.state.variables if key[0] is scope]:
            scope.kept[key[1]] = self.state.variables.pop(key)
