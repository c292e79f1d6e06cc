"""Finds the project's workflows and its queue, and joins the results of their analyses."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from labelcheck.ci.model import AnalysedWorkflow, Job, JobKey, Leg, WorkflowKey, Workflows
from labelcheck.ci.runners.registry import Runners
from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree

# Takes the arguments of `WorkflowAnalyser.analyse`.
Analyse = Callable[[str, tuple[str, ...] | None], AnalysedWorkflow]

_CALLED = re.compile(rb"\./(\.github/workflows/[\w.-]++)")
_SECONDS_PER_BYTE = 1e-6  # Scripts and matrices may take ten times as long.


def least_seconds(tree: Tree, path: str) -> float:
    """Return a low estimate of a workflow's analysis, from its size and that of those it calls."""

    def size() -> int:
        own = tree.glance(path)
        return len(own) + sum(len(tree.glance(each.decode())) for each in _CALLED.findall(own))

    return tree.recorder.aside(size) * _SECONDS_PER_BYTE


def join_workflows(tree: Tree, config: Config, analyse: Analyse) -> Workflows:
    """Return all jobs, each with the legs that its callers give it and with its runners.

    A runner can be described only here, because any workflow may show that its host is shared.
    """
    listed = [
        path
        for path in tree.files_under(".github/workflows/")
        if path.count("/") == 2 and path.endswith((".yml", ".yaml"))
    ]
    paths = [path for path in listed if not config.excludes(path)]
    own = {path: analyse(path, None) for path in paths}
    by_path = {path: each.workflow for path, each in own.items() if each.workflow}
    reusable = {path for path, workflow in by_path.items() if workflow.is_only_called}
    called = reusable & {job.calls for each in own.values() for job in each.jobs}
    legs: dict[JobKey, list[Leg]] = defaultdict(list)
    checks: dict[JobKey, list[str]] = defaultdict(list)
    origins: dict[str, list[WorkflowKey]] = {path: [(path, None)] for path in paths}
    faults = [fault for each in own.values() for fault in each.faults]
    # A reusable workflow is read as its callers use it. The jobs that none reaches come last.
    for path in sorted(paths, key=lambda path: path in called):
        part = own[path]
        unreached = tuple(job.name for job in part.jobs if not legs[path, job.name])
        analysis: WorkflowKey = (path, None)
        if path in reusable and unreached:
            analysis = (path, unreached)
            part = analyse(*analysis)
            faults += part.faults
        for reached in dict.fromkeys([path, *(key[0] for key in part.legs)]):
            origins.setdefault(reached, []).append(analysis)
        for key in part.legs:
            legs[key] += part.legs[key]
            checks[key] += part.checks[key]

    acquiring = (leg for found in legs.values() for leg in found if leg.trace.acquisitions)
    contested = [leg.selectors[0] for leg in acquiring if len(leg.selectors) == 1]
    runners = Runners(config.runners, contested)
    queue = _find_script(tree, config, config.gpu_queue.command.partition(" ")[0])
    return Workflows(
        paths=paths,
        jobs=[
            _with_legs(job, legs[path, job.name], checks[path, job.name], runners)
            for path in paths
            for job in own[path].jobs
        ],
        faults=[InputError(*fault) for fault in dict.fromkeys(faults)],
        ignores=[ignore for each in own.values() for ignore in each.ignores],
        has_queue=config.queue_configured or queue is not None,
        queue_script=queue,
        release_script=_find_script(tree, config, config.gpu_queue.release),
        shared_hosts=runners.shared_hosts() if paths else {},
        by_path=by_path,
        origins=origins,
        excluded=[path for path in listed if path not in own],
    )


def _with_legs(job: Job, legs: Sequence[Leg], checks: Sequence[str], runners: Runners) -> Job:
    legs = [leg._replace(runner=runners.describe(leg.selectors)) for leg in legs]
    return job._replace(
        legs=tuple(leg for leg in legs if leg.is_default),
        readings=tuple(leg for leg in legs if leg.is_enabled),
        checks=tuple(dict.fromkeys(checks)),
    )


def _find_script(tree: Tree, config: Config, name: str) -> str | None:
    """Return the file of that name nearest to the root, outside any nested project's `.github`."""
    wanted = "/" + posixpath.normpath(name)
    found = [
        path
        for path in tree.files_called(posixpath.basename(wanted))
        if f"/{path}".endswith(wanted) and "/.github/" not in path and not config.excludes(path)
    ]
    return min(found, key=lambda path: (path.count("/"), path), default=None)
