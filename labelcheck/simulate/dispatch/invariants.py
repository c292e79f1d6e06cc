"""What must hold in every dispatch run, checked on the event log.

These checks share no code with the dispatcher, so that a fault in the dispatcher cannot hide.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from labelcheck.grouping import grouped
from labelcheck.simulate.core.events import LogEvent
from labelcheck.simulate.core.simulation import Violation
from labelcheck.simulate.dispatch.model import DispatchLoad, SimRequest


def check_dispatch(load: DispatchLoad, log: Sequence[LogEvent]) -> list[Violation]:
    """Return one violation for each worker and cause, with the number of requests affected."""
    events = grouped(log, lambda event: event.job)
    found = Counter(
        violation
        for position, request in enumerate(load.requests)
        for violation in dict.fromkeys(_violations(load, request, events[position]))
    )
    return [
        Violation(kind, f"{message} ({times:,} requests)" if times > 1 else message)
        for (kind, message), times in found.items()
    ]


def _violations(
    load: DispatchLoad, request: SimRequest, log: list[LogEvent]
) -> Iterator[Violation]:
    worker = f"`{request.worker}`"
    if any(event.kind == "fall-back" for event in log):
        yield Violation("fallback-routing", f"{worker} has no recognised label, so it went to gpu")
    starts = [event for event in log if event.kind == "start"]
    for pool in (load.pools[start.machine.pool] for start in starts):
        if load.is_gpu_work(request) and not pool.gpus:
            message = f"{worker} is a GPU image, and ran in `{pool.name}`, which has no GPU"
            yield Violation("gpu-work-on-cpu", message)
    if not starts:
        yield Violation("never-ran", f"{worker} {_why_not_run(load, log[-1])}")
    elif (most := max(start.memory_mb for start in starts)) < request.needs_mb:
        message = f"{worker} ran out of memory at every attempt, the last with {most:,.0f} MB"
        yield Violation("out-of-memory", message)


def _why_not_run(load: DispatchLoad, last: LogEvent) -> str:
    if last.outcome == "no-image":
        return f"went to `{load.pools[last.machine.pool].name}`, which lacks its image"
    if any(last.queue in pool.serves for pool in load.pools):
        return f"asks for more memory than any pool of the {last.queue} queue has"
    return f"went to the {last.queue} queue, which no pool consumes"
