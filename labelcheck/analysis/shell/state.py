"""A shell's variables. After an undecided branch, a variable may have several values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Guard, Tests
from labelcheck.analysis.flow import Join, Path, differing_keys
from labelcheck.unknowns import derived, tainted

Elements: TypeAlias = tuple[str, ...]  # a variable's value: one for a string, none if unset
Possible: TypeAlias = tuple[Elements, ...]

# Kept as variables so that branches merge them too. No script can spell these names.
ARGUMENTS, CWD, OUTPUT, NOCLOBBER = "@", "<cwd>", "<output>", "<noclobber>"
UNSET: Elements = ()


def either(name: str, values: Iterable[Elements]) -> Possible:
    """Return the distinct values, or one unknown value if there are too many."""
    distinct = tuple(dict.fromkeys(values))
    return distinct if len(distinct) <= limits.POSSIBLE_VALUES else blurred(name, distinct)


def blurred(name: str, possible: Possible) -> Possible:
    """Return one unknown value that is derived from all the possible ones."""
    return ((derived(name, *(text for value in possible for text in value)),),)


class Defaulted(tuple[Elements, ...]):
    """Two values: one with every `${NAME:-default}` at its default, and one with none.

    Mixing the two shows nothing new, and would double a command's readings with each variable.
    """


class Tie(NamedTuple):
    """Variables that were set together, so that only some pairings of their values can occur."""

    merged: Mapping[str, Possible]  # the tie holds for a variable until that is set again
    cases: Sequence[Mapping[str, Possible]]
    answers: dict[object, frozenset[Elements]]  # of `allows`, which each reading asks again

    def allows(self, name: str, given: tuple[tuple[str, Elements], ...]) -> frozenset[Elements]:
        """Return the values of `name` in the cases that agree with the `given` values of others."""
        if (name, given) not in self.answers:
            cases = self.cases
            for other, value in given:
                cases = [case for case in cases if other not in case or value in case[other]]
            found = [case.get(name, self.merged[name]) for case in cases]
            self.answers[name, given] = frozenset().union(*found)
        return self.answers[name, given]


class ShellState(Path):
    def __init__(
        self,
        variables: dict[str, Possible],
        exported: frozenset[str],
        ties: tuple[Tie, ...] = (),
        guards: tuple[Guard, ...] = (),
        status: Tests = NO_TESTS,
    ) -> None:
        self.variables = variables
        self.exported = exported
        self.ties = ties
        self.guards = guards
        self.status = status  # the tests that hold if the last command succeeded
        self.has_failed = False  # the last command is known to have failed, as after `||`
        self.jump, self.fails = None, False

    def copy(self) -> "ShellState":
        return ShellState(self.variables.copy(), self.exported, self.ties, self.guards, self.status)

    def set(self, name: str, text: str) -> None:
        self.variables[name] = ((text,),)

    def tie(self, cases: Sequence[Mapping[str, Possible]]) -> None:
        """Record that the variables' present values occur in these combinations only."""
        if len(cases) > limits.POSSIBLE_VALUES:
            return
        merged = {
            name: possible
            for name in frozenset().union(*cases)
            if len(possible := self.variables.get(name, ())) > 1 and type(possible) is not Defaulted
        }
        if len(merged) > 1:
            self.ties = (*self.ties, Tie(merged, cases, {}))[-limits.TIES :]

    def tie_to_inputs(
        self, name: str, found: Sequence[tuple[Elements, Mapping[str, Elements]]]
    ) -> None:
        """Tie each value of `name` to the values that it was computed from, and to their ties."""
        inputs = found[0][1].keys()
        if not inputs or len(found) > limits.POSSIBLE_VALUES:
            return
        related = (tie.merged for tie in self.ties if not inputs.isdisjoint(tie.merged))
        tied = {each for merged in related for each in merged if each in self.variables}
        self.tie(
            [
                {each: self.possible(each, held) for each in tied}
                | {each: (given,) for each, given in {**held, name: value}.items()}
                for value, held in found
            ]
        )

    def possible(self, name: str, given: Mapping[str, Elements]) -> Possible:
        """Return a variable's values, except those that the `given` values of others rule out."""
        possible = whole = self.variables[name]
        if len(whole) == 1 or not given:
            return whole
        for tie in self.ties:
            merged, variables = tie.merged, self.variables
            if merged.get(name) is whole:
                known = [e for e in given.items() if merged.get(e[0], ()) is variables.get(e[0])]
                possible = tuple(filter(tie.allows(name, tuple(known)).__contains__, possible))
        return possible or whole


def merge(states: Sequence[ShellState]) -> ShellState:
    """Return the state that holds after any one of `states`."""
    first = states[0]
    if len(states) == 1:
        return first
    join, variables, exported = Join(states), first.variables.copy(), first.exported
    status, differing = join.tests | first.status, set()
    for other in states[1:]:
        status |= other.status
        if other.exported is not exported:
            exported |= other.exported
        if other.variables == variables:
            continue
        for name in differing_keys(variables, other.variables):
            ours, theirs = variables.get(name, (UNSET,)), other.variables.get(name, (UNSET,))
            if ours != theirs:
                variables[name] = either(name, ours + theirs)
                differing.add(name)
    merged = ShellState(variables, exported, first.ties, join.guards, status)
    if join.taint:
        for name in differing - {ARGUMENTS, CWD, NOCLOBBER}:
            marked = (tuple(tainted(text, join.taint) for text in v) for v in variables[name])
            variables[name] = either(name, marked)
    elif len(differing) > 1 and len(states) <= limits.POSSIBLE_VALUES:
        merged.tie([case for state in states for case in _cases(state, differing)])
    return merged


def _cases(state: ShellState, names: set[str]) -> list[Mapping[str, Possible]]:
    """Return a branch's values for `names`, split by its last tie, as after an `elif`."""
    whole = {name: state.variables.get(name, (UNSET,)) for name in names}
    for merged, cases, _ in state.ties[-1:]:
        if tied := [name for name in names if merged.get(name) is whole[name]]:
            return [whole | {name: case[name] for name in tied if name in case} for case in cases]
    return [whole]
