"""A manifest row as a workload, so that each rule about accelerators and memory exists once."""

from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.workers.manifest.rows import Row
from labelcheck.workloads.model import Workload, WorkloadKind

_ROW = WorkloadKind("manifest", "row", is_container=False, asks_for_gpus=False)


def workload_of(row: Row) -> Workload:
    return Workload(
        kind=_ROW,
        name=row.title,
        span=row.span,
        places=row.places,
        request=None if row.gpus is None else GpuRequest(row.span, row.gpus),
        accelerator=row.accelerator,
        env_version=row.env_version,
        queue=row.queue,
        # A cell that could not be read would look like an empty one.
        memory=None if row.faults else row.memory,
    )
