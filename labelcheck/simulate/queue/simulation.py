"""Runs a queue load, checks the run and measures it."""

from collections.abc import Iterator
from typing import Any, get_args

from labelcheck.simulate.core.clock import Progress
from labelcheck.simulate.core.events import Interruption
from labelcheck.simulate.core.simulation import Simulation
from labelcheck.simulate.core.ticks import to_seconds
from labelcheck.simulate.core.timeline import Timeline
from labelcheck.simulate.queue import figures, lanes
from labelcheck.simulate.queue.invariants import check_queue
from labelcheck.simulate.queue.model import QueueLoad, SimJob
from labelcheck.simulate.queue.scheduler import run_queue
from labelcheck.simulate.statistics import grouped

# The outcome of a task that never started, by the outcome of its job.
_IF_NOT_STARTED = {each: each for each in get_args(Interruption)} | {"gave-up": "timed-out"}


class QueueSimulation(Simulation[SimJob]):
    noun = "task"

    def __init__(self, load: QueueLoad, progress: Progress) -> None:
        super().__init__(load.pools, load.jobs, run_queue(load, progress))
        self.load, self.size = load, load.size
        self.violations = check_queue(load, self.log)
        self._stays = [stay for (stay,) in self.histories]
        for stay in self.seated:
            for task, run in stay.runs.items():  # a job only sees a task's end at its next poll
                run.finished = min(run.finished, run.started + stay.work.tasks[task].duration)
        workflows = grouped(self._stays, lambda stay: stay.work.workflow)
        self.metrics = self._metrics(
            figures.waiting(self._stays) | figures.gpu_use(load.pools, self.seated),
            {name: figures.of_workflow(own) for name, own in workflows.items() if name},
        )

    def entries(self) -> Iterator[dict[str, Any]]:
        for stay in self._stays:
            if_not_started = _IF_NOT_STARTED.get(stay.outcome, "never-ran")
            for position, task in enumerate(stay.work.tasks):
                run = stay.runs.get(position)
                yield {
                    "job": stay.work.name,
                    "task": task.name,
                    "host": stay.machine.name or None,
                    "queued": to_seconds(figures.queued_at(stay)),
                    "started": to_seconds(run.started) if run else None,
                    "finished": to_seconds(run.finished) if run else None,
                    "gpus": run.gpus if run else (),
                    "outcome": run.outcome if run else if_not_started,
                }

    def timeline(self) -> Timeline:
        return lanes.draw(Timeline(self.pools, self.start, self.end), self.log, self._stays)
