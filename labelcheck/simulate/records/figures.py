"""The figures of job records, by pool, workflow and job."""

from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.errors import LabelcheckError
from labelcheck.grouping import grouped
from labelcheck.simulate.records.joining import Usage
from labelcheck.simulate.records.model import QueueLog
from labelcheck.simulate.statistics import (
    Figures,
    Labels,
    covered,
    describe,
    describe_runs,
    most_at_once,
    ratio,
)

_HANDOVER = 30  # seconds for which one runner's jobs may seem to overlap
_LOSSES = {"cancelled_minutes": ("cancelled",), "failed_minutes": ("failure", "timed_out")}


class Measured(NamedTuple):
    start: float | None
    end: float | None
    pools: dict[Labels, Figures]
    workflows: dict[str, Figures]
    jobs: dict[tuple[str, str], Figures]  # by workflow and name
    tasks: dict[str, Figures]  # of the queue's logs


def measure(usages: Sequence[Usage], logs: Sequence[QueueLog]) -> Measured:
    workflows = grouped(usages, lambda each: each.record.workflow)
    jobs = grouped(usages, lambda each: (each.record.workflow, each.record.name))
    tasks = grouped((task for log in logs for task in log.tasks), lambda task: task.name)
    return Measured(
        start=min((each.record.created for each in usages), default=None),
        end=max((each.record.completed for each in usages), default=None),
        pools=measure_pools(usages),
        workflows={key: _common_figures(own) | _run_figures(own) for key, own in workflows.items()},
        jobs={key: _common_figures(own) | _job_figures(own) for key, own in jobs.items()},
        tasks={
            name: {"ran": len(own), **describe("gpu_wait", (task.waited for task in own))}
            for name, own in tasks.items()
        },
    )


def measure_pools(usages: Sequence[Usage]) -> dict[Labels, Figures]:
    period = max(u.record.completed for u in usages) - usages[0].record.created if usages else 0
    pools = grouped(usages, lambda each: each.record.labels)
    return {
        labels: _common_figures(pools[labels]) | _pool_figures(pools[labels], period)
        for labels in sorted(pools)
    }


def measure_halves(
    usages: Sequence[Usage], logs: Sequence[QueueLog], time: float
) -> list[Measured]:
    """Measure the runs that began before a time, and those after it. Raises LabelcheckError."""
    starts = {each.record.run: each.record.created for each in reversed(usages)}
    runs = grouped(usages, lambda each: starts[each.record.run] >= time)
    calls = grouped((log for log in logs if log.queued), lambda log: (log.queued or 0) >= time)
    for is_after in (False, True):
        if is_after not in runs and is_after not in calls:
            raise LabelcheckError(f"no run began {'after' if is_after else 'before'} that time")
    return [measure(runs[is_after], calls[is_after]) for is_after in (False, True)]


def runners_of(usages: Sequence[Usage]) -> int:
    """Return the most jobs that ran at once. A runner runs one job, whatever the clocks say."""
    by_runner = grouped((each.record for each in usages), lambda record: record.runner)
    most = most_at_once((each.record.started, each.record.completed) for each in usages)
    # Ephemeral runners may all have one name, which shows as jobs that overlap under that name.
    stays = (
        [(r.started + _HANDOVER, r.completed) for r in own if r.duration > _HANDOVER]
        for own in by_runner.values()
    )
    names_are_unique = "" not in by_runner and all(most_at_once(own) <= 1 for own in stays)
    return max(1, min(most, len(by_runner)) if names_are_unique else most)


def _common_figures(usages: Sequence[Usage]) -> Figures:
    records = [each.record for each in usages]
    slot_time = sum(record.duration for record in records)
    measured = [each for each in usages if each.tasks]
    idle_time = sum(each.gpu_wait for each in measured)
    return {
        "jobs": len(records),
        **describe("runner_wait", (record.wait for record in records)),
        **describe("gpu_wait", (task.waited for each in measured for task in each.tasks)),
        "slot_minutes": slot_time / 60,
        "waiting_share": ratio(idle_time, slot_time) if measured else None,
        **{
            key: sum(record.duration for record in records if record.conclusion in ends) / 60
            for key, ends in _LOSSES.items()
        },
    }


def _pool_figures(usages: Sequence[Usage], period: float) -> Figures:
    runners, busy = runners_of(usages), sum(each.record.duration for each in usages)
    return {
        "runners": runners,
        "utilisation": ratio(busy, runners * period),
        "gpu_utilisation": _gpu_utilisation(usages, runners),
    }


def _gpu_utilisation(usages: Sequence[Usage], runners: int) -> float | None:
    """Return GPU use while the host has a job, for one shared host whose work is all known."""
    host = next((each.leg.runner for each in usages if each.leg and each.leg.runner.shared), None)
    if not (host and host.gpus) or runners > (host.slots or runners):
        return None
    if any(not each.tasks and (each.leg is None or each.leg.trace.acquisitions) for each in usages):
        return None
    used = sum(task.gpus * (task.ran or 0) for each in usages for task in each.tasks)
    return ratio(used, host.gpus * covered((u.record.started, u.record.completed) for u in usages))


def _run_figures(usages: Sequence[Usage]) -> Figures:
    runs = grouped((each.record for each in usages), lambda record: record.run).values()
    jobs = [[(job.created, job.completed, job.duration) for job in run] for run in runs]
    return {"runs": len(runs), **describe_runs(jobs)}


def _job_figures(usages: Sequence[Usage]) -> Figures:
    leg, durations = usages[0].leg, (each.record.duration for each in usages)
    return {"gpus": leg.gpus_needed if leg else None, **describe("duration", durations)}
