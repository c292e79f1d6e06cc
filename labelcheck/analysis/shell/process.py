"""A shell process and its host: what each may ask of the other, and how the state branches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Answer, Context, Guard, Jump, Loop, Tests
from labelcheck.analysis.paths import drop_guard_of_check
from labelcheck.analysis.scripts import Call, Script
from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.arithmetic import assigned_in, substitute
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.state import (
    ARGUMENTS,
    CWD,
    OUTPUT,
    UNSET,
    Possible,
    ShellState,
    blurred,
    either,
    merge,
)
from labelcheck.analysis.shell.wrappers import Wrapper
from labelcheck.limits import Budget
from labelcheck.source import Source, Span
from labelcheck.unknowns import computed, derived, is_known

EVERY_VARIABLE = "<all>"  # among a shell's `reads`
JUMPS = ("exit", "return", "break", "continue")


class ShellHost:
    """The world around a shell. Subclasses override what they know or want to hear of."""

    # Whether a variable that nothing has set may still come from the environment.
    inherits_environment = True
    # The steps that the interpreter charges for each command that the host is handed.
    command_steps = 0

    def run(self, command: Command, shell: "Shell") -> Outcome | None:
        """Handle a command that is neither a function nor a wrapper.

        Returning None leaves the command to the shell, which follows builtins, nested shells and
        scripts.
        """
        return None

    def wrapped(self, command: Command, wrapper: Wrapper, shell: "Shell") -> Outcome | None:
        """Handle a command that begins with a wrapper, such as `sudo` or `conda run`.

        Returning None leaves the command to the shell, which takes the wrapper off and goes on.
        """
        return None

    def read(self, path: str) -> Source | None:
        """The text file at an absolute path, if it is one of the project's."""
        return None

    def exists(self, path: str) -> bool | None:
        return None

    def glob(self, pattern: str) -> list[str] | None:
        """The absolute paths that match, or None if that cannot be known."""
        return None

    def assigned(self, name: str, value: str, place: Call, shell: "Shell") -> None:
        """Sees each assignment that outlasts its command, and again when it is exported."""

    def unset(self, name: str, shell: "Shell") -> dict[str, str]:
        """Sees a variable being removed. Returns variables to export in its place."""
        return {}

    def follow(self, script: Script, command: Command, shell: "Shell") -> bool:
        """Sees a script file that is to run as a child. False leaves it to the shell."""
        return False

    def probed(self, path: str, shell: "Shell") -> Tests:
        """Sees a test for a file that `exists` does not settle. Returns what its success shows."""
        return NO_TESTS

    def contents(self, path: str) -> str:
        """What `<path` gives a command."""
        return derived("stdin", path)

    def closed(self, path: str, shell: "Shell") -> None:
        """Sees the end of a descriptor that was opened as in `9>path`."""

    def noted(self) -> int | None:
        """How much it has noted so far. None if every command matters to it."""
        return None

    def jumped(self, jump: Jump) -> None:
        """Sees each way out of a loop."""

    def defaulted(self, name: str, value: str, default: str) -> str:
        """What `${name:-default}` gives where the variable has an unknown `value`."""
        return value

    def wrote(self, path: str, text: str, appends: bool, shell: "Shell") -> None:
        """Sees standard output that is redirected to a file."""

    def missing(self, command: Command, path: str) -> None:
        """Sees a script that was called by path, but that `read` did not give."""

    def refused(self, construct: str) -> None:
        """Sees a test that fails under dash, though bash might have found it true."""

    def lost(self, span: Span, cause: str, shell: "Shell") -> None:
        """Sees shell that does not parse, or that calls itself; the rest is still followed."""


class Shell(ABC):
    """One shell process, with those that it starts. Paths are absolute, in the host's terms."""

    def __init__(
        self, host: ShellHost, env: Mapping[str, str], cwd: str, within: Budget | None = None
    ) -> None:
        self.host = host
        self.state = _fresh_state(env, cwd)
        self.script: Script
        self.calls: tuple[Call, ...] = ()
        self.extent = (0, 0)  # of the command or the test that is being followed
        self.is_dash = False  # known to be; it is not taken to hold for a child
        self.certain = True
        self.guarded = False  # under an undecided `if`, `case`, `&&` or `||`
        self.in_condition = False  # whether a command's status decides what runs next
        self.loops: tuple[Loop, ...] = ()
        self.last_program = ""  # whose process `$!` may be
        self.reads: set[str] = set()  # the variables that have been looked up
        self.descriptors: dict[str, str] = {}  # the files opened as in `9>file`, by number
        self.budget = Budget(limits.SHELL_STEPS, "one script", within)
        self._stdin: str | None = None
        self._functions: dict[str, tuple[sh.Statement, Script]] = {}
        self._locals: dict[str, Possible | None] = {}  # what the current function has shadowed
        self._jumped: list[ShellState] = []
        self._landings: dict[str, int] = {}  # for each kind of jump, the loops that it stays in

    @property
    def context(self) -> Context:
        return Context(self.loops, self.state.guards, self.in_condition)

    @property
    def is_captured(self) -> bool:
        """Whether what is printed now becomes a value."""
        return OUTPUT in self.state.variables

    @abstractmethod
    def run_command(self, command: Command) -> Outcome:
        """Offer a command to the host, and then to the builtins."""

    @abstractmethod
    def answer(self, command: Command, context: Context) -> Answer:
        """Follow a command that another language starts."""

    @abstractmethod
    def include(self, script: Script, caller: Command, arguments: Sequence[str] | None) -> None:
        """Follow `script` in this process, as `source` does."""

    @abstractmethod
    def capture(self, body: sh.Statement) -> tuple[Status, Possible]:
        """The status and the possible outputs of a subshell."""

    def spawn(self, script: Script, caller: Command, arguments: Sequence[str] = ()) -> None:
        """Follow `script` as a child process of `caller`."""
        with self.process(caller), self._setting(_functions={}, is_dash=False):
            self.include(script, caller, arguments)

    def spend(self, steps: int) -> None:
        """Count work against the limit, for the shell or for its host."""
        self.budget.spend(steps)

    def value(self, name: str) -> str | None:
        """A variable's value: None if nothing here has set it, unknown if it may have several."""
        self.reads.add(name)
        possible = self.state.variables.get(name, (UNSET,))
        if possible == (UNSET,):
            return None
        return " ".join((possible if len(possible) == 1 else blurred(name, possible))[0])

    def probe(self, cwd: str, name: str) -> Tests:
        return self.host.probed(absolute(cwd, name), self)

    def count(self, expression: str) -> None:
        """Follow the assignments in arithmetic, as far as to say that they change a value."""
        inputs = substitute(expression, lambda name: self.value(name) or "")
        for name in assigned_in(expression):
            self.state.set(name, derived(name, computed(inputs), self.value(name) or ""))

    def environment(self, command: Command) -> dict[str, str]:
        """The variables that `command` is known to receive."""
        self.reads.add(EVERY_VARIABLE)
        exported = {name: self.value(name) for name in sorted(self.state.exported)}
        return {name: text for name, text in exported.items() if text is not None} | {**command.env}

    def exported_value(self, name: str, command: Command) -> str | None:
        """One of those variables."""
        self.reads.add(name)
        own = self.value(name) if name in self.state.exported else None
        return command.env.get(name, own)

    def exports(self, command: Command) -> dict[str, Possible]:
        """Likewise, with every value that each may have. None of them counts as read."""
        variables = self.state.variables
        inherited = {
            name: variables[name] for name in sorted(self.state.exported) if name in variables
        }
        return inherited | {name: ((text,),) for name, text in command.env.items()}

    def inherit(self, exports: Mapping[str, Possible], is_captured: bool) -> None:
        self.state.variables.update(exports)
        self.state.exported |= exports.keys()
        if is_captured:
            self.state.set(OUTPUT, "")

    def print_one_of(self, texts: Possible) -> None:
        if self.is_captured:
            before = self.state.variables[OUTPUT]
            outputs = either(
                "output", (("".join((*old, *new)),) for old in before for new in texts)
            )
            is_too_long = any(len(output[0]) > limits.VALUE_CHARS for output in outputs)
            self.state.variables[OUTPUT] = blurred("output", outputs) if is_too_long else outputs

    def process(
        self, caller: Command, env: Mapping[str, str] | None = None
    ) -> AbstractContextManager[None]:
        """A child of `caller`. It inherits what is exported, unless `env` replaces that."""
        outer = self.state
        child = _fresh_state(caller.env if env is None else env, caller.cwd)
        for name in (OUTPUT, *(outer.exported if env is None else ())):
            if name in outer.variables:
                child.variables.setdefault(name, outer.variables[name])
        child.exported |= outer.exported if env is None else frozenset()
        return self._apart(child)

    @contextmanager
    def perhaps(self, context: Context | None = None) -> Iterator[None]:
        """For commands that the host finds in another language, with the flow that leads there."""
        is_guarded = context is None or self.guarded or context.guards != self.state.guards
        context = context or self.context
        outer, self.state.guards = self.state.guards, context.guards
        with self._setting(
            certain=False, guarded=is_guarded, loops=context.loops, in_condition=context.is_tested
        ):
            yield
        self.state.guards = outer

    def jump(self, kind: str, fails: bool = False, levels: int = 1) -> None:
        """Leave by `exit`, `return`, `break` or `continue`."""
        waiting = self.state.copy()
        waiting.jump = self.state.jump = kind
        waiting.fails = self.state.fails = fails
        self._jumped.append(waiting)
        if left := self.loops[max(0, self._landings.get(kind, 0) - levels + 1) :]:
            self.host.jumped(Jump((), self.context, left, fails))

    @contextmanager
    def _setting(self, **attributes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(before)

    @contextmanager
    def _landing(self, *kinds: str) -> Iterator[None]:
        """Where jumps of these kinds arrive."""
        before, outer = len(self._jumped), self._landings
        self._landings = outer | dict.fromkeys(kinds, len(self.loops))
        yield
        self._landings, recent = outer, self._jumped[before:]
        self._jumped[before:] = [each for each in recent if each.jump not in kinds]
        if arrived := [each for each in recent if each.jump in kinds]:
            self.state = merge(arrived if self.state.jump else [self.state, *arrived]).copy()

    @contextmanager
    def _apart(self, state: ShellState) -> Iterator[None]:
        """Work on `state` in another process, and keep only its output and its status."""
        outer, self.state, descriptors = self.state, state, dict(self.descriptors)
        state.guards = outer.guards
        with self._landing(*JUMPS):
            yield
        if OUTPUT in outer.variables:
            outer.variables[OUTPUT] = self.state.variables[OUTPUT]
        self.state, outer.status = outer, self.state.status
        self._close_all_but(descriptors)

    def _close_all_but(self, kept: dict[str, str]) -> None:
        for path in self.descriptors.values():
            if path not in kept.values():
                self.host.closed(path, self)
        self.descriptors = kept

    def _branches(
        self, branches: Sequence[Callable[[], Status]], tests: Sequence[Tests] = ()
    ) -> Status:
        """Follow alternatives, exactly one of which happens. `tests` are what holds in each."""
        if len(branches) == 1:
            return branches[0]()
        start, ends, statuses = self.state, [], set()
        with self._setting(certain=False):
            for at, branch in enumerate(branches):
                self.state = start.copy()
                if any(tests):
                    self.state.guards += (Guard(tests[at], self.loops),)
                statuses.add(branch())
                ends.append(self.state)
        if any(tests):
            drop_guard_of_check(ends, len(start.guards))
        self.state = merge([end for end in ends if not end.jump] or [min(ends, key=_fails)])
        if statuses == {Status.TRUE, Status.LIKELY}:
            return Status.LIKELY
        return statuses.pop() if len(statuses) == 1 else Status.UNKNOWN

    def _choice(self, branches: Sequence[Callable[[], Status]], tests: Sequence[Tests]) -> Status:
        """Alternatives that the script itself chooses between."""
        with self._setting(guarded=self.guarded or len(branches) > 1):
            return self._branches(branches, tests)


def absolute(cwd: str, name: str) -> str:
    """A name that begins with a hole or `~` may be absolute already."""
    return name if name.startswith(("/", "~")) or not is_known(name[:1]) else f"{cwd}/{name}"


def _fails(state: ShellState) -> bool:
    return state.fails


def _fresh_state(env: Mapping[str, str], cwd: str) -> ShellState:
    variables: dict[str, Possible] = {name: ((text,),) for name, text in env.items()}
    return ShellState({**variables, CWD: ((cwd,),), ARGUMENTS: (UNSET,)}, frozenset(env))
