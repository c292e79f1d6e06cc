"""The edits of `fix --workflows`. Each is a unit, which is planned only when a finding needs it."""

import posixpath
import re
from collections.abc import Callable
from functools import partial

from labelcheck.ci.gpus.trace import Claim
from labelcheck.ci.model import GroupRequest, JobToCancel, Workflow, Workflows
from labelcheck.config import GpuQueue
from labelcheck.files.reads import RunUnit
from labelcheck.files.tree import Tree
from labelcheck.findings import Fix
from labelcheck.formats.actions.documents import Documents


class WorkflowEdits:
    """The fixes that `fix --workflows` would make, or withhold."""

    def __init__(
        self, tree: Tree, queue: GpuQueue, run_unit: RunUnit, workflows: Callable[[], Workflows]
    ) -> None:
        self._tree = tree
        self._queue = queue
        self._run_unit = run_unit
        self._workflows = workflows
        self._documents = Documents(tree)

    def group(self, path: str) -> Fix:
        """Return the fix that adds a cancelling concurrency group to a workflow."""
        workflows = self._workflows()
        can_release = workflows.release_script is not None
        jobs = tuple(
            JobToCancel(
                job.name, job.events, can_release and any(leg.unreleased for leg in job.readings)
            )
            for job in workflows.jobs
            if job.path == path
        )
        request = GroupRequest(path, jobs, _has_unique_name(workflows.by_path[path], workflows))
        fix: Fix = self._run_unit("group edit", request, partial(self._plan_group, request))
        return fix

    def _plan_group(self, request: GroupRequest) -> Fix:
        from labelcheck.ci.rewriting.concurrency import add_concurrency

        return add_concurrency(request, self._documents.workflow(request.path), self._tree)

    def move(self, path: str, job: str, claim: Claim) -> tuple[Fix, str]:
        """Return the fix that moves a job from an allocator to the queue, and its new script."""
        plan = partial(self._plan_move, path, job, claim)
        move: tuple[Fix, str] = self._run_unit("queue edit", (path, job, claim), plan)
        return move

    def _plan_move(self, path: str, name: str, claim: Claim) -> tuple[Fix, str]:
        from labelcheck.ci.rewriting.queue_move import move_to_queue

        workflows = self._workflows()
        job = next(job for job in workflows.jobs if (job.path, job.name) == (path, name))
        roots = {each: self._documents.workflow(each) for each in workflows.by_path}
        return move_to_queue(job, claim, workflows, self._queue, roots, self._tree)


def _has_unique_name(workflow: Workflow, workflows: Workflows) -> bool:
    """Return whether a workflow's file name can start a group's name. GitHub ignores case."""
    name = posixpath.basename(workflow.path).lower()
    return bool(re.fullmatch(r"\w[\w.-]*", name)) and not any(
        name in (posixpath.basename(other.path).lower(), other.name.lower(), *other.group_prefixes)
        for other in workflows.by_path.values()
        if other.path != workflow.path
    )
