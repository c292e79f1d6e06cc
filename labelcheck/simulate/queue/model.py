"""What one run of the GPU queue is given. Times are in ticks."""

from typing import Literal, NamedTuple

from labelcheck.simulate.core.pools import Pool

Allocator = Literal["queue", "legacy", "none"]


class QueueSettings(NamedTuple):
    poll: int
    reserve_after: int
    clock: Literal["queued", "head"]


class SimTask(NamedTuple):
    name: str
    gpus: int
    duration: int
    fails: bool = False
    cpu_work: bool = False  # it holds its GPUs and does not use them


class Gate(NamedTuple):
    """A concurrency group, or a matrix's `max-parallel`."""

    name: str
    # wait: in order. replace: a newcomer cancels those that wait. cancel: and those that run.
    policy: Literal["wait", "replace", "cancel"]
    places: int = 1
    is_for_workflow: bool = False  # the jobs of one run of a workflow share a place


class SimJob(NamedTuple):
    name: str
    at: int
    allocator: Allocator
    tasks: tuple[SimTask, ...]
    runs_on: frozenset[str] = frozenset()
    needs: tuple[int, ...] = ()  # positions in the workload
    setup: int = 0  # spent in its slot before it asks for GPUs
    cleanup: int = 0  # spent in its slot after its last task
    killed_at: int | None = None
    timeout: int | None = None
    release: bool = True
    workflow: str = ""
    run: int = 0  # the jobs of one arrival share a number
    gates: tuple[Gate, ...] = ()  # in the order in which it must pass them


class QueueLoad(NamedTuple):
    hosts: list[Pool]
    settings: QueueSettings
    jobs: list[SimJob]
