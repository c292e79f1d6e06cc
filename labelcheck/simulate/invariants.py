"""What must hold in every run, checked on the event log.

Nothing here is shared with the schedulers, so that a fault of theirs cannot hide itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.dispatch.model import DispatchLoad
from labelcheck.simulate.queue.model import QueueLoad, SimJob, SimTask


class Violation(NamedTuple):
    kind: str
    message: str


def check_queue(workload: QueueLoad, log: Sequence[LogEvent]) -> list[Violation]:
    checks = (_shared_gpus, _leaked_gpus, _timeouts, _tasks_not_run)
    return [violation for check in checks for violation in check(workload, log)]


def _task(workload: QueueLoad, event: LogEvent) -> str:
    job = workload.jobs[event.job]
    return _task_name(job, job.tasks[event.task])


def _task_name(job: SimJob, task: SimTask) -> str:
    return f"`{job.name}`" if len(job.tasks) == 1 else f"`{task.name}` of `{job.name}`"


def _gpus(indices: Sequence[int]) -> str:
    return f"GPU{'s' * (len(indices) > 1)} {', '.join(map(str, indices))}"


def _shared_gpus(workload: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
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
                    f"{_task(workload, event)} took {_gpus(sorted(wanted & set(other.gpus)))} of "
                    f"`{event.machine.name}` at {clock_time(event.time)}, "
                    f"still held by {_task(workload, other)}",
                )
            others[event.job, event.task] = event


def _leaked_gpus(workload: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    held: dict[tuple[int, int, int], LogEvent] = {}
    for event in log:
        if event.kind == "start":
            held.update({(event.job, event.task, gpu): event for gpu in event.gpus})
        elif event.kind == "release":
            for gpu in event.gpus:
                held.pop((event.job, event.task, gpu), None)
    leaks: dict[LogEvent, list[int]] = defaultdict(list)
    for (_, _, gpu), start in held.items():
        leaks[start].append(gpu)
    for start, gpus in leaks.items():
        cause = "" if workload.jobs[start.job].release else ": its job has no release step"
        message = (
            f"{_task(workload, start)} never gave back {_gpus(gpus)} of `{start.machine.name}`"
        )
        yield Violation("gpu-leaked", message + cause)


def _timeouts(workload: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    causes = {"timed-out": "reached its timeout", "gave-up": "gave up waiting for GPUs"}
    for event in log:
        if event.kind == "leave" and event.detail in causes:
            name, when = workload.jobs[event.job].name, clock_time(event.time)
            yield Violation("timed-out", f"`{name}` {causes[event.detail]} at {when}")


def _tasks_not_run(workload: QueueLoad, log: Sequence[LogEvent]) -> Iterator[Violation]:
    """A task is excused if its job was killed, cancelled, skipped or timed out."""
    started = {(event.job, event.task) for event in log if event.kind == "start"}
    last = {event.job: event for event in log if event.kind in ("arrive", "enter", "leave")}
    for position, job in enumerate(workload.jobs):
        for index, task in enumerate(job.tasks):
            if (position, index) not in started:
                cause = _no_host(workload, job, task) or _stuck(last.get(position))
                if cause:
                    yield Violation("never-ran", f"{_task_name(job, task)} {cause}")


def _no_host(workload: QueueLoad, job: SimJob, task: SimTask) -> str | None:
    sizes = [host.gpus for host in workload.hosts if job.runs_on <= host.serves]
    if not sizes:
        return f"runs on [{', '.join(sorted(job.runs_on))}], and no host has those labels"
    if task.gpus > max(sizes):
        return (
            f"needs {task.gpus} GPU{'s' * (task.gpus > 1)}, and its largest host has {max(sizes)}"
        )
    return None


def _stuck(last: LogEvent | None) -> str | None:
    if last is None:
        return "waits for a job that never ended"
    if last.kind == "arrive":
        return "waits for a slot for ever"
    if last.kind == "enter":
        return f"waits for GPUs of `{last.machine.name}` for ever"
    excused = last.detail in ("killed", "cancelled", "skipped", "timed-out", "gave-up")
    return None if excused else "was left behind by its job"


def check_dispatch(workload: DispatchLoad, log: Sequence[LogEvent]) -> list[Violation]:
    """One violation for each worker and cause, however many requests met it."""
    histories: list[list[LogEvent]] = [[] for _ in workload.requests]
    for event in log:
        if event.job >= 0:
            histories[event.job].append(event)
    found = Counter(
        violation
        for position, history in enumerate(histories)
        for violation in dict.fromkeys(_request_faults(workload, position, history))
    )
    return [
        Violation(kind, message + (f" ({times:,} requests)" if times > 1 else ""))
        for (kind, message), times in found.items()
    ]


def _request_faults(
    workload: DispatchLoad, position: int, history: list[LogEvent]
) -> Iterator[Violation]:
    request = workload.requests[position]
    worker = f"`{request.worker}`"
    if any(event.kind == "fall-back" for event in history):
        yield Violation("fallback-routing", f"{worker} has no recognised label, so it went to gpu")
    starts = [event for event in history if event.kind == "start"]
    if request.type != "interface" and workload.workers[request.worker].evidence == "gpu":
        for pool in (workload.pools[start.machine.pool] for start in starts):
            if not pool.gpus:
                message = f"{worker} is a GPU image, and ran in `{pool.name}`, which has no GPU"
                yield Violation("gpu-work-on-cpu", message)
    if not starts:
        yield Violation("never-ran", f"{worker} {_why_not_run(workload, history)}")
    elif (most := max(start.memory_mb for start in starts)) < request.needs_mb:
        message = f"{worker} ran out of memory at every attempt, the last with {most:,.0f} MB"
        yield Violation("out-of-memory", message)


def _why_not_run(workload: DispatchLoad, history: list[LogEvent]) -> str:
    if entered := next((event for event in history if event.kind == "enter"), None):
        return f"went to `{workload.pools[entered.machine.pool].name}`, which lacks its image"
    queue = next((event.detail for event in history if event.kind == "arrive"), "?")
    if any(queue in pool.serves for pool in workload.pools):
        return f"asks for more memory than any pool of the {queue} queue has"
    return f"went to the {queue} queue, which no pool consumes"
