"""Replays a call of a shell function that has been followed before, from the same inputs.

A long script is run with many command lines, and most of its functions see no difference. A replay
gives the same state and the same reports as the call would, and is charged the same steps.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import Context, Fact, Guard, Jump, Loop, Tests, taints_of
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.process import EVERY_VARIABLE, Reports, Shell
from labelcheck.analysis.shell.state import (
    ARGUMENTS,
    CWD,
    OUTPUT,
    Defaulted,
    Possible,
    ShellState,
    Tie,
)

_CALLERS, _LAST_PROGRAM = "<callers>", "!"  # inputs, among the names of variables
_WORTHWHILE_STEPS = 30  # a shorter call is quicker to follow than to record
_FREE_RECORDINGS = 24  # of one function; each replay then allows two more


class _Change(NamedTuple):
    """How one path at the end of a call differs from the state before the call."""

    variables: dict[str, Possible | None]
    exported: frozenset[str]
    ties: tuple[Tie, ...]
    guards: tuple[Guard, ...]
    status: Tests
    ending: tuple[bool, str | None, bool]  # `has_failed`, `jump` and `fails`


class _Recording(NamedTuple):
    context: Context  # of the call
    given: dict[str, Possible | None]  # the variables that it looked at, as they were
    paths: list[_Change]  # the current one, and then those whose jumps have yet to land
    reports: Reports
    reads: set[str]
    sources: dict[str, set[str]]
    stored: set[str]
    looked_up: set[str]
    last_program: str
    steps: int


class _Inputs(NamedTuple):
    """The names of all that a call looked at."""

    variables: tuple[str, ...]
    functions: tuple[str, ...]
    has_choices: bool  # some variable had several values, which may be tied to others

    def values_in(self, shell: Shell, command: Command) -> Hashable:
        variables, exported = shell.state.variables, shell.state.exported
        values: list[object] = [
            (possible := variables.get(name), type(possible), name in exported)
            for name in self.variables
        ]
        may_recur = any(call.callee in self.functions for call in command.calls)
        if may_recur or _CALLERS in self.variables:
            values += [(call.span, call.callee) for call in (*command.calls, command.call(""))]
        if _LAST_PROGRAM in self.variables:
            values.append(shell.last_program)
        if self.has_choices:
            values += _ties_of(shell.state, self.variables)
        functions = map(shell.functions.get, self.functions)
        return *values, *[each and (each[0], each[1].locate(0, 0)) for each in functions]


class FunctionHistory:
    """The recorded calls of one function."""

    def __init__(self) -> None:
        self._credit = _FREE_RECORDINGS
        self._recordings: dict[Hashable, dict[_Inputs, dict[Hashable, _Recording]]] = {}

    def call(self, shell: Shell, command: Command, follow: Callable[[], None]) -> None:
        """Replay a call if it is known, and otherwise `follow` it."""
        if not self._recordings and self._credit <= 0:
            follow()
            return
        situation = _situation(shell, command)
        for inputs, by_values in self._recordings.get(situation, {}).items():
            recording = by_values.get(inputs.values_in(shell, command))
            if recording and recording.steps < shell.budget.left:
                self._credit += 2
                _replay(recording, shell, command)
                return
        if self._credit <= 0:
            follow()
            return
        self._credit -= 1
        if found := _record(shell, command, follow):
            inputs, values, recording = found
            self._recordings.setdefault(situation, {}).setdefault(inputs, {})[values] = recording
        else:
            self._credit -= 2  # It may never be fit to replay.


def _situation(shell: Shell, command: Command) -> Hashable:
    """Return the inputs that every call may depend on."""
    is_tainted = any(taints_of(guard.tests) for guard in shell.state.guards)
    return (
        (command.words, *command.env.items(), *shell.descriptors.items(), shell.stdin),
        (shell.certain, shell.guarded, shell.in_condition, shell.at_defaults, shell.is_dash),
        (len(shell.loops), *shell.landings.items(), is_tainted),
        shell.host.situation(),
    )


def _record(
    shell: Shell, command: Command, follow: Callable[[], None]
) -> tuple[_Inputs, Hashable, _Recording] | None:
    """Follow a call, and return its inputs, their values and its effects, if it can be replayed."""
    before, context, last_program = shell.state.copy(), shell.context, shell.last_program
    unchanging = shell.descriptors, shell.definitions
    spent, jumped = shell.budget.spent, len(shell.jumped)
    outer = shell.reads, shell.sources, shell.stored, shell.looked_up
    own: tuple[set[str], dict[str, set[str]], set[str], set[str]] = set(), {}, set(), set()
    shell.reads, shell.sources, shell.stored, shell.looked_up = own
    try:
        reports = shell.host.reports_of(command, follow)
    finally:
        shell.reads, shell.sources, shell.stored, shell.looked_up = outer
        _note_names(shell, *own)
    reads, sources, stored, looked_up = own
    steps = shell.budget.spent - spent
    if reports is None or steps < _WORTHWHILE_STEPS or EVERY_VARIABLE in reads:
        return None
    names = reads.union(stored, *sources.values(), reports.reads, (CWD, OUTPUT))
    if unchanging != (shell.descriptors, shell.definitions):
        return None
    ends = [shell.state, *shell.jumped[jumped:]]
    names.update(*(tie.merged for end in ends for tie in _new_ties(before, end)))
    paths = [_change(before, end, names) for end in ends]
    names -= {ARGUMENTS}
    names |= {_CALLERS} if reports.needs_callers else set()
    names |= {_LAST_PROGRAM} if shell.last_program == last_program else set()
    inputs = _Inputs(
        tuple(sorted(names)),
        tuple(sorted({command.words[0], *looked_up})),
        _has_choices(before, names),
    )
    recording = _Recording(
        context,
        {name: before.variables.get(name) for name in names},
        paths,
        reports,
        *own,
        shell.last_program,
        steps,
    )
    after = shell.state, shell.last_program
    shell.state, shell.last_program = before, last_program
    values = inputs.values_in(shell, command)
    shell.state, shell.last_program = after
    return inputs, values, recording


def _ties_of(state: ShellState, names: tuple[str, ...]) -> Iterator[Hashable]:
    """Yield the content and the age of each tie that involves one of these variables."""
    for age, tie in enumerate(reversed(state.ties)):
        if not tie.merged.keys().isdisjoint(names):
            held = [(name, each is state.variables.get(name)) for name, each in tie.merged.items()]
            yield age, frozenset(held), *[frozenset(case.items()) for case in tie.cases]


def _new_ties(before: ShellState, after: ShellState) -> tuple[Tie, ...]:
    known = set(map(id, before.ties))
    return () if after.ties is before.ties else tuple(t for t in after.ties if id(t) not in known)


def _has_choices(state: ShellState, names: set[str]) -> bool:
    values = (state.variables.get(name, ()) for name in names if name != ARGUMENTS)
    return any(len(each) > 1 and type(each) is not Defaulted for each in values)


def _change(before: ShellState, after: ShellState, names: set[str]) -> _Change:
    old, new = before.variables, after.variables
    return _Change(
        {name: new.get(name) for name in (*names, ARGUMENTS) if new.get(name) is not old.get(name)},
        after.exported.intersection(names),
        _new_ties(before, after),
        after.guards,
        after.status,
        (after.has_failed, after.jump, after.fails),
    )


def _note_names(
    shell: Shell,
    reads: set[str],
    sources: dict[str, set[str]],
    stored: set[str],
    looked_up: set[str],
) -> None:
    shell.reads |= reads
    shell.stored |= stored
    shell.looked_up |= looked_up
    for name, inputs in sources.items():
        shell.sources.setdefault(name, set()).update(inputs)


def _replay(recording: _Recording, shell: Shell, command: Command) -> None:
    shell.budget.spend(recording.steps)
    move = _Move(recording, shell)
    current, *waiting = [_changed(shell.state, path, move) for path in recording.paths]
    shell.state, shell.last_program = current, recording.last_program
    shell.jumped += waiting
    _note_names(shell, recording.reads, recording.sources, recording.stored, recording.looked_up)
    recording.reports.repeat(shell.host, command, move.fact)


def _changed(before: ShellState, change: _Change, move: "_Move") -> ShellState:
    ties = (*before.ties, *map(move.tie, change.ties))[-limits.TIES :]
    exported = before.exported | change.exported if change.exported else before.exported
    state = ShellState(before.variables.copy(), exported, ties, move.guards(change.guards))
    for name, possible in change.variables.items():
        if possible is None:
            state.variables.pop(name, None)
        else:
            state.variables[name] = possible
    state.status = change.status
    state.has_failed, state.jump, state.fails = change.ending
    return state


class _Move:
    """Moves loops, guards and ties, which all go by identity, from a recorded call to a new one."""

    def __init__(self, recording: _Recording, shell: Shell) -> None:
        old, new = recording.context, shell.context
        self._given, self._variables = recording.given, shell.state.variables
        self._ties: dict[int, Tie] = {}
        self._depth, self._outer = len(old.guards), new.guards
        self._loops = dict(zip(old.loops, new.loops, strict=True))
        self._guards: dict[Guard, Guard] = {}

    def tie(self, tie: Tie) -> Tie:
        if id(tie) not in self._ties:
            kept = (name for name, each in tie.merged.items() if each is self._given.get(name))
            merged = {**tie.merged, **{name: self._variables[name] for name in kept}}
            self._ties[id(tie)] = Tie(merged, tie.cases, tie.answers)
        return self._ties[id(tie)]

    def loops(self, loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
        return tuple([self._loops.setdefault(loop, Loop(loop.items)) for loop in loops])

    def guards(self, guards: tuple[Guard, ...]) -> tuple[Guard, ...]:
        own = guards[self._depth :]
        for guard in own:
            if guard not in self._guards:
                self._guards[guard] = Guard(guard.tests, self.loops(guard.loops))
        return (*self._outer, *map(self._guards.__getitem__, own))

    def fact(self, fact: Fact) -> Fact:
        loops, guards, is_tested = fact.context
        moved = replace(fact, context=Context(self.loops(loops), self.guards(guards), is_tested))
        if isinstance(moved, Jump):
            moved.leaves = self.loops(moved.leaves)
        return moved
