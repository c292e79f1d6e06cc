"""What GitHub and the queue's log record of a job. Times are seconds since 1970."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from labelcheck.simulate.statistics import Labels

LeftOut = Literal["skipped", "unfinished", "repeated", "never started", "inconsistent"]


class StepRecord(NamedTuple):
    name: str
    started: float
    completed: float


class LoggedTask(NamedTuple):
    name: str
    gpus: int
    waited: float  # from when its job queued all of its tasks
    ran: float | None = None  # None if the log ends before its table


class QueueLog(NamedTuple):
    """One call of the queue."""

    path: str
    job: str  # its check name, if the lines give it
    queued: float | None  # None if the lines have no times
    tasks: list[LoggedTask]


class JobRecord(NamedTuple):
    """A job that ran to its end on a runner."""

    id: object
    run: tuple[object, str]  # the run's id and its attempt
    workflow: str
    name: str
    branch: str
    conclusion: str
    created: float
    started: float
    completed: float
    labels: Labels  # sorted, and in lower case
    runner: str
    steps: tuple[StepRecord, ...]

    @property
    def wait(self) -> float:
        return self.started - self.created

    @property
    def duration(self) -> float:
        return self.completed - self.started


class Refusal(NamedTuple):
    """An error that GitHub's API sent in place of a page of jobs."""

    path: str
    message: str


class History(NamedTuple):
    records: list[JobRecord]  # in order of arrival
    logs: list[QueueLog]
    left_out: Counter[LeftOut]
    refusals: Sequence[Refusal] = ()
