"""The event log: all that a run leaves behind. Checks, figures and timelines read only this."""

from typing import Literal, NamedTuple

EventKind = Literal[
    "boot",  # a machine starts to cost money
    "shut-down",
    "arrive",  # a job is ready for a slot; a request is routed to the queue in `detail`
    "fall-back",  # the dispatcher recognised no label
    "enter",  # a job, or an attempt at a request, takes a slot
    "start",  # a task takes `gpus`; an attempt starts with `memory_mb`
    "stop",  # the job sees that its task is over, with the outcome in `detail`
    "release",  # the task's GPUs come back
    "reserve",
    "unreserve",
    "leave",  # it gives up its slot, or its place in the line, with the outcome in `detail`
]


class MachineId(NamedTuple):
    pool: int  # its position in the scenario
    number: int
    name: str


NOWHERE = MachineId(-1, -1, "")


class LogEvent(NamedTuple):
    time: int
    kind: EventKind
    machine: MachineId = NOWHERE
    job: int = -1  # or request: its position in the workload
    task: int = -1
    gpus: tuple[int, ...] = ()
    detail: str = ""
    slot: int = -1
    memory_mb: float = 0
