"""The one bound on the work that following a file may take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.source import Span


class LimitReached(InputError):
    """The input may be sound, but following it went past a limit. The cause names the limit."""


def too_long(span: Span) -> InputError:
    """Unlike a spent budget, this is a fault of the input."""
    return InputError(span, f"a value grows past the limit of {limits.VALUE_CHARS // limits.MB} MB")


class Budget:
    """A count of steps. What is spent here is also spent from the budget that it lies `within`."""

    def __init__(self, limit: int, subject: str, within: "Budget | None" = None) -> None:
        self.limit = limit
        self.subject = subject  # such as "one script"
        self.within = within
        self.spent = 0

    @property
    def is_spent(self) -> bool:
        return self.spent > self.limit

    def spend(self, steps: int, path: str = "") -> None:
        """Raises LimitReached, for the file at `path`. Without one, the catcher says where."""
        budget: Budget | None = self
        while budget:
            budget.spent += steps
            if budget.spent > budget.limit:
                cause = f"past the limit of {budget.limit:,} steps for {budget.subject}"
                raise LimitReached(Span(path), cause)
            budget = budget.within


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
