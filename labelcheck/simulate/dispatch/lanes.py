"""A dispatch run's timeline: lanes for each queue's waiting, and for each GPU and slot."""

from collections.abc import Sequence

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.metrics import extent
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.core.timeline import Bar, Look, Timeline
from labelcheck.simulate.dispatch.model import DispatchLoad
from labelcheck.simulate.dispatch.records import Attempt, RequestRecord, uses_gpu

_WAITING_LANES = 6  # more than this many at once are drawn over one another


def draw(workload: DispatchLoad, log: Sequence[LogEvent], records: list[RequestRecord]) -> Timeline:
    timeline = Timeline(*extent(log))
    end = timeline.end
    waits: dict[str, list[Bar]] = {}
    for record in sorted(records, key=lambda record: record.request.at):
        request = record.request
        if not timeline.has_room(request.at):
            break
        own = waits.setdefault(record.queue, [])
        for attempt in record.attempts:
            _add_attempt(timeline, workload, record, attempt)
            if attempt.started > attempt.queued:
                detail = f"{request.type}, waiting in the {record.queue} queue"
                own.append(Bar(attempt.queued, attempt.started, "waiting", request.worker, detail))
        if not record.attempts:
            bar = Bar(request.at, end, "failed", request.worker, f"{request.type}: never ran")
            timeline.add(_section(record.queue), "never ran", bar)
    for queue, bars in waits.items():
        _stack(timeline, _section(queue), bars)
    return timeline


def _section(queue: str) -> MachineId:
    return MachineId(-1, 0, f"{queue} queue")


def _stack(timeline: Timeline, section: MachineId, bars: list[Bar]) -> None:
    ends = [0] * _WAITING_LANES
    for bar in sorted(bars):
        free = (lane for lane, end in enumerate(ends) if end <= bar.start)
        lane = next(free, ends.index(min(ends)))
        ends[lane] = bar.end
        timeline.add(section, f"waiting {lane + 1}", bar)


def _add_attempt(
    timeline: Timeline, workload: DispatchLoad, record: RequestRecord, attempt: Attempt
) -> None:
    request, pool = record.request, workload.pools[attempt.machine.pool]
    timeline.open_machine(attempt.machine, pool)
    look: Look = "running" if attempt.outcome == "done" else "failed"
    detail = (
        f"{request.type} with {attempt.memory_mb:,.0f} MB: {attempt.outcome}\n"
        f"waited {clock_time(attempt.started - attempt.queued)}"
    )
    bar = Bar(attempt.started, attempt.finished, look, request.worker, detail)
    if pool.gpus and not uses_gpu(workload, request):
        bar = bar._replace(look="wasted", detail=detail + "\nholds a GPU that it does not use")
    elif not pool.gpus and workload.is_gpu_work(request):
        bar = bar._replace(look="wasted", detail=detail + "\nGPU work, in a pool with no GPU")
    timeline.add(attempt.machine, f"slot {attempt.slot + 1}", bar)
    for gpu in range(attempt.slot % max(pool.gpus, 1), pool.gpus, pool.slots):
        timeline.add(attempt.machine, f"GPU {gpu}", bar)
