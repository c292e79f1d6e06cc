"""The figures of a queue run, for the whole run and for each workflow."""

from collections.abc import Iterator

from labelcheck.simulate.core.pools import Pool
from labelcheck.simulate.core.stays import Stay
from labelcheck.simulate.core.ticks import HOUR, MINUTE, SECOND
from labelcheck.simulate.queue.model import SimJob
from labelcheck.simulate.statistics import (
    Figures,
    covered,
    describe,
    describe_runs,
    grouped,
    merged,
    ratio,
)


def queued_at(stay: Stay[SimJob]) -> int | None:
    """Return when a job first asked for GPUs, or None if it never did."""
    time = stay.entered + stay.work.setup
    return time if stay.has_entered and (stay.outcome is None or time <= stay.left) else None


def gpu_waits(stay: Stay[SimJob]) -> Iterator[tuple[int, int]]:
    """Yield the intervals in which a job held its slot with a task to start and none running."""
    if (since := queued_at(stay)) is None:
        return
    for start, finish in merged((run.started, run.finished) for run in stay.runs.values()):
        if start > since:
            yield since, start
        since = finish
    if stay.left > since and len(stay.runs) < len(stay.work.tasks):
        yield since, stay.left


def waiting(stays: list[Stay[SimJob]]) -> Figures:
    starts = [(stay, run.started) for stay in stays for run in stay.runs.values()]
    slot_time = sum(stay.slot_time for stay in stays)
    idle_time = sum(until - since for stay in stays for since, until in gpu_waits(stay))
    return {
        "ran": len(starts),
        **describe("wait", (start - stay.arrived for stay, start in starts), SECOND),
        **describe("gpu_wait", (start - (queued_at(stay) or 0) for stay, start in starts), SECOND),
        "slot_minutes": slot_time / MINUTE,
        "waiting_share": ratio(idle_time, slot_time),
    }


def of_workflow(stays: list[Stay[SimJob]]) -> Figures:
    runs = grouped((stay for stay in stays if stay.has_arrived), lambda stay: stay.work.run)
    jobs = [[(stay.arrived, stay.left, stay.slot_time) for stay in run] for run in runs.values()]
    return waiting(stays) | describe_runs(jobs, SECOND)


def gpu_use(pools: list[Pool], seated: list[Stay[SimJob]]) -> Figures:
    """Return how the GPUs were used. Utilisation counts only the time when a host has a job."""
    held = {True: 0, False: 0}  # GPU time, by whether CPU work held it
    for stay in seated:
        for task, run in stay.runs.items():
            held[stay.work.tasks[task].cpu_work] += len(run.gpus) * (run.finished - run.started)
    offered = sum(
        pools[machine.pool].gpus * covered((stay.entered, stay.left) for stay in own)
        for machine, own in grouped(seated, lambda stay: stay.machine).items()
    )
    return {"gpu_utilisation": ratio(held[False], offered), "cpu_work_gpu_hours": held[True] / HOUR}
