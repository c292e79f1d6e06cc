"""Paths through a program: how they part at a branch, and what is left where they join."""

from collections.abc import Sequence

from labelcheck.analysis.facts import NO_TESTS, Guard, Tests, negated
from labelcheck.unknowns import computed


class Path:
    """The control state of one way through a program. Each language adds its variables."""

    guards: tuple[Guard, ...] = ()
    jump: str | None = None  # such as `break` or `exit`, once one has run
    fails: bool = False  # the jump is a failure


def drop_guard_of_check(ends: Sequence[Path], depth: int) -> None:
    """A branch whose other sides all fail chooses nothing, so its guard, at `depth`, is dropped."""
    going_on = [end for end in ends if not (end.jump and end.fails)]
    if len(going_on) == 1:
        going_on[0].guards = going_on[0].guards[:depth] + going_on[0].guards[depth + 1 :]


class Join:
    """What follows from the guards of paths that meet."""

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
        # Implicit flow: a value that differs between the paths depends on what parted them.
        self.taint = computed("".join(chosen_by))
