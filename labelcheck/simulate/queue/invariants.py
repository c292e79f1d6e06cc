"""What must hold in every queue run, checked on the event log.

These checks share no code with the scheduler, so that a fault in the scheduler cannot hide.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from labelcheck.errors import count
from labelcheck.simulate.core.clock import clock_time
from labelcheck.simulate.core.events import Interruption, LogEvent, MachineId
from labelcheck.simulate.core.simulation import Violation
from labelcheck.simulate.queue.model import QueueLoad, SimJob, SimTask, name_gpus


def check_queue(load: QueueLoad, log: Sequence[LogEvent]) -> list[Violation]:
    checks = (_shared_gpus, _leaked_gpus, _timeouts, _tasks_not_run)
    return [violation for check in checks for violation in check(load, log)]


def _task_name(job: SimJob, position: int) -> str:
    return f"`{job.tasks[position].name}` of `{job.name}`" if job.tasks[1:] else f"`{job.name}`"


def _shared_gpus(load: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    holders: dict[MachineId, dict[tuple[int, int], LogEvent]] = defaultdict(dict)
    for event in log:
        if event.kind == "release":
            holders[event.machine].pop((event.job, event.task), None)
        elif event.kind == "shut-down":
            holders[event.machine].clear()
        elif event.kind == "start" and event.gpus:
            wanted, others = set(event.gpus), holders[event.machine]
            clashes = (other for other in others.values() if not wanted.isdisjoint(other.gpus))
            if other := next(clashes, None):
                taker, holder = (_task_name(load.jobs[e.job], e.task) for e in (event, other))
                gpus = f"{name_gpus(sorted(wanted & set(other.gpus)))} of `{event.machine.name}`"
                message = f"{taker} took {gpus} at {clock_time(event.time)}, still held by {holder}"
                yield Violation("gpu-shared", message)
            others[event.job, event.task] = event


def _leaked_gpus(load: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    released = {(e.job, e.task): e.gpus for e in log if e.kind == "release"}
    for start in (event for event in log if event.kind == "start"):
        returned = released.get((start.job, start.task), ())
        if gpus := [gpu for gpu in start.gpus if gpu not in returned]:
            job, leaked = load.jobs[start.job], f"{name_gpus(gpus)} of `{start.machine.name}`"
            message = f"{_task_name(job, start.task)} never gave back {leaked}"
            cause = "" if job.release else ": its job has no release step"
            yield Violation("gpu-leaked", message + cause)


def _timeouts(load: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    causes = {"timed-out": "reached its timeout", "gave-up": "gave up waiting for GPUs"}
    for event in log:
        if event.kind == "leave" and event.outcome in causes:
            name, when = load.jobs[event.job].name, clock_time(event.time)
            yield Violation("timed-out", f"`{name}` {causes[event.outcome]} at {when}")


def _tasks_not_run(load: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    """Yield the tasks that never started, unless their job was interrupted."""
    started = {(event.job, event.task) for event in log if event.kind == "start"}
    last = {event.job: event for event in log if event.kind in ("arrive", "enter", "leave")}
    for position, job in enumerate(load.jobs):
        for index, task in enumerate(job.tasks):
            if (position, index) not in started:
                cause = _why_no_host(load, job, task) or _why_stuck(last.get(position))
                if cause:
                    yield Violation("never-ran", f"{_task_name(job, index)} {cause}")


def _why_no_host(load: QueueLoad, job: SimJob, task: SimTask) -> str | None:
    sizes = [host.gpus for host in load.pools if job.runs_on <= host.serves]
    if not sizes:
        return f"runs on [{', '.join(sorted(job.runs_on))}], and no host has those labels"
    if task.gpus > max(sizes):
        return f"needs {count(task.gpus, 'GPU')}, and its largest host has {max(sizes)}"
    return None


def _why_stuck(last: LogEvent | None) -> str | None:
    if last is None:
        return "waits for a job that never ended"
    if last.kind == "arrive":
        return "waits for a slot for ever"
    if last.kind == "enter":
        return f"waits for GPUs of `{last.machine.name}` for ever"
    return None if last.outcome in get_args(Interruption) else "was left behind by its job"
