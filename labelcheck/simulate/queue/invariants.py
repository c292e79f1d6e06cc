"""What must hold in every queue run, checked on the event log.

These checks share no code with the scheduler, so that a fault in the scheduler cannot hide.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from labelcheck.simulate.core.events import Interruption, LogEvent, MachineId
from labelcheck.simulate.core.simulation import Violation
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.queue.model import QueueLoad, SimJob, SimTask, name_gpus


def check_queue(load: QueueLoad, log: Sequence[LogEvent]) -> list[Violation]:
    checks = (_shared_gpus, _leaked_gpus, _timeouts, _tasks_not_run)
    return [violation for check in checks for violation in check(load, log)]


def _task(load: QueueLoad, event: LogEvent) -> str:
    job = load.jobs[event.job]
    return _task_name(job, job.tasks[event.task])


def _task_name(job: SimJob, task: SimTask) -> str:
    return f"`{job.name}`" if len(job.tasks) == 1 else f"`{task.name}` of `{job.name}`"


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
                yield Violation(
                    "gpu-shared",
                    f"{_task(load, event)} took {name_gpus(sorted(wanted & set(other.gpus)))} of "
                    f"`{event.machine.name}` at {clock_time(event.time)}, "
                    f"still held by {_task(load, other)}",
                )
            others[event.job, event.task] = event


def _leaked_gpus(load: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    released = {(e.job, e.task): e.gpus for e in log if e.kind == "release"}
    for start in (event for event in log if event.kind == "start"):
        gpus = [gpu for gpu in start.gpus if gpu not in released.get((start.job, start.task), ())]
        if not gpus:
            continue
        cause = "" if load.jobs[start.job].release else ": its job has no release step"
        task, gpu_names = _task(load, start), f"{name_gpus(gpus)} of `{start.machine.name}`"
        yield Violation("gpu-leaked", f"{task} never gave back {gpu_names}{cause}")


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
                cause = _no_host(load, job, task) or _stuck(last.get(position))
                if cause:
                    yield Violation("never-ran", f"{_task_name(job, task)} {cause}")


def _no_host(load: QueueLoad, job: SimJob, task: SimTask) -> str | None:
    sizes = [host.gpus for host in load.pools if job.runs_on <= host.serves]
    if not sizes:
        return f"runs on [{', '.join(sorted(job.runs_on))}], and no host has those labels"
    if task.gpus > max(sizes):
        noun = "GPUs" if task.gpus > 1 else "GPU"
        return f"needs {task.gpus} {noun}, and its largest host has {max(sizes)}"
    return None


def _stuck(last: LogEvent | None) -> str | None:
    if last is None:
        return "waits for a job that never ended"
    if last.kind == "arrive":
        return "waits for a slot for ever"
    if last.kind == "enter":
        return f"waits for GPUs of `{last.machine.name}` for ever"
    return None if last.outcome in get_args(Interruption) else "was left behind by its job"
