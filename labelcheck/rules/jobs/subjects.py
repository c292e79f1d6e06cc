"""The subjects of the rules about workflow jobs, and the form of their findings."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from labelcheck.analysis.facts import Chain
from labelcheck.ci.model import Job, Leg, Workflow, WorkflowEdits, Workflows
from labelcheck.config import Config
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.reasons import Assumption

# A short command that fits in single quotes, and splices in no expression but the matrix's.
_QUOTABLE = re.compile(r"(?!.*\$\{\{(?! matrix\.))[^']{1,100}")


class JobRun(NamedTuple):
    """One way in which a job may run, in its project."""

    leg: Leg
    workflows: Workflows
    config: Config
    edits: WorkflowEdits
    siblings: tuple[Leg, ...]  # every way in which its job may run

    @property
    def host(self) -> str:
        return f"`{self.leg.runner.host}`" if self.leg.runner.host else "its runner"

    def problem(
        self,
        chain: Chain,
        message: str,
        effect: str,
        cure: str,
        *more: Note,
        assumption: Assumption | None = None,
    ) -> Problem:
        """Return a problem at the chain's first line, with the rest of the chain as notes."""
        related: dict[tuple[str, int], Note] = {}
        for note in (*chain, *more, *self.leg.callers):
            related.setdefault((note.span.path, note.span.line), note)
        return Problem(
            chain[0].span, message, tuple(related.values())[1:], effect, cure, assumption=assumption
        )

    def queue_call(self, gpus: int | None, start: Chain = ()) -> str:
        """Return a call of the queue. With `start`, it quotes the command that runs from there."""
        queue = self.config.gpu_queue
        command = self._command_from(start[0].span.line) if start else ""
        if not _QUOTABLE.fullmatch(command):
            command = "COMMAND"
        if not queue.has_task_syntax:
            return f"{queue.command} ... {command}"
        if len({leg.gpus_needed for leg in self.siblings}) > 1:
            gpus = None  # no one number suits every leg
        script = self.workflows.queue_script or queue.command
        return f"python3 {script} --task {gpus or 'RANKS'} {self.leg.job} '{command}'"

    def _command_from(self, line: int) -> str:
        """Return the text of the first GPU work from a line on, or else of the first program."""
        work = [each.chain[0].span for each in self.leg.work]
        programs = [each.chain[0].span for each in self.leg.trace.all("program")]
        first = next((span for span in (*work, *programs) if span.line >= line), None)
        return next((text for span, text in self.leg.commands if span == first), "")


class WorkflowRun(NamedTuple):
    workflow: Workflow
    jobs: list[Job]
    edits: WorkflowEdits
    is_cancelled_by_action: bool  # some workflow has a step that cancels earlier runs


def workflow_runs(project: Project) -> Iterator[WorkflowRun]:
    workflows = project.workflows
    is_cancelled = any(each.cancels_by_action for each in workflows.by_path.values())
    for path, jobs in groupby(workflows.jobs, key=lambda job: job.path):
        yield WorkflowRun(workflows.by_path[path], list(jobs), project.workflow_edits, is_cancelled)


def job_runs(project: Project) -> Iterator[JobRun]:
    """Yield each way in which each job may run. A called workflow is checked in its own file."""
    workflows = project.workflows
    for job in workflows.jobs:
        for leg in job.own_readings:
            yield JobRun(leg, workflows, project.config, project.workflow_edits, job.readings)
