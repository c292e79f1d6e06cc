"""What a check has to report, in whichever format."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from labelcheck import checker
from labelcheck.errors import count
from labelcheck.findings import BlindSpot, Finding
from labelcheck.formats.baseline import BaselineEntry, subtract
from labelcheck.project import Project
from labelcheck.report.terminal import listed, printable
from labelcheck.scope import is_under, narrow, unneeded_among


class Result(NamedTuple):
    project: Project
    findings: list[Finding]
    summary: checker.Summary
    elsewhere: int  # findings that the PATHs leave out
    accepted: int  # findings that the baseline holds
    unneeded: list[BaselineEntry]  # the baseline's entries that no finding matches
    silenced: int  # findings that an ignore hides
    blind_spots: list[BlindSpot]

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.findings)

    @property
    def warnings(self) -> int:
        return len(self.findings) - self.errors

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.blind_spots or self.summary.manifest_absent)

    @property
    def errors_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: finding.severity != "error")

    def repository_path(self, path: str) -> str:
        """Return a path from the top of the repository, as code hosts expect it."""
        return posixpath.normpath(posixpath.join(self.project.tree.place_in_repository, path))

    def sentence(self) -> str:
        """Return the summary: what was checked, against what, and with which outcome."""
        summary = self.summary
        unjudged = {
            "workers": summary.unjudged_workers,
            "images": summary.unjudged_images,
            "workloads": summary.unjudged_workloads,
            "jobs": summary.unjudged_jobs,
        }
        gaps = f"{sum(unjudged.values()):,} could not be judged"
        if commands := [f"`labelcheck {name}`" for name, number in unjudged.items() if number]:
            gaps += f": see {listed(commands)}"
        if self.blind_spots:
            gaps += f"; {count(len(self.blind_spots), 'blind spot')}"
        if summary.workers_without_image is not None:
            gaps += f"; {count(summary.workers_without_image, 'worker')} had no image to compare"
        totals = [(self.errors, "error"), (self.warnings, "warning")]
        outcome = ", ".join(count(*total) for total in totals if total[0]) or "no findings"
        others = [(self.accepted, "in the baseline"), (self.elsewhere, "outside the paths given")]
        outcome += "".join(f"; {number:,} more {where}" for number, where in others if number)
        outcome += f"; {self.silenced:,} silenced" if self.silenced else ""
        return f"Checked {self.subjects()}{self._against()} ({gaps}): {outcome}."

    def subjects(self) -> str:
        summary = self.summary
        counts = {
            "worker": summary.workers,
            "other image" if summary.workers else "image": summary.images,
            "workload": summary.workloads,
            "job": summary.jobs,
        }
        return listed([count(n, noun) for noun, n in counts.items() if n] or ["0 jobs"])

    def _against(self) -> str:
        if self.summary.manifest_absent:
            return " without the optional manifest, which is absent"
        if self.summary.manifest:
            return f" against {printable(self.summary.manifest)}"
        return " with no manifest" if self.summary.workers else ""


def result_of(
    project: Project,
    scopes: Sequence[str] = (),
    accepted: Counter[BaselineEntry] | None = None,
    outcome: checker.CheckOutcome | None = None,
) -> Result:
    outcome = outcome or checker.run_rules(project)
    new = everything = outcome.findings
    unmatched: Counter[BaselineEntry] = Counter()
    if accepted:
        new, unmatched = subtract(everything, accepted, project.source)
    findings = narrow(project, new, scopes) if scopes else new
    elsewhere = len(new) - len(findings)
    summary = checker.summarise(project)
    findings = [*findings, *checker.unread_path_findings(project, scopes)]
    findings.sort(key=lambda finding: finding.span.start)
    return Result(
        project=project,
        findings=findings,
        summary=summary,
        elsewhere=elsewhere,
        accepted=len(everything) - len(new),
        unneeded=unneeded_among(unmatched, project),
        silenced=sum(is_under(each.span.path, scopes) for each in outcome.silenced),
        blind_spots=project.blind_spots(),
    )
