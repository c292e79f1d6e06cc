"""Runs a queue load, and checks, measures and draws the run."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from labelcheck.grouping import grouped
from labelcheck.simulate.core.clock import HOUR, MINUTE, SECOND, Progress, clock_time, to_seconds
from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.core.events import Interruption, LogEvent, MachineId, Stay
from labelcheck.simulate.core.simulation import Bar, Look, Simulation, Timeline
from labelcheck.simulate.queue.invariants import check_queue
from labelcheck.simulate.queue.model import QueueLoad, SimJob, name_gpus
from labelcheck.simulate.queue.scheduler import run_queue
from labelcheck.simulate.statistics import Figures, covered, describe, describe_runs, merged, ratio

# The outcome of a task that never started, by the outcome of its job.
_IF_NOT_STARTED = {each: each for each in get_args(Interruption)} | {"gave-up": "timed-out"}


class QueueSimulation(Simulation[SimJob]):
    noun = "task"

    def __init__(self, load: QueueLoad, progress: Progress) -> None:
        super().__init__(load.pools, load.jobs, run_queue(load, progress))
        self.load, self.size = load, load.size
        self.violations = check_queue(load, self.log)
        self._stays = [stay for (stay,) in self.histories]
        for stay in self.seated:
            for task, run in stay.runs.items():  # a job only sees a task's end at its next poll
                run.finished = min(run.finished, run.started + stay.work.tasks[task].duration)
        workflows = grouped(self._stays, lambda stay: stay.work.workflow)
        self.metrics = self._metrics(
            _wait_figures(self._stays) | _gpu_use(load.pools, self.seated),
            {name: _workflow_figures(own) for name, own in workflows.items() if name},
        )

    def entries(self) -> Iterator[dict[str, Any]]:
        for stay in self._stays:
            if_not_started = _IF_NOT_STARTED.get(stay.outcome, "never-ran")
            for position, task in enumerate(stay.work.tasks):
                run = stay.runs.get(position)
                yield {
                    "job": stay.work.name,
                    "task": task.name,
                    "host": stay.machine.name or None,
                    "queued": to_seconds(_queued_at(stay)),
                    "started": to_seconds(run.started) if run else None,
                    "finished": to_seconds(run.finished) if run else None,
                    "gpus": run.gpus if run else (),
                    "outcome": run.outcome if run else if_not_started,
                }

    def timeline(self) -> Timeline:
        """Draw a lane for each GPU and slot of a host, and one for its reservation."""
        timeline = Timeline(self.pools, self.start, self.end)
        for event in self.log:
            if event.kind == "enter" and timeline.has_room(event.time):
                _add_slot(timeline, self._stays[event.job])
            elif event.kind == "start" and timeline.has_room(event.time):
                _add_task(timeline, self._stays[event.job], event.task, self.end)
        _add_reservations(timeline, self.log, self._stays, self.end)
        return timeline


def _queued_at(stay: Stay[SimJob]) -> int | None:
    """Return when a job first asked for GPUs, or None if it never did."""
    time = stay.entered + stay.work.setup
    return time if stay.has_entered and (stay.outcome is None or time <= stay.left) else None


def _gpu_waits(stay: Stay[SimJob]) -> Iterator[tuple[int, int]]:
    """Yield the intervals in which a job held its slot with a task to start and none running."""
    if (since := _queued_at(stay)) is None:
        return
    for start, finish in merged((run.started, run.finished) for run in stay.runs.values()):
        if start > since:
            yield since, start
        since = finish
    if stay.left > since and len(stay.runs) < len(stay.work.tasks):
        yield since, stay.left


def _wait_figures(stays: list[Stay[SimJob]]) -> Figures:
    starts = [(stay, run.started) for stay in stays for run in stay.runs.values()]
    slot_time = sum(stay.slot_time for stay in stays)
    idle_time = sum(until - since for stay in stays for since, until in _gpu_waits(stay))
    return {
        "ran": len(starts),
        **describe("wait", (start - stay.arrived for stay, start in starts), SECOND),
        **describe("gpu_wait", (start - (_queued_at(stay) or 0) for stay, start in starts), SECOND),
        "slot_minutes": slot_time / MINUTE,
        "waiting_share": ratio(idle_time, slot_time),
    }


def _workflow_figures(stays: list[Stay[SimJob]]) -> Figures:
    runs = grouped((stay for stay in stays if stay.has_arrived), lambda stay: stay.work.run)
    jobs = [[(stay.arrived, stay.left, stay.slot_time) for stay in run] for run in runs.values()]
    return _wait_figures(stays) | describe_runs(jobs, SECOND)


def _gpu_use(pools: list[Pool], seated: list[Stay[SimJob]]) -> Figures:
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


def _add_slot(timeline: Timeline, stay: Stay[SimJob]) -> None:
    def add(start: int, until: int, look: Look, state: str) -> None:
        detail = f"{state}\n{job.allocator} allocator; waited {in_line} for its slot"
        if until > start:
            bar = Bar(start, until, look, job.name, detail, job.workflow)
            timeline.add(stay.machine, f"slot {stay.slot + 1}", bar)

    job, since, in_line = stay.work, stay.entered, clock_time(stay.entered - stay.arrived)
    for start, until in _gpu_waits(stay):
        add(since, start, "running", "running")
        add(start, until, "waiting", "holds the slot, and waits for GPUs")
        since = until
    if stay.outcome == "done":
        add(since, stay.left, "running", "running")
    else:
        add(since, stay.left, "failed", stay.outcome or "")


def _add_task(timeline: Timeline, stay: Stay[SimJob], position: int, end: int) -> None:
    job, task, run = stay.work, stay.work.tasks[position], stay.runs[position]
    look: Look = "failed" if run.outcome != "done" else "wasted" if task.cpu_work else "running"
    detail = (
        f"job {job.name}: {run.outcome}{', CPU work' if task.cpu_work else ''}\n"
        f"waited {clock_time(run.started - (_queued_at(stay) or 0))} for {name_gpus(run.gpus)}"
    )
    bars = [Bar(run.started, run.finished, look, task.name, detail, job.workflow)]
    if not run.is_released:
        bars.append(Bar(run.finished, end, "wasted", "leaked", f"never given back by {job.name}"))
    for gpu in run.gpus:
        for bar in bars:
            timeline.add(stay.machine, f"GPU {gpu}", bar)


def _add_reservations(
    timeline: Timeline, log: Sequence[LogEvent], stays: list[Stay[SimJob]], end: int
) -> None:
    def close(machine: MachineId, time: int, how: str) -> None:
        posted = standing.pop(machine, None)
        if posted and posted.time < timeline.end:
            job = stays[posted.job].work
            task = job.tasks[posted.task]
            detail = f"job {job.name} reserves the host for {task.gpus} GPUs{how}"
            timeline.add(machine, "reserved", Bar(posted.time, time, "reserved", task.name, detail))

    standing: dict[MachineId, LogEvent] = {}
    for event in log:
        if event.kind == "reserve":
            close(event.machine, event.time, ", until a larger task takes over")
            standing[event.machine] = event
        elif event.kind == "unreserve":
            close(event.machine, event.time, "")
    for machine in list(standing):
        close(machine, end, ", for ever")
