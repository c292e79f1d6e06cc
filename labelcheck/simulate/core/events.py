"""The event log. Invariants, figures and timelines learn about a run only from this log."""

from typing import Literal, NamedTuple

EventKind = Literal[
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
Outcome = Literal["done", "failed", "unplaced", "no-image", "out-of-memory", Interruption]


class MachineId(NamedTuple):
    pool: int  # the pool's position in the scenario
    number: int
    name: str


NOWHERE = MachineId(-1, -1, "")


class LogEvent(NamedTuple):
    time: int
    kind: EventKind
    machine: MachineId = NOWHERE
    job: int = -1  # the position of the job, or of the request, in the load
    task: int = -1
    gpus: tuple[int, ...] = ()
    outcome: Outcome | None = None  # of `stop` and `leave`
    queue: str = ""  # to which an arriving request was routed
    slot: int = -1
    memory_mb: float = 0
