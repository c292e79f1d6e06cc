"""Findings, and the notes, blind spots and edits that go with them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from labelcheck.reasons import Assumption
from labelcheck.source import Source, Span

Severity = Literal["error", "warning", "off"]


class Note(NamedTuple):
    """A place that supports a finding or a verdict."""

    span: Span
    message: str


class BlindSpot(NamedTuple):
    """Something that the project seems to ask to have checked, and that the run could not see."""

    span: Span
    message: str
    is_unread: bool = False  # the file cannot be read or parsed

    def __str__(self) -> str:
        place = self.span.path if self.span == Span(self.span.path) else self.span
        return f"{place}: {self.message}"


class Edit(NamedTuple):
    """Text to put between two offsets of a file."""

    path: str
    start: int
    end: int
    text: str


def apply_edits(source: Source, edits: Iterable[Edit]) -> Source:
    """Return the source with these edits made. They must not overlap; duplicates count once."""
    pieces, done = [], 0
    for edit in sorted(set(edits)):
        pieces += [source.text[done : edit.start], edit.text]
        done = edit.end
    return source.with_text("".join(pieces) + source.text[done:])


class Fix(NamedTuple):
    """Edits that cure a finding. `labelcheck fix` makes all of them or none, and checks again."""

    edits: tuple[Edit, ...]
    summary: str  # what they do, as an imperative
    doubt: str = ""  # why they need --unsafe; empty if they are safe
    withheld: str = ""  # why there are no edits, and a person has to do it


class Problem(NamedTuple):
    """What a rule yields. The checker adds the rule's name and its severity."""

    span: Span
    message: str
    related: tuple[Note, ...] = ()
    consequence: str = ""  # what will happen if it stays
    cure: str = ""  # what to do; it may run over several lines
    severity: Severity | None = None  # replaces the rule's default, never the configuration's
    fix: Fix | None = None
    cause: Span | None = None  # the line to mend, which other findings may share
    assumption: Assumption | None = None  # what the files do not settle; it makes this a hint
    about: tuple[str, ...] = ()  # what sets it apart from the rule's other findings here


class Finding(NamedTuple):
    """A problem with its rule and severity. One that has an assumption is a hint."""

    rule: str
    severity: Severity
    span: Span
    message: str
    related: tuple[Note, ...] = ()
    consequence: str = ""
    cure: str = ""
    fix: Fix | None = None
    cause: Span | None = None
    assumption: Assumption | None = None
    about: tuple[str, ...] = ()

    @property
    def level(self) -> Severity | Literal["hint"]:
        return "hint" if self.assumption else self.severity

    @property
    def places(self) -> list[Span]:
        return [self.span, *(note.span for note in self.related)]
