"""Runs a dispatch load, and checks, measures and draws the run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from labelcheck.simulate.core.clock import HOUR, MINUTE, SECOND, Progress, clock_time, to_seconds
from labelcheck.simulate.core.events import MachineId, Stay
from labelcheck.simulate.core.simulation import Bar, Look, Simulation, Timeline
from labelcheck.simulate.dispatch.dispatcher import run_dispatch
from labelcheck.simulate.dispatch.invariants import check_dispatch
from labelcheck.simulate.dispatch.model import DispatchLoad, SimRequest
from labelcheck.simulate.statistics import Figures, describe, ratio

_WAITING_LANES = 6  # any further waits at the same time are drawn over one another


class DispatchSimulation(Simulation[SimRequest]):
    noun = "request"

    def __init__(self, load: DispatchLoad, progress: Progress) -> None:
        super().__init__(load.pools, load.requests, run_dispatch(load, progress))
        self.load, self.size = load, load.size
        self.violations = check_dispatch(load, self.log)
        self.metrics = self._metrics(self._waiting() | self._gpu_use(), workflows={})

    def _waiting(self) -> Figures:
        """Return the waits. A request waits outside any slot, so the share is of its whole time."""
        waits = [
            sum(stay.entered - stay.arrived for stay in stays if stay.has_entered)
            for stays in self.histories
            if stays[0].has_entered
        ]
        running = sum(stay.slot_time for stay in self.seated)
        return {
            "ran": len(waits),
            **describe("wait", waits, SECOND),
            "slot_minutes": running / MINUTE,
            "waiting_share": ratio(sum(waits), sum(waits) + running),
        }

    def _gpu_use(self) -> Figures:
        """Return how the GPUs were used. A request holds its slot's share of a machine's GPUs."""
        held = {True: 0.0, False: 0.0}  # GPU time, by whether the request used it
        for stay in self.seated:
            pool = self.pools[stay.machine.pool]
            held[self.load.uses_gpu(stay.work)] += stay.slot_time * pool.gpus / pool.slots
        offered = sum(pool.gpus * time for pool, time in self._uptimes())
        return {
            "gpu_utilisation": ratio(held[True], offered),
            "cpu_work_gpu_hours": held[False] / HOUR,
        }

    def entries(self) -> Iterator[dict[str, Any]]:
        for request, stays in zip(self.load.requests, self.histories, strict=True):
            attempts = [stay for stay in stays if stay.has_entered]
            yield {
                "worker": request.worker,
                "type": request.type,
                "at": to_seconds(request.at),
                "queue": stays[0].queue,
                "outcome": attempts[-1].outcome if attempts else "never-ran",
                "attempts": [
                    {
                        "memory_mb": attempt.memory_mb,
                        "pool": self.pools[attempt.machine.pool].name,
                        "started": to_seconds(attempt.entered),
                        "finished": to_seconds(attempt.left),
                    }
                    for attempt in attempts
                ],
            }

    def timeline(self) -> Timeline:
        """Draw lanes for the requests that wait in each queue, and for each GPU and slot."""
        timeline = Timeline(self.pools, self.start, self.end)
        waits: dict[MachineId, list[Bar]] = defaultdict(list)
        for attempts in sorted(self.histories, key=lambda attempts: attempts[0].arrived):
            request, queue = attempts[0].work, attempts[0].queue
            if not timeline.has_room(request.at):
                break
            section = MachineId(-1, 0, f"{queue} queue")
            if not attempts[0].has_entered:
                detail = f"{request.type}: never ran"
                bar = Bar(request.at, timeline.end, "failed", request.worker, detail)
                timeline.add(section, "never ran", bar)
            for stay in (stay for stay in attempts if stay.has_entered):
                _add_attempt(timeline, self.load, stay)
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
