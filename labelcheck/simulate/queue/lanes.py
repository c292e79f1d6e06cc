"""Draws a queue run: each host has a lane for each GPU, for each slot and for its reservation."""

from collections.abc import Sequence

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.stays import Stay
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.core.timeline import Bar, Look, Timeline
from labelcheck.simulate.queue.figures import gpu_waits, queued_at
from labelcheck.simulate.queue.model import SimJob, name_gpus


def draw(timeline: Timeline, log: Sequence[LogEvent], stays: list[Stay[SimJob]]) -> Timeline:
    end = timeline.end  # of the run; the timeline may yet be cut short
    for event in log:
        if event.kind == "enter" and timeline.has_room(event.time):
            _add_slot(timeline, stays[event.job])
        elif event.kind == "start" and timeline.has_room(event.time):
            _add_task(timeline, stays[event.job], event.task, end)
    _add_reservations(timeline, log, stays, end)
    return timeline


def _add_slot(timeline: Timeline, stay: Stay[SimJob]) -> None:
    def add(start: int, until: int, look: Look, state: str) -> None:
        detail = f"{state}\n{job.allocator} allocator; waited {in_line} for its slot"
        if until > start:
            bar = Bar(start, until, look, job.name, detail, job.workflow)
            timeline.add(stay.machine, f"slot {stay.slot + 1}", bar)

    timeline.open_machine(stay.machine)
    job, since, in_line = stay.work, stay.entered, clock_time(stay.entered - stay.arrived)
    for start, until in gpu_waits(stay):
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
        f"waited {clock_time(run.started - (queued_at(stay) or 0))} for {name_gpus(run.gpus)}"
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
