"""Cuts short a loop whose rounds cost much and show nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from labelcheck import limits
from labelcheck.limits import Budget


class Repetition:
    """Notices when the rounds of a loop cost much and show nothing.

    The rest are then followed as one, for an unknown item, which shows whatever any could.
    """

    def __init__(self, budget: Budget, noted: Callable[[], int | None]) -> None:
        """`noted` counts what the host has noted; None if every command matters to it."""
        self._budget, self._noted = budget, noted
        self._idle_steps = 0
        self.has_shown = False

    @property
    def is_idle(self) -> bool:
        return not self.has_shown and self._idle_steps > limits.IDLE_STEPS

    @contextmanager
    def once(self) -> Iterator[None]:
        spent, noted = self._budget.spent, self._noted()
        yield
        self._idle_steps += self._budget.spent - spent
        self.has_shown |= noted is None or noted != self._noted()
