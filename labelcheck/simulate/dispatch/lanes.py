"""Draws a dispatch run: lanes for the requests that wait in a queue, and for each GPU and slot."""

from collections import defaultdict

from labelcheck.simulate.core.events import MachineId
from labelcheck.simulate.core.stays import Stay
from labelcheck.simulate.core.ticks import clock_time
from labelcheck.simulate.core.timeline import Bar, Look, Timeline
from labelcheck.simulate.dispatch.model import DispatchLoad, SimRequest

_WAITING_LANES = 6  # any further waits at the same time are drawn over one another


def draw(timeline: Timeline, load: DispatchLoad, stays: list[list[Stay[SimRequest]]]) -> Timeline:
    waits: dict[MachineId, list[Bar]] = defaultdict(list)
    for attempts in sorted(stays, key=lambda attempts: attempts[0].arrived):
        request, queue = attempts[0].work, attempts[0].queue
        if not timeline.has_room(request.at):
            break
        section = MachineId(-1, 0, f"{queue} queue")
        if not attempts[0].has_entered:
            detail = f"{request.type}: never ran"
            bar = Bar(request.at, timeline.end, "failed", request.worker, detail)
            timeline.add(section, "never ran", bar)
        for stay in (stay for stay in attempts if stay.has_entered):
            _add_attempt(timeline, load, stay)
            if stay.entered > stay.arrived:
                detail = f"{request.type}, waiting in the {queue} queue"
                bar = Bar(stay.arrived, stay.entered, "waiting", request.worker, detail)
                waits[section].append(bar)
    for section, bars in waits.items():
        _stack(timeline, section, bars)
    return timeline


def _stack(timeline: Timeline, section: MachineId, bars: list[Bar]) -> None:
    ends = [0] * _WAITING_LANES
    for bar in sorted(bars):
        free = (lane for lane, end in enumerate(ends) if end <= bar.start)
        lane = next(free, ends.index(min(ends)))
        ends[lane] = bar.end
        timeline.add(section, f"waiting {lane + 1}", bar)


def _add_attempt(timeline: Timeline, load: DispatchLoad, stay: Stay[SimRequest]) -> None:
    request, pool = stay.work, load.pools[stay.machine.pool]
    timeline.open_machine(stay.machine)
    look: Look = "running" if stay.outcome == "done" else "failed"
    detail = (
        f"{request.type} with {stay.memory_mb:,.0f} MB: {stay.outcome}\n"
        f"waited {clock_time(stay.entered - stay.arrived)}"
    )
    if pool.gpus and not load.uses_gpu(request):
        look, detail = "wasted", f"{detail}\nholds a GPU that it does not use"
    elif not pool.gpus and load.is_gpu_work(request):
        look, detail = "wasted", f"{detail}\nGPU work, in a pool with no GPU"
    bar = Bar(stay.entered, stay.left, look, request.worker, detail)
    timeline.add(stay.machine, f"slot {stay.slot + 1}", bar)
    for gpu in range(stay.slot % max(pool.gpus, 1), pool.gpus, pool.slots):
        timeline.add(stay.machine, f"GPU {gpu}", bar)
