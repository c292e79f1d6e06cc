"""The state of a Python process, and its interface to the host."""

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from labelcheck.analysis.facts import NO_TESTS, Answer, Context, Guard, Run, Tests, negated
from labelcheck.analysis.flow import Execution, Host, Join, Path, differing_keys
from labelcheck.analysis.python.modules import line_extent
from labelcheck.analysis.python.values import NONE, Scope, Value, join, string
from labelcheck.analysis.scripts import Call
from labelcheck.errors import InputError
from labelcheck.limits import Budget
from labelcheck.source import Source
from labelcheck.unknowns import unknown

OUTPUT = (None, "<output>")  # kept as a variable, so that branches join it too


class PythonHost(Host):
    """The surroundings of a Python process. Subclasses override the hooks that they need."""

    def variable(self, name: str) -> str | None:
        """Return an environment variable, if it is known to be set."""
        return None

    def imported(self, dotted: str, python: "Python") -> None:
        """Observe the import of a module that `read` does not provide."""

    def called(self, run: Run, python: "Python") -> Answer | None:
        """Observe, and optionally answer, a library call. A method's object comes first."""
        return None

    def started(self, words: Sequence[str], env: Mapping[str, str], python: "Python") -> Answer:
        """Answer for a program that is started, given the variables that are set for it."""
        return Answer(unknown("output"))

    def assigned(self, name: str, value: str, python: "Python") -> None:
        """Observe a variable being set in the environment, or in a copy of it."""

    def wrote(self, path: str, text: str, python: "Python") -> None:
        """Observe text being written to a file."""

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        """Return whether a function, with all that it calls, is irrelevant to this host."""
        return False

    def lost(self, error: InputError, python: "Python") -> None:
        """Observe an imported module that cannot be followed. The rest is still followed."""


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
        return PythonState(self.variables.copy(), self.guards)


def merge(states: Sequence[PythonState]) -> PythonState:
    """Return the state that holds after any one of `states`."""
    if len(states) == 1:
        return states[0].copy()
    meeting, variables, differing = Join(states), states[0].variables.copy(), set()
    for other in states[1:]:
        for key in differing_keys(variables, other.variables):
            ours, theirs = variables.get(key), other.variables.get(key)
            earlier = key[0].kept.get(key[1]) if key[0] else None
            known = [each for each in (ours or earlier, theirs or earlier) if each]
            variables[key] = join(known[0], known[-1])
            differing.add(key)
    for key in differing:
        variables[key] = variables[key].with_taint(meeting.taint)
    return PythonState(variables, meeting.guards)


class Python(Execution[PythonState]):
    """One Python process. Paths are absolute, in the host's terms."""

    host: PythonHost

    def __init__(self, host: PythonHost, budget: Budget, context: Context) -> None:
        super().__init__(PythonState({OUTPUT: string("")}, context.guards), merge, budget, context)
        self.host = host
        self.scope: Scope
        self.line = 1
        self.retries = False  # inside a `try` in a loop, where an exception is no failure
        self.status: Tests = NO_TESTS  # what the success of the process shows
        # Calls that a library will make, each with the subcommand that it serves, if any.
        self.deferred: list[tuple[Value, Arguments, str]] = []
        self.landings = dict.fromkeys(("exit", "raise"), len(self.loops))

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    def here(self, callee: str = "") -> Call:
        """Return the position of the line that is being followed."""
        return Call(self.scope.script, *line_extent(self.scope.source, self.line), callee)

    def get(self, scope: Scope | None, name: str) -> Value | None:
        return self.state.variables.get((scope, name)) or (scope.kept.get(name) if scope else None)

    def set(self, scope: Scope | None, name: str, value: Value) -> None:
        self.state.variables[scope, name] = value

    def either(
        self, tests: Tests, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        """Follow both sides of an undecided branch. `tests` hold on the first side."""
        if not self.state.jump:
            self.budget.spend(2 + len(self.state.variables) // 25)
            self._fork([then, otherwise], [tests, negated(tests)])

    def _land(self, paths: list[PythonState], kinds: tuple[str, ...]) -> None:
        if "exit" in kinds:
            self.status |= Join(paths).tests
        super()._land(paths, kinds)

    @contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        """Follow a body in `scope`, then move its names out of the state, which branches copy."""
        with self._setting(scope=scope, line=self.line):
            yield
        for key in [key for key in self.state.variables if key[0] is scope]:
            scope.kept[key[1]] = self.state.variables.pop(key)
