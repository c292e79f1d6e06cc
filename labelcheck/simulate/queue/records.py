"""What became of each job and task, read back from the event log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from labelcheck.simulate.core.events import NOWHERE, LogEvent, MachineId
from labelcheck.simulate.core.metrics import Interval
from labelcheck.simulate.queue.model import QueueLoad, SimJob, SimTask
from labelcheck.simulate.statistics import merged

# By the outcome of the task's job.
_OUTCOME_IF_UNRUN = {
    "killed": "killed",
    "cancelled": "cancelled",
    "skipped": "skipped",
    "timed-out": "timed-out",
    "gave-up": "timed-out",
}


@dataclass(slots=True)
class TaskRecord:
    task: SimTask
    started: int | None = None
    finished: int | None = None
    released: int | None = None
    gpus: tuple[int, ...] = ()
    outcome: str = ""


@dataclass(slots=True)
class JobRecord:
    job: SimJob
    tasks: list[TaskRecord] = field(default_factory=list)
    arrived: int | None = None
    entered: int | None = None
    left: int | None = None
    machine: MachineId = NOWHERE
    slot: int = -1
    outcome: str = ""

    @property
    def queued(self) -> int | None:
        """When it first asked for GPUs."""
        if self.entered is None:
            return None
        time = self.entered + self.job.setup
        return time if self.left is None or time <= self.left else None

    def runs(self) -> Iterator[tuple[TaskRecord, int, int]]:
        """Each task that ran, with its start and its end."""
        for record in self.tasks:
            if record.started is not None and record.finished is not None:
                yield record, record.started, record.finished

    def stay(self, end_of_run: int) -> Interval | None:
        """Its time in the slot. A job that is stuck stays to the end."""
        if self.entered is None:
            return None
        return self.entered, end_of_run if self.left is None else self.left

    def waits(self, end_of_run: int) -> Iterator[Interval]:
        """When it held its slot with a task to start, and none running."""
        since, end = self.queued, end_of_run if self.left is None else self.left
        if since is None:
            return
        for start, finish in merged((start, finish) for _, start, finish in self.runs()):
            if start > since:
                yield since, start
            since = finish
        if end > since and any(record.started is None for record in self.tasks):
            yield since, end

    def outcome_of(self, record: TaskRecord) -> str:
        return record.outcome or _OUTCOME_IF_UNRUN.get(self.outcome, "never-ran")


def read_records(workload: QueueLoad, log: Sequence[LogEvent]) -> list[JobRecord]:
    records = [JobRecord(job, [TaskRecord(task) for task in job.tasks]) for job in workload.jobs]
    for event in log:
        if event.kind == "arrive":
            records[event.job].arrived = event.time
        elif event.kind == "enter":
            record = records[event.job]
            record.entered, record.machine, record.slot = event.time, event.machine, event.slot
        elif event.kind == "leave":
            records[event.job].left, records[event.job].outcome = event.time, event.detail
        elif event.kind == "start":
            task = records[event.job].tasks[event.task]
            task.started, task.gpus = event.time, event.gpus
        elif event.kind == "stop":  # which the job sees at its next poll
            task = records[event.job].tasks[event.task]
            task.finished = min(event.time, (task.started or 0) + task.task.duration)
            task.outcome = event.detail
        elif event.kind == "release":
            records[event.job].tasks[event.task].released = event.time
    return records
