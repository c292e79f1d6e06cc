"""Runs a dispatch load, checks the run and measures it."""

from collections.abc import Iterator
from typing import Any

from labelcheck.simulate.core.clock import Progress
from labelcheck.simulate.core.simulation import Simulation
from labelcheck.simulate.core.ticks import HOUR, MINUTE, SECOND, to_seconds
from labelcheck.simulate.core.timeline import Timeline
from labelcheck.simulate.dispatch import lanes
from labelcheck.simulate.dispatch.dispatcher import run_dispatch
from labelcheck.simulate.dispatch.invariants import check_dispatch
from labelcheck.simulate.dispatch.model import DispatchLoad, SimRequest
from labelcheck.simulate.statistics import Figures, describe, ratio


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
        return lanes.draw(Timeline(self.pools, self.start, self.end), self.load, self.histories)
