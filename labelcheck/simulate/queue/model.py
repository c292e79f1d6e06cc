"""The input of one run of the GPU queue. Times are in ticks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from labelcheck.simulate.core.cluster import Pool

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
    cpu_work: bool = False  # the task holds its GPUs without using them


class Gate(NamedTuple):
    """A concurrency group, or a matrix's `max-parallel`."""

    name: str
    # wait: in order. replace: a new job cancels those waiting. cancel: also those running.
    policy: Literal["wait", "replace", "cancel"]
    places: int = 1
    is_for_workflow: bool = False  # the jobs of one run of a workflow share a place
    is_matrix: bool = False  # it limits the jobs of one run, and not those of all runs


class SimJob(NamedTuple):
    name: str
    at: int
    allocator: Allocator
    tasks: tuple[SimTask, ...]
    runs_on: frozenset[str] = frozenset()
    needs: tuple[int, ...] = ()  # positions in the load
    setup: int = 0  # spent in its slot before it asks for GPUs
    cleanup: int = 0  # spent in its slot after its last task
    killed_at: int | None = None
    timeout: int | None = None
    release: bool = True
    workflow: str = ""
    run: int = 0  # the jobs of one arrival share a number
    gates: tuple[Gate, ...] = ()  # in the order in which it must pass them


class QueueLoad(NamedTuple):
    pools: list[Pool]
    settings: QueueSettings
    jobs: list[SimJob]

    @property
    def size(self) -> int:
        return sum(len(job.tasks) for job in self.jobs)


def name_gpus(indices: Sequence[int]) -> str:
    return f"{'GPUs' if len(indices) > 1 else 'GPU'} {', '.join(map(str, indices))}"
