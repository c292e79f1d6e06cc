"""The input of one run of the dispatcher. Times are in ticks."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck.simulate.core.cluster import Pool
from labelcheck.workers.manifest.memory import MemoryPlan, Policy


class Deployed(NamedTuple):
    """The facts about a worker's image that affect a run."""

    label: str | None
    evidence: str  # gpu, cpu or unknown
    is_granted_gpu: bool
    memory: MemoryPlan
    falls_back_to_cpu: bool = False  # its framework is a CPU build, or lacks CUDA's libraries
    retry: Policy | None = None  # the plugin that its BPS file names


class SimRequest(NamedTuple):
    worker: str
    type: str
    at: int
    duration: int
    needs_mb: float


class SimChange(NamedTuple):
    at: int
    worker: str | None  # None: the dispatcher restarts
    label: str | None = None


class DispatchLoad(NamedTuple):
    pools: list[Pool]
    missing_images: dict[str, frozenset[str]]  # by pool
    workers: Mapping[str, Deployed]
    requests: list[SimRequest]
    changes: list[SimChange]
    retry: Policy
    cpu_slowdown: float
    is_routed: bool = True  # False: there is only the gpu queue

    @property
    def size(self) -> int:
        return len(self.requests)

    def uses_gpu(self, request: SimRequest) -> bool:
        """Return whether a request would use a pool's GPU. An unjudged image is assumed to."""
        worker = self.workers[request.worker]
        can_use_gpu = worker.evidence != "cpu" and not worker.falls_back_to_cpu
        return request.type != "interface" and can_use_gpu and worker.is_granted_gpu

    def is_gpu_work(self, request: SimRequest) -> bool:
        return request.type != "interface" and self.workers[request.worker].evidence == "gpu"
