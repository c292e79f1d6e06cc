"""What a check has to report, in whichever format."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from labelcheck import checker
from labelcheck.errors import count, listed
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Finding
from labelcheck.formats.baseline import BaselineEntry, subtract
from labelcheck.project import Project
from labelcheck.report.causes import causes_of
from labelcheck.report.report import Report
from labelcheck.report.terminal import printable
from labelcheck.rules.coverage import unreadable_file
from labelcheck.scope import is_under, narrow, touches, unneeded_among
from labelcheck.source import Source


class _Fields(NamedTuple):
    project: Project
    findings: list[Finding]
    summary: checker.Summary
    elsewhere: int  # findings that the PATHs leave out
    accepted: int  # findings that the baseline holds
    unneeded: list[BaselineEntry]  # the baseline's entries that no finding matches
    silenced: int  # findings that an ignore hides
    blind_spots: list[BlindSpot]
    hints: list[Finding]
    shows_hints: bool = False  # JSON always lists them
    shows_each: bool = False  # even the findings that share a cause


class Result(_Fields, Report):
    @property
    def tree(self) -> Tree:
        return self.project.tree

    def source(self, path: str) -> Source | None:
        return self.project.source(path)

    @property
    def is_clean(self) -> bool:
        return not (self.shown or self.blind_spots or self.summary.manifest_absent)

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
        if summary.judged_as_built:
            gaps += f"; {summary.judged_as_built:,} judged as built"
        if summary.workers_without_image is not None and summary.workers:
            gaps += f"; {count(summary.workers_without_image, 'worker')} had no image to compare"
        outcome = self.totals()
        if (causes := len(causes_of(self.findings))) < len(self.findings):
            outcome += f", from {count(causes, 'cause')}"
        others = [(self.accepted, "in the baseline"), (self.elsewhere, "outside the paths given")]
        outcome += "".join(f"; {number:,} more {where}" for number, where in others if number)
        outcome += f"; {self.silenced:,} silenced" if self.silenced else ""
        outcome += self.hint_clause()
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
    shows_hints: bool = False,
) -> Result:
    outcome = outcome or checker.run_rules(project)
    new = everything = outcome.findings
    hints, unmatched = outcome.hints, Counter[BaselineEntry]()
    if accepted:
        new, unmatched = subtract(everything, accepted, project.source)
        hints, unmatched = subtract(hints, unmatched, project.source)
    findings = narrow(project, new, scopes) if scopes else new
    elsewhere = len(new) - len(findings)
    summary = checker.summarise(project)
    blind_spots = project.blind_spots()
    if outcome.has_run(unreadable_file.name):
        findings = [*findings, *checker.unread_path_findings(project, scopes)]
    else:  # The selected rules did not see these files, and the run must still say so.
        unread = [BlindSpot(each.span, f"not checked: {each.cause}") for each in project.faults]
        blind_spots = [*blind_spots, *unread]
    return Result(
        project=project,
        findings=sorted(findings, key=lambda finding: finding.span.start),
        summary=summary,
        elsewhere=elsewhere,
        accepted=len(everything) - len(new) + len(outcome.hints) - len(hints),
        unneeded=unneeded_among(
            (each for each in unmatched if outcome.has_run(each.rule)), project
        ),
        silenced=sum(is_under(each.span.path, scopes) for each in outcome.silenced),
        blind_spots=blind_spots,
        hints=[each for each in hints if touches(each, scopes)],
        shows_hints=shows_hints,
    )
