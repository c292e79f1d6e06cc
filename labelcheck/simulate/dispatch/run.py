"""A dispatch workload, run, checked and measured."""

from collections.abc import Callable, Iterator
from typing import Any

from labelcheck.simulate.core import metrics
from labelcheck.simulate.core.metrics import Metrics, Stay, describe_ticks
from labelcheck.simulate.core.ticks import HOUR, MINUTE, to_seconds
from labelcheck.simulate.core.timeline import Timeline
from labelcheck.simulate.dispatch import lanes
from labelcheck.simulate.dispatch.dispatcher import run_dispatch
from labelcheck.simulate.dispatch.model import DispatchLoad
from labelcheck.simulate.dispatch.records import read_records, uses_gpu
from labelcheck.simulate.invariants import check_dispatch
from labelcheck.simulate.statistics import Figures, ratio


class DispatchRun:
    noun = "request"

    def __init__(self, workload: DispatchLoad) -> None:
        self.workload = workload
        self.size = len(workload.requests)

    def execute(self, progress: Callable[[float], None]) -> None:
        self.log = run_dispatch(self.workload, progress)
        self.violations = check_dispatch(self.workload, self.log)
        self._records = read_records(self.workload, self.log)
        attempts = (attempt for record in self._records for attempt in record.attempts)
        stays = (
            (a.machine.pool, Stay(a.queued, a.started, a.finished, [a.started])) for a in attempts
        )
        self.pools = metrics.pool_uses(self.workload.pools, stays)
        start, end = metrics.extent(self.log)
        self.metrics = Metrics(
            overall=self._waiting() | self._gpu_use() | {"hours": (end - start) / HOUR},
            workflows={},
            pools={use.labels: metrics.pool_figures(use, (start, end)) for use in self.pools},
        )

    def _waiting(self) -> Figures:
        """A request waits outside any slot, so its share is of waiting and running together."""
        histories = [record.attempts for record in self._records if record.attempts]
        waits = [sum(each.started - each.queued for each in history) for history in histories]
        running = sum(each.finished - each.started for history in histories for each in history)
        return {
            "ran": len(histories),
            **describe_ticks("wait", waits),
            "slot_minutes": running / MINUTE,
            "waiting_share": ratio(sum(waits), sum(waits) + running),
        }

    def _gpu_use(self) -> Figures:
        """A request holds its slot's share of the machine's GPUs."""
        pools = self.workload.pools
        held = {True: 0.0, False: 0.0}  # by whether they are used
        for record in self._records:
            for attempt in record.attempts:
                pool = pools[attempt.machine.pool]
                gpu_time = (attempt.finished - attempt.started) * pool.gpus / pool.slots
                held[uses_gpu(self.workload, record.request)] += gpu_time
        uptimes = metrics.uptime(pools, self.log)
        offered = sum(pool.gpus * time for pool, time in zip(pools, uptimes, strict=True))
        return {
            "gpu_utilisation": ratio(held[True], offered),
            "cpu_work_gpu_hours": held[False] / HOUR,
            "cost": metrics.cost(pools, uptimes),
        }

    def entries(self) -> Iterator[dict[str, Any]]:
        for record in self._records:
            yield {
                "worker": record.request.worker,
                "type": record.request.type,
                "at": to_seconds(record.request.at),
                "queue": record.queue,
                "outcome": record.outcome,
                "attempts": [
                    {
                        "memory_mb": attempt.memory_mb,
                        "pool": self.workload.pools[attempt.machine.pool].name,
                        "started": to_seconds(attempt.started),
                        "finished": to_seconds(attempt.finished),
                    }
                    for attempt in record.attempts
                ],
            }

    def timeline(self) -> Timeline:
        return lanes.draw(self.workload, self.log, self._records)
