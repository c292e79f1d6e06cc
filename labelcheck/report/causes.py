"""Gathers the findings that have one cause, so that a report shows each cause once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.errors import count
from labelcheck.findings import Finding
from labelcheck.grouping import grouped

_LEAST_REPEATS = 6  # This many similar findings are shown as one repeated fault.
_MOST_NAMED = 5
_NAMES = re.compile(r"""`[^`]*`|"[^"]*"|\S*/\S*""")


class Cause(NamedTuple):
    """A finding that is shown in full, and the others that it stands for."""

    finding: Finding
    others: Sequence[Finding] = ()
    is_repeated: bool = False  # each of the others has its own line to mend

    @property
    def reach(self) -> list[str]:
        """The lines that count the other places, and name the first few."""
        if not self.others:
            return []
        places = [self._place_of(each) for each in self.others[:_MOST_NAMED]]
        if len(self.others) > _MOST_NAMED:
            places.append(f"and {len(self.others) - _MOST_NAMED:,} more; --all shows each")
        what = "the same fault is in" if self.is_repeated else "this cause affects"
        return [f"{what} {count(len(self.others) + 1, 'place')}; the others are", *places]

    def _place_of(self, other: Finding) -> str:
        """Return another finding's place, and its own file if the place is the same."""
        shown = {place.path for place in self.finding.places}
        own = next((place for place in other.places if place.path not in shown), None)
        is_shared = other.span == self.finding.span
        return f"{other.span}, with {own}" if own and is_shared else str(other.span)


def causes_of(findings: Sequence[Finding]) -> list[Cause]:
    """Return one cause for each line to mend, and one for each repeated fault, in order."""
    by_line = list(grouped(findings, _line_to_mend).values())
    by_kind = grouped(by_line, lambda group: _kind(group[0]))
    causes = []
    for group in by_line:
        alike = by_kind[_kind(group[0])]
        if len(alike) < _LEAST_REPEATS:
            causes.append(Cause(group[0], group[1:]))
        elif group is alike[0]:
            first, *others = (each for members in alike for each in members)
            causes.append(Cause(first, others, is_repeated=True))
    return causes


def _line_to_mend(finding: Finding) -> object:
    if finding.cause is None:
        return finding
    is_job = finding.cause.path.startswith(".github/workflows/")
    return finding.rule, finding.level, finding.cause, None if is_job else _kind(finding)


def _kind(finding: Finding) -> object:
    """Return what a finding says, apart from the names and paths in it."""
    words = _NAMES.sub("", finding.message + finding.cure.partition("\n")[0])
    return finding.rule, finding.level, words, finding.assumption and finding.assumption.kind
