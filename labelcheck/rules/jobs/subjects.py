"""The subjects of the rules about workflow jobs, and the form of their findings."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from labelcheck.analysis.facts import Chain
from labelcheck.ci.gpus.trace import GpuWork
from labelcheck.ci.model import Job, Leg, Workflow, Workflows
from labelcheck.ci.rewriting.edits import WorkflowEdits
from labelcheck.config import Config
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.reasons import Assumption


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

    def assumes_own_gpus(self, work: GpuWork) -> bool:
        """Return whether work in a container with all GPUs assumes that they are its runner's.

        Its indices then start from 0, or stay below the number that a runner without `slots` has.
        """
        runner, gpus = self.leg.runner, work.sees.gpus
        if self.workflows.has_queue or work.sees.mentions_grant or work.sees.is_everything:
            return False
        used = {index for each in self.leg.work for index in each.sees.gpus or ()}
        limit = runner.gpus if runner.gpus and not runner.slots else len(used)
        return bool(gpus and work.container_has_all and max(gpus) < limit)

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
        if assumption and not assumption.setting:
            assumption = assumption._replace(setting=self.leg.runner.host or "")
        related: dict[tuple[str, int], Note] = {}
        for note in (*chain, *more, *self.leg.callers):
            related.setdefault((note.span.path, note.span.line), note)
        return Problem(
            chain[0].span, message, tuple(related.values())[1:], effect, cure, assumption=assumption
        )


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
