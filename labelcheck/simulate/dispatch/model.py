"""What one run of the dispatcher is given. Times are in ticks."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck.simulate.core.pools import Pool
from labelcheck.workers.manifest.memory import MemoryPlan, Policy


class Deployed(NamedTuple):
    """A worker's image, as far as it bears on a run."""

    label: str | None
    evidence: str  # gpu, cpu or unknown
    is_granted_gpu: bool
    memory: MemoryPlan
    falls_back_to_cpu: bool = False  # its framework is a CPU build, or lacks CUDA's libraries
    retry: Policy | None = None  # the plugin that its BPS file names


class DispatchRequest(NamedTuple):
    worker: str
    type: str
    at: int
    duration: int
    needs_mb: float


class DispatchChange(NamedTuple):
    at: int
    worker: str | None  # None: the dispatcher restarts
    label: str | None = None


class DispatchLoad(NamedTuple):
    pools: list[Pool]
    missing_images: dict[str, frozenset[str]]  # by pool
    workers: Mapping[str, Deployed]
    requests: list[DispatchRequest]
    changes: list[DispatchChange]
    retry: Policy
    cpu_slowdown: float
    is_routed: bool = True  # False: there is only the gpu queue

    def is_gpu_work(self, request: DispatchRequest) -> bool:
        return request.type != "interface" and self.workers[request.worker].evidence == "gpu"
