"""One run of a queue workload: jobs wait for their needs, their gates, a slot, and then GPUs."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count

from labelcheck.simulate.core.clock import ARRIVALS, Clock
from labelcheck.simulate.core.cluster import Cluster, Machine, Ticket
from labelcheck.simulate.core.events import NOWHERE, LogEvent, MachineId
from labelcheck.simulate.queue.allocators import OCCUPANTS, Occupant, Seat
from labelcheck.simulate.queue.gates import Gates
from labelcheck.simulate.queue.host import HostState
from labelcheck.simulate.queue.model import QueueLoad, SimJob


def run_queue(
    workload: QueueLoad, progress: Callable[[float], None] = lambda _: None
) -> list[LogEvent]:
    """The event log. `progress` hears, now and then, what share of the jobs is over."""
    scheduler = _Scheduler(workload)
    scheduler.clock.run(lambda: progress(len(scheduler.over) / (len(workload.jobs) or 1)))
    return scheduler.log


class _Scheduler:
    def __init__(self, workload: QueueLoad) -> None:
        self.workload = workload
        self.clock = Clock()
        self.log: list[LogEvent] = []
        self.over: set[int] = set()
        self._cluster = Cluster(self.clock, workload.hosts, self.log)
        self._hosts: dict[Machine, HostState] = {}
        self._matches: dict[tuple[frozenset[str], int], tuple[int, ...]] = {}
        self._ranks = count()
        self._tickets: dict[int, Ticket] = {}  # of the jobs that wait for a slot
        self._occupants: dict[int, Occupant] = {}
        self._gates = Gates(
            workload.jobs, partial(self._soon, self._arrive), partial(self._soon, self._cancel)
        )
        self._unmet_needs = [len(job.needs) for job in workload.jobs]
        self._dependants: dict[int, list[int]] = defaultdict(list)
        for position, job in enumerate(workload.jobs):
            for need in job.needs:
                self._dependants[need].append(position)
        independent = [position for position, job in enumerate(workload.jobs) if not job.needs]
        self._to_come = iter(sorted(independent, key=lambda position: workload.jobs[position].at))
        self._expect_next()

    def _expect_next(self) -> None:
        """One arrival at a time, so that the event queue stays small however long the run."""
        if (position := next(self._to_come, None)) is not None:
            self._expect(position)

    def _expect(self, position: int) -> None:
        time = max(self.clock.now, self.workload.jobs[position].at)
        self.clock.call_at(time, ARRIVALS + position, partial(self._become_ready, position))

    def _soon(self, action: Callable[[int], None], position: int) -> None:
        """Later in this instant."""
        self.clock.call_at(self.clock.now, ARRIVALS + position, partial(action, position))

    def _become_ready(self, position: int) -> None:
        if not self.workload.jobs[position].needs:
            self._expect_next()
        self._arrive(position)

    def _arrive(self, position: int) -> None:
        if position in self.over or not self._gates.let_through(position):
            return
        job, rank = self.workload.jobs[position], next(self._ranks)
        self.log.append(LogEvent(self.clock.now, "arrive", job=position))
        pools = self._pools_for(job)
        if not pools:
            self._end(position, "unplaced")
            return
        join = partial(
            self._join_line, position, Ticket(pools, rank, partial(self._enter, position, rank))
        )
        if pickup := self.workload.hosts[pools[0]].pickup:
            self.clock.call_at(self.clock.now + pickup, ARRIVALS + position, join)
        else:
            join()
        if job.killed_at is not None:
            time = max(self.clock.now, job.killed_at)
            self.clock.call_at(time, rank, partial(self._end_unseated, position, "killed"))

    def _join_line(self, position: int, ticket: Ticket) -> None:
        if position not in self.over:
            self._tickets[position] = ticket
            self._cluster.join(ticket)

    def _pools_for(self, job: SimJob) -> tuple[int, ...]:
        """Those with the job's labels, and with room for its largest task that any can hold."""
        for size in sorted({task.gpus for task in job.tasks}, reverse=True):
            if (job.runs_on, size) not in self._matches:
                self._matches[job.runs_on, size] = tuple(
                    position
                    for position, host in enumerate(self.workload.hosts)
                    if job.runs_on <= host.serves and size <= host.gpus
                )
            if pools := self._matches[job.runs_on, size]:
                return pools
        return ()

    def _cancel(self, position: int) -> None:
        if position in self._occupants:
            self._occupants[position].cancel()
        else:
            self._end_unseated(position, "cancelled")

    def _end_unseated(self, position: int, outcome: str) -> None:
        if position not in self.over and position not in self._occupants:
            if ticket := self._tickets.pop(position, None):
                self._cluster.withdraw(ticket)
            self._end(position, outcome)

    def _enter(self, position: int, rank: int, machine: Machine, slot: int) -> None:
        def leave(outcome: str) -> None:
            del self._occupants[position]
            self._cluster.vacate(machine, slot)
            self._end(position, outcome, machine.id)

        del self._tickets[position]
        job, gpus = self.workload.jobs[position], machine.pool.gpus
        if machine not in self._hosts:
            self._hosts[machine] = HostState(machine.id, gpus, self.clock, self.log)
        self.log.append(LogEvent(self.clock.now, "enter", machine.id, position, slot=slot))
        tasks = [index for index, task in enumerate(job.tasks) if task.gpus <= gpus]
        seat = Seat(
            position=position, rank=rank, tasks=tasks, host=self._hosts[machine], leave=leave
        )
        self._occupants[position] = OCCUPANTS[job.allocator](
            job, seat, self.workload.settings, self.clock, self.log
        )

    def _end(self, position: int, outcome: str, machine: MachineId = NOWHERE) -> None:
        """As on GitHub, whatever needs a job that did not succeed is skipped."""
        self.over.add(position)
        ended = [(position, outcome, machine)]
        while ended:
            position, outcome, machine = ended.pop()
            self.log.append(LogEvent(self.clock.now, "leave", machine, position, detail=outcome))
            self._gates.leave(position)
            for dependant in self._dependants.get(position, ()):
                if outcome == "done":
                    self._unmet_needs[dependant] -= 1
                    if not self._unmet_needs[dependant]:
                        self._expect(dependant)
                elif dependant not in self.over:
                    self.over.add(dependant)
                    ended.append((dependant, "skipped", NOWHERE))
