"""A manifest row as a workload, so that each rule about accelerators and memory exists once."""

from labelcheck.workers.manifest.rows import Row
from labelcheck.workloads.model import Workload


def workload_of(row: Row) -> Workload:
    return Workload(
        kind="manifest",
        name=row.title,
        span=row.span,
        places=row.places,
        gpus=row.gpus,
        accelerator=row.accelerator,
        env_version=row.env_version,
        queue=row.queue,
        # A cell that could not be read would pass for an empty one.
        memory=None if row.faults else row.memory,
    )
