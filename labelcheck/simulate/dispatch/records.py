"""What became of each request, read back from the event log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.dispatch.model import DispatchLoad, DispatchRequest


class Attempt(NamedTuple):
    machine: MachineId
    slot: int
    memory_mb: float
    queued: int
    started: int
    finished: int
    outcome: str


@dataclass(slots=True)
class RequestRecord:
    request: DispatchRequest
    queue: str = ""
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        return self.attempts[-1].outcome if self.attempts else "never-ran"


def read_records(workload: DispatchLoad, log: Sequence[LogEvent]) -> list[RequestRecord]:
    records = [RequestRecord(request) for request in workload.requests]
    running: dict[int, LogEvent] = {}
    for event in log:
        if event.kind == "arrive":
            records[event.job].queue = event.detail
        elif event.kind == "start":
            running[event.job] = event
        elif event.kind == "leave" and (start := running.pop(event.job, None)):
            record = records[event.job]
            queued = record.attempts[-1].finished if record.attempts else record.request.at
            attempt = Attempt(
                machine=start.machine,
                slot=start.slot,
                memory_mb=start.memory_mb,
                queued=queued,
                started=start.time,
                finished=event.time,
                outcome=event.detail,
            )
            record.attempts.append(attempt)
    return records


def uses_gpu(workload: DispatchLoad, request: DispatchRequest) -> bool:
    """Whether it would use a pool's GPU. An image that could not be judged is assumed to."""
    worker = workload.workers[request.worker]
    can_use_gpu = worker.evidence != "cpu" and not worker.falls_back_to_cpu
    return request.type != "interface" and can_use_gpu and worker.is_granted_gpu
