"""The queue scenario that runs when none is given: pushes, through the project's workflows."""

from collections import defaultdict
from typing import Any

from labelcheck.errors import LabelcheckError
from labelcheck.formats.actions.cron import timing
from labelcheck.simulate.loads.planned import (
    COST_PER_GPU_HOUR,
    PUSH_EVENTS,
    SECONDS,
    PlannedJob,
    WorkflowPlan,
)
from labelcheck.simulate.queue.scenario import DEFAULT_SETTINGS
from labelcheck.simulate.scenario.document import ScenarioDraft, clip

_PUSHES_PER_HOUR = 1
_BRANCHES = 4


def draft_scenario(plan: WorkflowPlan, hours: float | None = None) -> ScenarioDraft:
    """Return a scenario of one push, or of `hours` of pushes and scheduled workflows."""
    if not plan.jobs:
        raise LabelcheckError(
            "the project has no GPU job to simulate; name its GPU runners under [runners] in the "
            "configuration, or give --history or a SCENARIO"
        )
    pushed = [each for each in plan.jobs if _runs_on_push(each)]
    push = {"name": "push", "per_hour": _PUSHES_PER_HOUR}
    if hours:
        pushes = {**push, "hours": hours, "branches": _BRANCHES, "jobs": pushed}
        loads = [pushes, *_scheduled(plan, hours)]
        rate = f"{_PUSHES_PER_HOUR} an hour, on {_BRANCHES} branches"
        start = f"For {hours:g} h, pushes come at {rate}."
    else:
        loads = [{**push, "count": 1, "jobs": pushed or plan.jobs}]
        start = (
            "There is one push, which passes every filter; --hours N runs more, and the schedules."
            if pushed
            else "No push starts a GPU job, so each runs once."
        )
    started = {each.name for load in loads for each in load["jobs"]}
    idle = dict.fromkeys(e.entry["workflow"] for e in plan.jobs if e.name not in started)
    data = {
        "version": 1,
        "hosts": list(plan.hosts.values()),
        "queue": DEFAULT_SETTINGS,
        "load": [{**load, "jobs": _entries(load["jobs"])} for load in loads if load["jobs"]],
    }
    assumptions = [
        start,
        *([f"Left out, as nothing here starts them: jobs of {', '.join(idle)}."] if idle else ()),
        f"A task takes {SECONDS['min']} to {SECONDS['max']} s.",
        f"Jobs with no GPU take no time. A GPU costs {COST_PER_GPU_HOUR:.2f} an hour.",
        *plan.guesses,
    ]
    return ScenarioDraft(data, assumptions)


def _runs_on_push(planned: PlannedJob) -> bool:
    """Return whether an ordinary push starts a job. A push of a tag is a release."""
    events, push = set(planned.job.events), planned.workflow.triggers.get("push")
    if push and "tags" in push.filters and not any("branches" in each for each in push.filters):
        events.discard("push")
    return not events.isdisjoint(PUSH_EVENTS)


def _entries(jobs: list[PlannedJob]) -> list[dict[str, Any]]:
    """Return the jobs' entries, without their needs for jobs that this event does not start."""
    names = {each.name for each in jobs}
    entries = [dict(each.entry) for each in jobs]
    for entry in entries:
        if needs := [name for name in entry.pop("needs", ()) if name in names]:
            entry["needs"] = needs
    return entries


def _scheduled(plan: WorkflowPlan, hours: float) -> list[dict[str, Any]]:
    by_cron: dict[str, list[PlannedJob]] = defaultdict(list)
    for each in plan.jobs:
        if "schedule" in each.job.events:
            for cron in dict.fromkeys(each.workflow.triggers["schedule"].crons):
                by_cron[clip(" ".join(cron.split()))].append(each)
    timed = ((cron, *times, jobs) for cron, jobs in by_cron.items() if (times := timing(cron)))
    return [
        {"name": f"cron {cron}", "at": at, "every": every, "hours": hours - at / 3600, "jobs": jobs}
        for cron, at, every, jobs in timed
        if at < hours * 3600 - 1
    ]
