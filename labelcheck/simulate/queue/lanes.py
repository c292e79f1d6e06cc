"""A queue run's timeline: for each host, a lane per GPU, per slot and for its reservation."""

from collections.abc import Sequence

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.metrics import extent
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.core.timeline import Bar, Look, Timeline
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.records import JobRecord


def draw(workload: QueueLoad, log: Sequence[LogEvent], records: list[JobRecord]) -> Timeline:
    timeline = Timeline(*extent(log))
    end = timeline.end
    for event in log:
        if event.kind == "enter" and timeline.has_room(event.time):
            timeline.open_machine(event.machine, workload.hosts[event.machine.pool])
            _add_slot(timeline, records[event.job], end)
        elif event.kind == "start" and timeline.has_room(event.time):
            _add_task(timeline, records[event.job], event, end)
    _add_reservations(timeline, workload, log, end)
    return timeline


def _add_slot(timeline: Timeline, record: JobRecord, end: int) -> None:
    def add(start: int, until: int, look: Look, state: str) -> None:
        detail = f"{state}\n{job.allocator} allocator; waited {in_line} for its slot"
        if until > start:
            timeline.add(
                record.machine, lane, Bar(start, until, look, job.name, detail, job.workflow)
            )

    job, lane = record.job, f"slot {record.slot + 1}"
    since, left = record.stay(end) or (end, end)
    in_line = clock_time(since - (record.arrived or 0))
    for start, until in record.waits(end):
        add(since, start, "running", "running")
        add(start, until, "waiting", "holds the slot, and waits for GPUs")
        since = until
    look: Look = "running" if record.outcome == "done" else "failed"
    add(since, left, look, "running" if look == "running" else record.outcome)


def _add_task(timeline: Timeline, record: JobRecord, start: LogEvent, end: int) -> None:
    ran = record.tasks[start.task]
    finish = end if ran.finished is None else ran.finished
    look: Look = "failed" if ran.outcome != "done" else "wasted" if ran.task.cpu_work else "running"
    detail = (
        f"job {record.job.name}: {ran.outcome}{', CPU work' * ran.task.cpu_work}\n"
        f"waited {clock_time(start.time - (record.queued or 0))} "
        f"for GPU{'s' * (len(ran.gpus) > 1)} {', '.join(map(str, ran.gpus))}"
    )
    bars = [Bar(start.time, finish, look, ran.task.name, detail, record.job.workflow)]
    if ran.released is None:
        bars.append(Bar(finish, end, "wasted", "leaked", f"never given back by {record.job.name}"))
    for gpu in ran.gpus:
        for bar in bars:
            timeline.add(start.machine, f"GPU {gpu}", bar)


def _add_reservations(
    timeline: Timeline, workload: QueueLoad, log: Sequence[LogEvent], end: int
) -> None:
    def close(machine: MachineId, time: int, how: str) -> None:
        posted = standing.pop(machine, None)
        if posted and posted.time < timeline.end:
            job = workload.jobs[posted.job]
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
