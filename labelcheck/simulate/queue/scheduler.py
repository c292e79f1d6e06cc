"""One run of a queue load: jobs wait for their needs, their gates, a slot, and then GPUs."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count

from labelcheck.simulate.core.clock import ARRIVALS, Clock, Progress
from labelcheck.simulate.core.cluster import Cluster, Machine, Ticket
from labelcheck.simulate.core.events import NOWHERE, Ending, LogEvent, MachineId
from labelcheck.simulate.queue.allocators import OCCUPANTS, Occupant, Seat
from labelcheck.simulate.queue.host import HostState
from labelcheck.simulate.queue.model import Gate, QueueLoad, SimJob

_Action = Callable[[int], None]  # takes a job's position, and must not call the gates at once


def run_queue(load: QueueLoad, progress: Progress) -> list[LogEvent]:
    """Run the jobs and return the event log. Progress is the share of the jobs that have ended."""
    scheduler = _Scheduler(load)
    return scheduler.clock.run(lambda: progress(len(scheduler.over) / (len(load.jobs) or 1)))


class _Scheduler:
    def __init__(self, load: QueueLoad) -> None:
        self.load = load
        self.clock = Clock()
        self.over: set[int] = set()
        self._cluster = Cluster(self.clock, load.pools)
        self._hosts: dict[Machine, HostState] = {}
        self._pools_with = cache(self._find_pools)
        self._ranks = count()
        self._tickets: dict[int, Ticket] = {}  # of the jobs that wait for a slot
        self._occupants: dict[int, Occupant] = {}
        self._gates = _Gates(
            load.jobs, partial(self._soon, self._arrive), partial(self._soon, self._cancel)
        )
        self._unmet_needs = [len(job.needs) for job in load.jobs]
        self._dependants: dict[int, list[int]] = defaultdict(list)
        for position, job in enumerate(load.jobs):
            for need in job.needs:
                self._dependants[need].append(position)
        arrivals = ((job.at, position) for position, job in enumerate(load.jobs) if not job.needs)
        self.clock.feed(iter(sorted(arrivals)), self._arrive)

    def _soon(self, action: Callable[[int], None], position: int, earliest: int = 0) -> None:
        """Schedule an action on a job for later in this instant, but not before `earliest`."""
        time = max(self.clock.now, earliest)
        self.clock.call_at(time, ARRIVALS + position, partial(action, position))

    def _arrive(self, position: int) -> None:
        if position in self.over or not self._gates.let_through(position):
            return
        job, rank = self.load.jobs[position], next(self._ranks)
        self.clock.record("arrive", NOWHERE, position)
        pools = self._pools_for(job)
        if not pools:
            self._end(position, "unplaced")
            return
        ticket = Ticket(pools, rank, partial(self._enter, position, rank))
        if pickup := self.load.pools[pools[0]].pickup:
            self._soon(partial(self._join_line, ticket), position, self.clock.now + pickup)
        else:
            self._join_line(ticket, position)
        if job.killed_at is not None:
            time = max(self.clock.now, job.killed_at)
            self.clock.call_at(time, rank, partial(self._end_unseated, position, "killed"))

    def _join_line(self, ticket: Ticket, position: int) -> None:
        if position not in self.over:
            self._tickets[position] = ticket
            self._cluster.join(ticket)

    def _pools_for(self, job: SimJob) -> tuple[int, ...]:
        """Return the pools that have the job's labels, and room for its largest task that fits."""
        sizes = sorted({task.gpus for task in job.tasks}, reverse=True)
        return next(filter(None, (self._pools_with(job.runs_on, size) for size in sizes)), ())

    def _find_pools(self, labels: frozenset[str], gpus: int) -> tuple[int, ...]:
        pools = enumerate(self.load.pools)
        return tuple(at for at, pool in pools if labels <= pool.serves and gpus <= pool.gpus)

    def _cancel(self, position: int) -> None:
        if position in self._occupants:
            self._occupants[position].cancel()
        else:
            self._end_unseated(position, "cancelled")

    def _end_unseated(self, position: int, outcome: Ending) -> None:
        if position not in self.over and position not in self._occupants:
            if ticket := self._tickets.pop(position, None):
                self._cluster.withdraw(ticket)
            self._end(position, outcome)

    def _enter(self, position: int, rank: int, machine: Machine, slot: int) -> None:
        def leave(outcome: Ending) -> None:
            del self._occupants[position]
            self._cluster.vacate(machine, slot)
            self._end(position, outcome, machine.id)

        del self._tickets[position]
        job, gpus = self.load.jobs[position], machine.pool.gpus
        if machine not in self._hosts:
            self._hosts[machine] = HostState(machine.id, gpus, self.clock)
        self.clock.record("enter", machine.id, position, slot=slot)
        tasks = [index for index, task in enumerate(job.tasks) if task.gpus <= gpus]
        seat = Seat(position, rank, tasks, self._hosts[machine], leave)
        occupant = OCCUPANTS[job.allocator]
        self._occupants[position] = occupant(job, seat, self.load.settings, self.clock)

    def _end(self, position: int, outcome: Ending, machine: MachineId = NOWHERE) -> None:
        """End a job. As on GitHub, the jobs that need it are skipped unless it succeeded."""
        self.over.add(position)
        ended = [(position, outcome, machine)]
        while ended:
            position, outcome, machine = ended.pop()
            self.clock.record("leave", machine, position, outcome=outcome)
            self._gates.leave(position)
            for dependant in self._dependants.get(position, ()):
                if outcome == "done":
                    self._unmet_needs[dependant] -= 1
                    if not self._unmet_needs[dependant]:
                        self._soon(self._arrive, dependant, self.load.jobs[dependant].at)
                elif dependant not in self.over:
                    self.over.add(dependant)
                    ended.append((dependant, "skipped", NOWHERE))


@dataclass(slots=True, eq=False)
class _Party:
    """The jobs that hold one place at a gate together: a workflow's run, or a single job."""

    gate: Gate
    members: dict[int, None] = field(default_factory=dict)  # the unfinished jobs, in order
    held_back: list[int] = field(default_factory=list)
    has_asked: bool = False


class _Gates:
    """Concurrency groups and `max-parallel`, which hold a job back before it asks for a slot."""

    def __init__(self, jobs: Sequence[SimJob], retry: _Action, cancel: _Action) -> None:
        self._retry, self._cancel = retry, cancel
        self._inside: dict[str, list[_Party]] = defaultdict(list)
        self._pending: dict[str, deque[_Party]] = defaultdict(deque)
        self._parties: dict[int, list[_Party]] = defaultdict(list)  # by job
        known: dict[tuple[str, int, str | int], _Party] = {}
        for position, job in enumerate(jobs):
            for gate in job.gates:
                key = gate.name, job.run, job.workflow if gate.is_for_workflow else position
                party = known.setdefault(key, _Party(gate))
                party.members[position] = None
                self._parties[position].append(party)

    def let_through(self, position: int) -> bool:
        """Return whether a job passes its gates. If not, it is later retried or cancelled."""
        for party in self._parties.get(position, ()):
            if not party.has_asked:
                self._ask(party)
            if party not in self._inside[party.gate.name]:
                party.held_back.append(position)
                return False
        return True

    def leave(self, position: int) -> None:
        for party in self._parties.get(position, ()):
            del party.members[position]
            if not party.members and party in (inside := self._inside[party.gate.name]):
                inside.remove(party)
                self._open(party.gate.name)

    def _ask(self, party: _Party) -> None:
        party.has_asked = True
        gate, pending = party.gate, self._pending[party.gate.name]
        if gate.policy != "wait":
            superseded = [*pending, *(self._inside[gate.name] if gate.policy == "cancel" else ())]
            pending.clear()
            for other in superseded:
                for member in other.members:
                    self._cancel(member)
        pending.append(party)
        self._open(gate.name)

    def _open(self, name: str) -> None:
        inside, pending = self._inside[name], self._pending[name]
        while pending and len(inside) < pending[0].gate.places:
            party = pending.popleft()
            if party.members:
                inside.append(party)
                for position in party.held_back:
                    self._retry(position)
