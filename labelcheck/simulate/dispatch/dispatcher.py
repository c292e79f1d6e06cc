"""One run of a dispatch load: each request is routed, queued, run and perhaps retried."""

from functools import cache, partial
from itertools import count

from labelcheck.knowledge.routing import FALLBACK_QUEUE, STANDARD, Queue
from labelcheck.simulate.core.clock import SURROUNDINGS, Clock, Progress
from labelcheck.simulate.core.cluster import Cluster, Machine, Ticket
from labelcheck.simulate.core.events import NOWHERE, Ending, LogEvent
from labelcheck.simulate.dispatch.model import DispatchLoad, SimChange
from labelcheck.workers.manifest.memory import attempts


def run_dispatch(load: DispatchLoad, progress: Progress) -> list[LogEvent]:
    """Run the requests and return the event log. Progress is the share that has been sent."""
    dispatcher = _Dispatcher(load)
    return dispatcher.clock.run(lambda: progress(len(dispatcher.queues) / (load.size or 1)))


class _Dispatcher:
    def __init__(self, load: DispatchLoad) -> None:
        self.load = load
        self.clock = Clock()
        self.queues: dict[int, Queue] = {}  # by request; a retry is not routed again
        self._cluster = Cluster(self.clock, load.pools)
        self._labels = {name: worker.label for name, worker in load.workers.items()}
        self._cached_labels: dict[str, str | None] = {}
        self._memory_sizes = cache(lambda name: attempts(load.workers[name].memory, load.retry))
        self._ranks = count()
        for change in load.changes:
            self.clock.call_at(change.at, SURROUNDINGS, partial(self._apply, change))
        arrivals = ((request.at, position) for position, request in enumerate(load.requests))
        self.clock.feed(iter(sorted(arrivals)), self._arrive)

    def _apply(self, change: SimChange) -> None:
        if change.worker is None:
            self._cached_labels.clear()
        else:
            self._labels[change.worker] = change.label

    def _arrive(self, position: int) -> None:
        self.queues[position] = self._route(position)
        self._enqueue(position, attempt=0)

    def _route(self, position: int) -> Queue:
        request = self.load.requests[position]
        if not self.load.is_routed:
            return FALLBACK_QUEUE
        label = self._cached_labels.get(request.worker) or self._labels[request.worker]
        if request.type != "interface":  # an interface request is routed without the label
            if STANDARD.recognise(label):
                self._cached_labels[request.worker] = label
            else:
                self.clock.record("fall-back", NOWHERE, position)
        return STANDARD.route(label, request.type)

    def _enqueue(self, position: int, attempt: int) -> None:
        """Put an attempt in its queue. If no pool can take the attempt, it waits for ever."""
        self.clock.record("arrive", NOWHERE, position, queue=self.queues[position])
        memory_mb = self._memory_sizes(self.load.requests[position].worker)[attempt]
        pools = tuple(
            index
            for index, pool in enumerate(self.load.pools)
            if self.queues[position] in pool.serves and memory_mb <= pool.memory_mb
        )
        if pools:
            rank = next(self._ranks)
            enter = partial(self._enter, position, attempt, rank)
            self._cluster.join(Ticket(pools, rank, enter, memory_mb))

    def _enter(self, position: int, attempt: int, rank: int, machine: Machine, slot: int) -> None:
        def leave(outcome: Ending) -> None:
            self.clock.record("leave", machine.id, position, outcome=outcome)
            self._cluster.vacate(machine, slot)
            if outcome == "out-of-memory" and attempt + 1 < len(sizes):
                self._enqueue(position, attempt + 1)

        load, now = self.load, self.clock.now
        request = load.requests[position]
        sizes = self._memory_sizes(request.worker)
        if request.worker in load.missing_images[machine.pool.name]:
            self.clock.call_at(now, rank, partial(leave, "no-image"))
            return
        self.clock.record("enter", machine.id, position, slot=slot)
        self.clock.record("start", machine.id, position, memory_mb=sizes[attempt])
        duration = request.duration
        has_gpu = machine.pool.gpus and load.workers[request.worker].is_granted_gpu
        if load.is_gpu_work(request) and not has_gpu:
            duration = round(duration * load.cpu_slowdown)
        outcome: Ending = "done" if request.needs_mb <= sizes[attempt] else "out-of-memory"
        self.clock.call_at(now + duration, rank, partial(leave, outcome))
