"""One run of a dispatch workload: each request is routed, queued, run and perhaps retried."""

from collections.abc import Callable
from functools import cache, partial
from itertools import count

from labelcheck.knowledge.routing import FALLBACK_QUEUE, Queue, recognise, route
from labelcheck.simulate.core.clock import ARRIVALS, SURROUNDINGS, Clock
from labelcheck.simulate.core.cluster import Cluster, Machine, Ticket
from labelcheck.simulate.core.events import LogEvent
from labelcheck.simulate.dispatch.model import DispatchChange, DispatchLoad
from labelcheck.workers.manifest.memory import attempts


def run_dispatch(
    workload: DispatchLoad, progress: Callable[[float], None] = lambda _: None
) -> list[LogEvent]:
    """The event log. `progress` hears, now and then, what share of the requests has been sent."""
    dispatcher = _Dispatcher(workload)
    dispatcher.clock.run(lambda: progress(len(dispatcher.queues) / (len(workload.requests) or 1)))
    return dispatcher.log


class _Dispatcher:
    def __init__(self, workload: DispatchLoad) -> None:
        self.workload = workload
        self.clock = Clock()
        self.log: list[LogEvent] = []
        self.queues: dict[int, Queue] = {}  # by request; a retry is not routed again
        self._cluster = Cluster(self.clock, workload.pools, self.log)
        self._labels = {name: worker.label for name, worker in workload.workers.items()}
        self._cached_labels: dict[str, str | None] = {}
        self._ladder = cache(lambda name: attempts(workload.workers[name].memory, workload.retry))
        self._ranks = count()
        for change in workload.changes:
            self.clock.call_at(change.at, SURROUNDINGS, partial(self._apply, change))
        requests = workload.requests
        self._to_come = iter(sorted(range(len(requests)), key=lambda each: requests[each].at))
        self._expect_next()

    def _expect_next(self) -> None:
        if (position := next(self._to_come, None)) is not None:
            time = self.workload.requests[position].at
            self.clock.call_at(time, ARRIVALS, partial(self._arrive, position))

    def _apply(self, change: DispatchChange) -> None:
        if change.worker is None:
            self._cached_labels.clear()
        else:
            self._labels[change.worker] = change.label

    def _arrive(self, position: int) -> None:
        self._expect_next()
        queue = self.queues[position] = self._route(position)
        self.log.append(LogEvent(self.clock.now, "arrive", job=position, detail=queue))
        self._enqueue(position, attempt=0)

    def _route(self, position: int) -> Queue:
        request = self.workload.requests[position]
        if not self.workload.is_routed:
            return FALLBACK_QUEUE
        label = self._cached_labels.get(request.worker) or self._labels[request.worker]
        if request.type != "interface":  # which is routed without a look at the image
            if recognise(label):
                self._cached_labels[request.worker] = label
            else:
                self.log.append(LogEvent(self.clock.now, "fall-back", job=position))
        return route(label, request.type)

    def _enqueue(self, position: int, attempt: int) -> None:
        """With no pool to take it, the request stalls in silence."""
        memory_mb = self._ladder(self.workload.requests[position].worker)[attempt]
        pools = tuple(
            index
            for index, pool in enumerate(self.workload.pools)
            if self.queues[position] in pool.serves and memory_mb <= pool.memory_mb
        )
        if pools:
            rank = next(self._ranks)
            enter = partial(self._enter, position, attempt, rank)
            self._cluster.join(Ticket(pools, rank, enter, memory_mb))

    def _enter(self, position: int, attempt: int, rank: int, machine: Machine, slot: int) -> None:
        def leave(outcome: str) -> None:
            self.log.append(LogEvent(self.clock.now, "leave", machine.id, position, detail=outcome))
            self._cluster.vacate(machine, slot)
            if outcome == "out-of-memory" and attempt + 1 < len(ladder):
                self._enqueue(position, attempt + 1)

        workload, now = self.workload, self.clock.now
        request = workload.requests[position]
        ladder = self._ladder(request.worker)
        entered = LogEvent(now, "enter", machine.id, position, slot=slot)
        self.log.append(entered)
        if request.worker in workload.missing_images[machine.pool.name]:
            self.clock.call_at(now, rank, partial(leave, "no-image"))
            return
        self.log.append(entered._replace(kind="start", memory_mb=ladder[attempt]))
        duration = request.duration
        has_gpu = machine.pool.gpus and workload.workers[request.worker].is_granted_gpu
        if workload.is_gpu_work(request) and not has_gpu:
            duration = round(duration * workload.cpu_slowdown)
        outcome = "done" if request.needs_mb <= ladder[attempt] else "out-of-memory"
        self.clock.call_at(now + duration, rank, partial(leave, outcome))
