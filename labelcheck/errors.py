"""The failures that labelcheck expects, and words for them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from labelcheck.findings import Note
from labelcheck.masking import mask
from labelcheck.source import Span

_QUOTED_CHARS = 80
_SECRET_CHARS = 4_000
_COMPARED_CHARS = 200  # difflib takes quadratic time


class LabelcheckError(Exception):
    """labelcheck cannot do its job. If nothing catches it, the run ends with status 2."""


class InputError(LabelcheckError):
    """A file cannot be used. Where the other files still can, it becomes `unreadable-file`."""

    def __init__(self, span: Span, cause: str) -> None:
        super().__init__(f"{span.path}:{span.line}: {cause}")
        self.span = span
        self.cause = cause

    @property
    def note(self) -> Note:
        """The fault as plain data, for a unit's result."""
        return Note(self.span, self.cause)


def clipped(value: str, length: int = _QUOTED_CHARS) -> str:
    """Return as much of a user's value as a message quotes.

    It is masked first, because half a secret could no longer be recognised.
    """
    return value if len(value) <= length else mask(value[: length + _SECRET_CHARS])[:length]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that `name` is most likely a misspelling of."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name[:_COMPARED_CHARS].lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a suggestion to append to a message, or an empty string."""
    match = nearest(name, known)
    return f"; did you mean `{match}`?" if match else ""


def invisible_cause(line: str) -> str:
    """Return a clause about a tab or a non-breaking space in a line that looks right."""
    if "\u00a0" in line:
        return "; there is a non-breaking space here"
    return "; a line here is indented with a tab" if line.lstrip(" ").startswith("\t") else ""


def listed(items: Sequence[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
