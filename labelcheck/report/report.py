"""What every format needs of a command's result."""

import posixpath
from abc import abstractmethod
from collections.abc import Sequence

from labelcheck.errors import count
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Finding
from labelcheck.report.causes import Cause, causes_of
from labelcheck.source import Source


class Report:
    findings: list[Finding]
    hints: list[Finding]
    blind_spots: list[BlindSpot]
    shows_hints: bool
    shows_each: bool

    @property
    @abstractmethod
    def tree(self) -> Tree:
        """The files that the findings' paths are relative to."""

    @abstractmethod
    def source(self, path: str) -> Source | None:
        """Return the text of a file that a finding points at."""

    @abstractmethod
    def sentence(self) -> str:
        """Return the summary: what was checked, and with which outcome."""

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.findings)

    @property
    def warnings(self) -> int:
        return len(self.findings) - self.errors

    @property
    def shown(self) -> list[Finding]:
        """The findings, followed by the hints if they were asked for."""
        return [*self.findings, *self.hints] if self.shows_hints else self.findings

    @property
    def errors_first(self) -> list[Finding]:
        """What is shown: the errors, then the warnings, then the hints."""
        return sorted(self.shown, key=lambda each: (each.level == "hint", each.level != "error"))

    def causes(self, findings: Sequence[Finding]) -> list[Cause]:
        return list(map(Cause, findings)) if self.shows_each else causes_of(findings)

    def hint_clause(self, noun: str = "hint") -> str:
        """Return the part of a summary that counts the hints."""
        if not self.hints:
            return ""
        return f"; {count(len(self.hints), noun)}{'' if self.shows_hints else ' (see --hints)'}"

    def fails(self, least_severity: str) -> bool:
        return bool(self.findings if least_severity == "warning" else self.errors)

    def totals(self, prefix: str = "") -> str:
        """Return the part of a summary that counts the findings, with `prefix` before each noun."""
        totals = [(self.errors, f"{prefix}error"), (self.warnings, f"{prefix}warning")]
        return ", ".join(count(*total) for total in totals if total[0]) or f"no {prefix}findings"

    def repository_path(self, path: str) -> str:
        """Return a path from the top of the repository, as code hosts expect it."""
        return posixpath.normpath(posixpath.join(self.tree.place_in_repository, path))
