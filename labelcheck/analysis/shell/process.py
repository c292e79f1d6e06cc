"""The state of a shell process, and its interface to the host."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Answer, Context, Fact, Tests
from labelcheck.analysis.flow import Execution, Host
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
from labelcheck.source import Span
from labelcheck.unknowns import computed, derived, is_known

EVERY_VARIABLE = "<all>"  # in `Shell.reads`, once the whole environment has been read
JUMPS = ("exit", "return", "break", "continue")


class Reports(NamedTuple):
    """What a host was told during a call of a function."""

    # Tells a host the same again, given the new call and a function that moves a fact's context.
    repeat: Callable[[Any, Command, Callable[[Fact], Fact]], None]
    needs_callers: bool  # whether it can be repeated only under the very same callers
    reads: Collection[str]  # the variables that the host may have looked at by itself


class ShellHost(Host):
    """The surroundings of a shell. Subclasses override the hooks that they need."""

    # Whether a variable that nothing has set may still come from the environment.
    inherits_environment = True
    # The steps that the interpreter charges for each command that the host is handed.
    command_steps = 0
    # Whether `run` is handed each `echo` and `printf`, even if nothing uses what it prints.
    sees_messages = True
    # If calls of functions may be replayed: a `FunctionHistory` for each function's body.
    histories: dict[sh.Statement, Any] | None = None

    def situation(self) -> Hashable:
        """Return all of the host's own state that a function's call may depend on."""
        return None

    def reports_of(self, command: Command, follow: Callable[[], None]) -> Reports | None:
        """Follow a function's call, and return what it reported; None if it cannot be replayed."""
        follow()
        return None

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

    def exists(self, path: str) -> bool | None:
        """Return whether a path exists; None if that cannot be known."""
        return None

    def glob(self, pattern: str) -> list[str] | None:
        """Return the absolute paths that match; None if they cannot be known."""
        return None

    def watches(self, name: str) -> bool:
        """Return whether `assigned` is to be called for a variable."""
        return True

    def assigned(self, name: str, value: str, place: Call, shell: "Shell") -> None:
        """Observe an assignment that outlasts its command, and again when it is exported."""

    def unset(self, name: str, shell: "Shell") -> dict[str, str]:
        """Observe a variable being removed, and return any variables to export in its place."""
        return {}

    def follow(self, script: Script, command: Command, shell: "Shell") -> bool:
        """Handle a script file that runs as a child. Returning False leaves it to the shell."""
        return False

    def probed(self, path: str, shell: "Shell") -> Tests:
        """Return the tests that hold if a file test succeeds, where `exists` cannot decide it."""
        return NO_TESTS

    def contents(self, path: str) -> str:
        """Return the input that `<path` gives a command."""
        return derived("stdin", path)

    def closed(self, path: str, shell: "Shell") -> None:
        """Observe the closing of a descriptor that was opened as in `9>path`."""

    def defaulted(self, name: str, value: str, default: str) -> str:
        """Return the value of `${name:-default}` where the variable's `value` is unknown."""
        return value

    def wrote(self, path: str, text: str, appends: bool, shell: "Shell") -> None:
        """Observe standard output that is redirected to a file."""

    def missing(self, command: Command, path: str) -> None:
        """Observe a script that is called by its path, but that `read` does not provide."""

    def refused(self, construct: str) -> None:
        """Observe a test that fails under dash, though it might be true under bash."""

    def lost(self, span: Span, cause: str, shell: "Shell") -> None:
        """Observe shell that does not parse or that calls itself. The rest is still followed."""


class Shell(Execution[ShellState]):
    """One shell process and its children. Paths are absolute, in the host's terms."""

    host: ShellHost

    def __init__(
        self, host: ShellHost, env: Mapping[str, str], cwd: str, within: Budget | None = None
    ) -> None:
        budget = Budget(limits.SHELL_STEPS, "one script", within)
        super().__init__(_fresh_state(env, cwd), merge, budget, Context())
        self.host = host
        self.script: Script
        self.extent = (0, 0)  # of the command or the test that is being followed
        self.is_dash = False  # whether the shell is known to be dash; a child does not inherit this
        self.certain = True  # False once an undecided branch leads here
        self.guarded = False  # under an undecided `if`, `case`, `&&` or `||`
        # Within a command that was read once with its defaults and once without: which this is.
        self.at_defaults: bool | None = None
        self.last_program = ""  # the program that `$!` may refer to
        self.reads: set[str] = set()  # the variables that have been looked up
        # What only an assignment has looked up, by the variable that it sets.
        self.sources: dict[str, set[str]] = {}
        self.stored: set[str] = set()  # the variables that have been set
        self.looked_up: set[str] = set()  # the words that may have named a function or a script
        self.definitions = 0  # how many functions have been defined
        self.descriptors: Mapping[str, str] = {}  # the files opened as in `9>file`, by number
        self.stdin: str | None = None
        self.functions: dict[str, tuple[sh.Statement, Script]] = {}
        self._locals: dict[str, Possible | None] = {}  # what the current function has shadowed

    @property
    def is_captured(self) -> bool:
        """Whether the current output is captured as a value."""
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
        """Follow a subshell, and return its status and its possible outputs."""

    def spawn(self, script: Script, caller: Command, arguments: Sequence[str] = ()) -> None:
        """Follow `script` as a child process of `caller`."""
        with self.process(caller), self._setting(functions={}, is_dash=False):
            self.include(script, caller, arguments)

    def value(self, name: str) -> str | None:
        """Return a variable's value: None if it is not set, and unknown if it may have several."""
        self.reads.add(name)
        possible = self.state.variables.get(name, (UNSET,))
        if possible == (UNSET,):
            return None
        return " ".join((possible if len(possible) == 1 else blurred(name, possible))[0])

    def assign(self, name: str, text: str) -> None:
        self.stored.add(name)
        self.state.variables[name] = ((text,),)

    def inputs_of(self, names: Iterable[str]) -> set[str]:
        """Return these variables, and all that their values were computed from."""
        found = set(names)
        waiting = list(found & self.sources.keys())
        for name in waiting:
            more = self.sources.get(name, found) - found
            found |= more
            waiting += more
        return found

    def probe(self, cwd: str, name: str) -> Tests:
        return self.host.probed(joined_to(cwd, name), self)

    def forget_assigned(self, expression: str) -> None:
        """Mark the variables that an arithmetic expression assigns as unknown."""
        inputs = substitute(expression, lambda name: self.value(name) or "")
        for name in assigned_in(expression):
            self.assign(name, derived(name, computed(inputs), self.value(name) or ""))

    def environment(self, command: Command) -> dict[str, str]:
        """Return the variables that `command` is known to receive."""
        self.reads.add(EVERY_VARIABLE)
        exported = {name: self.value(name) for name in sorted(self.state.exported)}
        return {name: text for name, text in exported.items() if text is not None} | {**command.env}

    def exported_value(self, name: str, command: Command) -> str | None:
        """Return one of the variables that `command` is known to receive."""
        self.reads.add(name)
        own = self.value(name) if name in self.state.exported else None
        return command.env.get(name, own)

    def exports(self, command: Command) -> dict[str, Possible]:
        """Return the possible values of what `command` receives, without marking them as read."""
        variables = self.state.variables
        inherited = {
            name: variables[name] for name in sorted(self.state.exported) if name in variables
        }
        return inherited | {name: ((text,),) for name, text in command.env.items()}

    def inherit(self, exports: Mapping[str, Possible], is_captured: bool) -> None:
        """Start with the variables that a parent process exports."""
        self.state.variables.update(exports)
        self.stored.update(exports)
        self.state.exported |= frozenset(exports)
        if is_captured:
            self.state.set(OUTPUT, "")

    def print_one_of(self, texts: Possible) -> None:
        """Append one of several possible texts to the captured output."""
        variables = self.state.variables
        if before := variables.get(OUTPUT):
            joined = [("".join(old + new),) for old in before for new in texts]
            outputs = tuple(joined) if len(joined) == 1 else either("output", joined)
            for (output,) in outputs:
                if len(output) > limits.VALUE_CHARS:
                    outputs = blurred("output", outputs)
                    break
            variables[OUTPUT] = outputs

    def process(
        self, caller: Command, env: Mapping[str, str] | None = None
    ) -> AbstractContextManager[None]:
        """Enter a child process of `caller`. It inherits the exports, or else gets `env`."""
        outer = self.state
        child = _fresh_state(caller.env if env is None else env, caller.cwd)
        inherited = outer.exported if env is None else frozenset()
        for name in (OUTPUT, *inherited):
            if name in outer.variables:
                child.variables.setdefault(name, outer.variables[name])
        child.exported |= inherited
        return Child(self, child)

    @contextmanager
    def perhaps(self, context: Context | None = None) -> Iterator[None]:
        """Enter commands that may not run, optionally under another language's control flow."""
        is_guarded = context is None or self.guarded or context.guards != self.state.guards
        context = context or self.context
        outer, self.state.guards = self.state.guards, context.guards
        with self._setting(
            certain=False, guarded=is_guarded, loops=context.loops, in_condition=context.is_tested
        ):
            yield
        self.state.guards = outer

    def _close_all_but(self, kept: Mapping[str, str]) -> None:
        for path in self.descriptors.values():
            if path not in kept.values():
                self.host.closed(path, self)
        self.descriptors = kept

    def _branches(
        self, branches: Sequence[Callable[[], Status]], tests: Sequence[Tests] = ()
    ) -> Status:
        """Follow alternatives, exactly one of which happens. `tests` hold in each of them."""
        if len(branches) == 1:
            return branches[0]()
        certain, self.certain = self.certain, False
        statuses = self._fork(branches, tests if any(tests) else ())
        self.certain = certain
        if statuses and statuses.count(statuses[0]) == len(statuses):
            return statuses[0]
        is_open = not statuses or Status.UNKNOWN in statuses or Status.FALSE in statuses
        return Status.UNKNOWN if is_open else Status.LIKELY

    def _choice(self, branches: Sequence[Callable[[], Status]], tests: Sequence[Tests]) -> Status:
        """Follow alternatives that the script itself chooses between."""
        guarded, self.guarded = self.guarded, self.guarded or len(branches) > 1
        status = self._branches(branches, tests)
        self.guarded = guarded
        return status


class Child:
    """Uses `state` for a child process, and keeps only its output and its status afterwards."""

    __slots__ = ("descriptors", "landing", "outer", "shell", "state")

    def __init__(self, shell: Shell, state: ShellState) -> None:
        self.shell, self.state, self.landing = shell, state, shell._landing(*JUMPS)

    def __enter__(self) -> None:
        shell = self.shell
        self.outer, self.descriptors = shell.state, shell.descriptors
        shell.state, self.state.guards = self.state, shell.state.guards
        self.landing.__enter__()

    def __exit__(self, error: object, value: object, traceback: object) -> None:
        if error:
            return
        self.landing.__exit__(None, None, None)
        shell, outer = self.shell, self.outer
        if OUTPUT in outer.variables:
            outer.variables[OUTPUT] = shell.state.variables[OUTPUT]
        shell.state, outer.status = outer, shell.state.status
        shell._close_all_but(self.descriptors)


def joined_to(cwd: str, name: str) -> str:
    """Join `name` to `cwd`, unless it begins with `/`, `~` or a hole and so may be absolute."""
    return name if name.startswith(("/", "~")) or not is_known(name[:1]) else f"{cwd}/{name}"


def _fresh_state(env: Mapping[str, str], cwd: str) -> ShellState:
    variables: dict[str, Possible] = {name: ((text,),) for name, text in env.items()}
    return ShellState({**variables, CWD: ((cwd,),), ARGUMENTS: (UNSET,)}, frozenset(env))
