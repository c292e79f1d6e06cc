"""A queue workload, run and checked."""

from collections.abc import Callable, Iterator
from typing import Any

from labelcheck.simulate.core.metrics import extent
from labelcheck.simulate.core.ticks import to_seconds
from labelcheck.simulate.core.timeline import Timeline
from labelcheck.simulate.invariants import check_queue
from labelcheck.simulate.queue import figures, lanes
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.records import read_records
from labelcheck.simulate.queue.scheduler import run_queue


class QueueRun:
    noun = "task"

    def __init__(self, workload: QueueLoad) -> None:
        self.workload = workload
        self.size = sum(len(job.tasks) for job in workload.jobs)

    def execute(self, progress: Callable[[float], None]) -> None:
        self.log = run_queue(self.workload, progress)
        self.violations = check_queue(self.workload, self.log)
        self._records = read_records(self.workload, self.log)
        self.pools = figures.pool_uses(self.workload, self._records, extent(self.log)[1])
        self.metrics = figures.measure(self.workload, self.log, self._records, self.pools)

    def entries(self) -> Iterator[dict[str, Any]]:
        for record in self._records:
            for task in record.tasks:
                yield {
                    "job": record.job.name,
                    "task": task.task.name,
                    "host": record.machine.name or None,
                    "queued": to_seconds(record.queued),
                    "started": to_seconds(task.started),
                    "finished": to_seconds(task.finished),
                    "gpus": task.gpus,
                    "outcome": record.outcome_of(task),
                }

    def timeline(self) -> Timeline:
        return lanes.draw(self.workload, self.log, self._records)
