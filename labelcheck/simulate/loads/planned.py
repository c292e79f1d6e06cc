"""The hosts and the GPU jobs of a project's workflows, in a scenario's terms."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.ci.model import Job, Leg, Workflow, Workflows
from labelcheck.errors import InputError, count
from labelcheck.formats.actions.triggers import PULL_REQUEST_EVENTS, RUN
from labelcheck.grouping import grouped
from labelcheck.simulate.scenario.document import clip
from labelcheck.unknowns import is_known, show

PUSH_EVENTS = (*PULL_REQUEST_EVENTS, "push", "merge_group", "workflow_run")
SECONDS = {"min": 120, "max": 480}
_SHARED_GPUS, _SHARED_SLOTS = 8, 4
_AUTOSCALE = {"min": 0, "max": 4, "boot": 120}
COST_PER_GPU_HOUR = 1


class PlannedJob(NamedTuple):
    """A leg that runs on a GPU machine."""

    name: str
    leg: Leg
    job: Job  # the job that the event starts, which may call the leg's workflow
    workflow: Workflow
    entry: dict[str, Any]  # the leg as a scenario lists it


class WorkflowPlan(NamedTuple):
    hosts: dict[str, dict[str, Any]]  # by name
    jobs: list[PlannedJob]
    guesses: list[str]


def plan_of(workflows: Workflows) -> WorkflowPlan:
    jobs = list(_gpu_jobs(workflows))
    by_host = grouped((each.leg for each in jobs), _host_name)
    hosts = {name: _host_entry(name, legs) for name, legs in by_host.items()}
    needs, links = _Needs(workflows, jobs), 0
    for run in jobs:
        needed = needs.of(run)
        links += len(needed)
        if links > limits.PLANNED_NEEDS:
            raise InputError(run.job.span, f"more than the limit of {limits.PLANNED_NEEDS:,} needs")
        run.entry.update(_job_entry(run, hosts[_host_name(run.leg)], needed), **_constraints(run))
    guesses = [note for name, legs in by_host.items() for note in _guesses(hosts[name], legs)]
    return WorkflowPlan(hosts, jobs, guesses)


def _constraints(run: PlannedJob) -> dict[str, Any]:
    """Return the keys for a leg's timeout, its `max-parallel` and its concurrency groups."""
    leg, job, workflow, keys = run.leg, run.job, run.workflow, dict[str, Any]()
    if leg.timeout_minutes and 0 < leg.timeout_minutes < 1e8:
        keys["timeout"] = leg.timeout_minutes * 60
    if job.max_parallel and 0 < job.max_parallel < len(job.legs) and not job.calls:
        keys |= {"matrix": f"{_workflow_name(job)}/{job.name}", "max_parallel": job.max_parallel}
    event = next((each for each in PUSH_EVENTS if each in job.events), "schedule")
    holders = {"workflow_concurrency": workflow.concurrency, "concurrency": leg.concurrency}
    for key, concurrency in holders.items():
        group = concurrency.groups[event] if concurrency else None
        # A group whose name contains the run's id, or an unknown value, may never be shared.
        if group and group.name and RUN not in group.name and is_known(group.name):
            keys[key] = {"group": clip(group.name), "cancel_in_progress": bool(group.cancels)}
            if group.keeps_waiting:
                keys[key]["queue"] = "max"
    return keys


def _gpu_jobs(workflows: Workflows) -> Iterator[PlannedJob]:
    namesakes = Counter[str]()
    for job in workflows.jobs:
        for leg in job.legs:
            is_remote = any(call.remote for call in leg.trace.queue_calls)
            if leg.is_run_of(job) and leg.gpu and not is_remote:
                caller = f"{job.name}/" if job.calls else ""
                name = clip(show(f"{_workflow_name(job)}/{caller}{leg.name}"))
                workflow = workflows.by_path[job.path]
                yield PlannedJob(numbered(name, namesakes), leg, job, workflow, entry={})


def numbered(name: str, seen: Counter[str]) -> str:
    """Return `name` the first time, and then `name #2` and so on."""
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} #{seen[name]}"


def _workflow_name(job: Job) -> str:
    return PurePosixPath(job.path).stem


class _Needs:
    """Finds the GPU legs that a leg waits for, also through jobs that use no GPU."""

    def __init__(self, workflows: Workflows, runs: list[PlannedJob]) -> None:
        self._jobs = {(job.path, job.name): job for job in workflows.jobs}
        self._runs = dict(grouped(runs, lambda run: (run.job.path, run.job.name)))

    def of(self, run: PlannedJob) -> list[str]:
        job, leg = run.job, run.leg
        outer = (self._runs.get((job.path, name), []) for name in self._needed_jobs(job))
        needed = [other.name for runs in outer for other in runs]
        if job.calls and (inner := self._jobs.get((leg.path, leg.job))):
            earlier = self._needed_jobs(inner)
            siblings = self._runs[job.path, job.name]
            needed += [s.name for s in siblings if s.leg.path == leg.path and s.leg.job in earlier]
        return needed

    def _needed_jobs(self, job: Job) -> dict[str, None]:
        """Return the jobs that a job needs, and what those without a GPU leg need in turn."""
        found: dict[str, None] = {}
        pending = list(job.needs)
        for name in pending:
            other = self._jobs.get((job.path, name))
            if other and name not in found:
                found[name] = None
                if (job.path, name) not in self._runs:
                    pending += other.needs
        return found


def _host_name(leg: Leg) -> str:
    return clip((leg.runner.host or "runner").lower())


def _known_gpus(legs: list[Leg]) -> int | None:
    return max((leg.runner.gpus for leg in legs if leg.runner.gpus is not None), default=None)


def _host_entry(name: str, legs: list[Leg]) -> dict[str, Any]:
    is_shared = any(leg.runner.shared for leg in legs)
    gpus = _known_gpus(legs)
    if gpus is None:
        gpus = max(_SHARED_GPUS if is_shared else 1, *(leg.gpus_needed or 0 for leg in legs))
    slots = max(leg.runner.slots or 0 for leg in legs) or _SHARED_SLOTS
    size = {"slots": slots} if is_shared else {"autoscale": _AUTOSCALE}
    return {"name": name, "gpus": gpus, **size, "cost_per_hour": gpus * COST_PER_GPU_HOUR}


def _guesses(host: dict[str, Any], legs: list[Leg]) -> Iterator[str]:
    """Yield what is assumed about a host and its jobs, where the project's files do not say."""
    name = f"`{host['name']}`"
    if _known_gpus(legs) is None:
        yield f"{name} has {count(host['gpus'], 'GPU')}."
    if "autoscale" in host:
        most, boot = _AUTOSCALE["max"], _AUTOSCALE["boot"]
        yield f"{name} is up to {most} machines, which boot in {boot} s and run one job each."
    elif not any(leg.runner.slots for leg in legs):
        yield f"{name} has {host['slots']} slots."
    if any(claim.kind != "allocator" for leg in legs for claim in leg.claims):
        yield f"On {name}, locks, polls, picks and fixed indices work like the legacy allocator."
    sizes = [task.ranks for leg in legs for task in leg.tasks]
    if None in sizes + [leg.gpus_needed for leg in legs if leg.claims]:
        yield f"On {name}, a request whose size could not be read is for 1 GPU."


def _job_entry(run: PlannedJob, host: dict[str, Any], needs: list[str]) -> dict[str, Any]:
    leg = run.leg
    own_name = clip(show(leg.name))
    if leg.tasks:
        allocator = "queue"
        sizes = [(clip(show(task.name)) or "task", task.ranks or 1) for task in leg.tasks]
    elif leg.claims:
        allocator, sizes = "legacy", [(own_name, leg.requested_gpus or leg.gpus_needed or 1)]
    elif "autoscale" in host:
        allocator, sizes = "none", [(own_name, max(host["gpus"], leg.gpus_needed or 0))]
    else:  # on a shared host, it bypasses the queue or else only takes up a slot
        allocator, sizes = "none", [(own_name, (leg.gpus_needed or 1) if leg.local_work else 0)]
    return {
        "name": run.name,
        "workflow": _workflow_name(run.job),
        "runs_on": host["name"],
        **({"needs": needs} if needs else {}),
        "allocator": allocator,
        **({"release": False} if leg.unreleased else {}),
        "tasks": [{"name": name, "gpus": gpus, "seconds": SECONDS} for name, gpus in sizes],
    }
