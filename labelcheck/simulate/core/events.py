"""A run's event log, and what it says of each job. Invariants and figures see only this log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

LogKind = Literal[
    "boot",  # a machine starts to cost money
    "shut-down",
    "arrive",  # a job, or an attempt at a request, is ready for a slot
    "fall-back",  # the dispatcher recognised no label
    "enter",  # the job or attempt takes a slot
    "start",  # a task takes `gpus`, or an attempt starts with `memory_mb`
    "stop",  # the job sees that its task has ended
    "release",  # the task's GPUs are free again
    "reserve",
    "unreserve",
    "leave",  # the job or attempt gives up its slot, or its place in the line
]
Interruption = Literal["killed", "cancelled", "skipped", "timed-out", "gave-up"]
Ending = Literal["done", "failed", "unplaced", "no-image", "out-of-memory", Interruption]
Item = TypeVar("Item")


class MachineId(NamedTuple):
    pool: int  # the pool's position in the scenario
    number: int
    name: str


NOWHERE = MachineId(-1, -1, "")


class LogEvent(NamedTuple):
    time: int
    kind: LogKind
    machine: MachineId = NOWHERE
    job: int = -1  # the position of the job, or of the request, in the load
    task: int = -1
    gpus: tuple[int, ...] = ()
    outcome: Ending | None = None  # of `stop` and `leave`
    queue: str = ""  # to which an arriving request was routed
    slot: int = -1
    memory_mb: float = 0


@dataclass(slots=True)
class TaskRun:
    started: int
    finished: int
    gpus: tuple[int, ...]
    outcome: Ending | None = None
    is_released: bool = False


@dataclass(slots=True)
class Stay(Generic[Item]):
    """The time that a job, or one attempt at a request, spends in the line and then in a slot."""

    work: Item  # the job or the request
    arrived: int  # for a stage that is never reached, these three are the end of the run
    entered: int
    left: int
    has_arrived: bool = False
    machine: MachineId = NOWHERE
    slot: int = -1
    queue: str = ""
    memory_mb: float = 0
    outcome: Ending | None = None  # None if it never leaves
    runs: dict[int, TaskRun] = field(default_factory=dict)  # by the task's position

    @property
    def has_entered(self) -> bool:
        return self.slot >= 0

    @property
    def slot_time(self) -> int:
        return self.left - self.entered if self.has_entered else 0


def read_stays(works: Sequence[Item], log: Sequence[LogEvent], end: int) -> list[list[Stay[Item]]]:
    """Return the stays of each job or request. Only a request that is retried has several."""
    histories = [[Stay(work, end, end, end)] for work in works]
    for event in (event for event in log if event.job >= 0):
        stay = histories[event.job][-1]
        if event.kind == "arrive":
            if stay.has_arrived:
                histories[event.job].append(stay := Stay(stay.work, end, end, end))
            stay.has_arrived, stay.arrived, stay.queue = True, event.time, event.queue
        elif event.kind == "enter":
            stay.entered, stay.machine, stay.slot = event.time, event.machine, event.slot
        elif event.kind == "leave":
            stay.left, stay.outcome = event.time, event.outcome
        elif event.kind == "start":
            stay.runs[event.task] = TaskRun(event.time, end, event.gpus)
            stay.memory_mb = event.memory_mb
        elif event.kind == "stop":
            run = stay.runs[event.task]
            run.finished, run.outcome = event.time, event.outcome
        elif event.kind == "release":
            stay.runs[event.task].is_released = True
    return histories
