"""Pools of machines, which hand out slots in order of arrival and scale up and down."""

import math
from bisect import insort
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import NamedTuple

from labelcheck.simulate.core.clock import ADMISSION, SCALE_DOWN, SURROUNDINGS, Clock
from labelcheck.simulate.core.events import MachineId


class Pool(NamedTuple):
    """A group of identical machines. A plain host is a pool of one."""

    name: str
    gpus: int
    slots: int
    serves: frozenset[str]  # runner labels, or queues
    memory_mb: float = math.inf
    minimum: int = 1
    maximum: int = 1
    boot: int = 0
    idle: int = 0
    cost_per_hour: float = 0
    labels: tuple[str, ...] = ()  # pools with the same labels are reported together
    pickup: int = 0  # how long a free slot takes to start a job


@dataclass(slots=True, eq=False)
class Machine:
    id: MachineId
    pool: Pool
    free_slots: list[int]  # a heap
    memory_by_slot: dict[int, float] = field(default_factory=dict)
    idle_since: int | None = None

    def has_memory_for(self, memory_mb: float) -> bool:
        if not memory_mb:
            return True
        return math.fsum(self.memory_by_slot.values()) + memory_mb <= self.pool.memory_mb


class Ticket(NamedTuple):
    """A place in the line for a slot."""

    pools: tuple[int, ...]  # the pools that can take the job, in order of preference
    rank: int  # the order of arrival
    admit: Callable[[Machine, int], None]
    memory_mb: float = 0


class Cluster:
    def __init__(self, clock: Clock, pools: Sequence[Pool]) -> None:
        self._clock = clock
        self._pools = pools
        # The tickets for the same pools, by rank. Only a line with a ticket in it is kept.
        self._lines: dict[tuple[int, ...], OrderedDict[int, Ticket]] = {}
        self._vacant: list[list[Machine]] = [[] for _ in pools]  # machines with a free slot
        self._switched_off = [list(range(pool.maximum)) for pool in pools]  # heaps of numbers
        self._booting = [0] * len(pools)
        self._admission_is_due = False
        for position, pool in enumerate(pools):
            for _ in range(pool.minimum):
                self._vacant[position].append(self._switch_on(position))

    def join(self, ticket: Ticket) -> None:
        self._lines.setdefault(ticket.pools, OrderedDict())[ticket.rank] = ticket
        self._admit_soon()

    def withdraw(self, ticket: Ticket) -> None:
        del self._lines[ticket.pools][ticket.rank]
        if not self._lines[ticket.pools]:
            del self._lines[ticket.pools]

    def vacate(self, machine: Machine, slot: int) -> None:
        del machine.memory_by_slot[slot]
        heappush(machine.free_slots, slot)
        if len(machine.free_slots) == 1:
            self._offer(machine)
        if not machine.memory_by_slot:
            self._start_idling(machine)
        self._admit_soon()

    def _front(self, pools: tuple[int, ...]) -> Ticket:
        return next(iter(self._lines[pools].values()))

    def _offer(self, machine: Machine) -> None:
        insort(self._vacant[machine.id.pool], machine, key=lambda each: each.id.number)

    def _admit_soon(self) -> None:
        """Schedule admission for the end of this instant, when all of its slots have been freed."""
        if self._lines and not self._admission_is_due:
            self._admission_is_due = True
            self._clock.call_at(self._clock.now, ADMISSION, self._admit)

    def _admit(self) -> None:
        self._admission_is_due = False
        fronts = sorted((self._front(pools).rank, pools) for pools in self._lines)
        while fronts:
            _, pools = heappop(fronts)
            ticket = self._front(pools)
            if machine := self._first_fit(ticket):
                self._seat(ticket, machine)
                if pools in self._lines:
                    heappush(fronts, (self._front(pools).rank, pools))
        if self._lines and any(self._switched_off):
            self._scale_up()

    def _first_fit(self, ticket: Ticket) -> Machine | None:
        machines = (machine for pool in ticket.pools for machine in self._vacant[pool])
        return next((each for each in machines if each.has_memory_for(ticket.memory_mb)), None)

    def _seat(self, ticket: Ticket, machine: Machine) -> None:
        self.withdraw(ticket)
        slot = heappop(machine.free_slots)
        machine.memory_by_slot[slot] = ticket.memory_mb
        machine.idle_since = None
        if not machine.free_slots:
            self._vacant[machine.id.pool].remove(machine)
        ticket.admit(machine, slot)

    def _scale_up(self) -> None:
        """Boot machines for the waiting tickets that the machines already booting cannot take."""
        promised = dict[int, int]()
        for front in sorted(map(self._front, self._lines), key=lambda ticket: ticket.rank):
            unserved = len(self._lines[front.pools])
            for position in front.pools:
                room = _room(self._pools[position], front.memory_mb)
                spare = self._booting[position] * room - promised.get(position, 0)
                while spare < unserved and self._switched_off[position]:
                    self._boot(position)
                    spare += room
                served = max(0, min(spare, unserved))
                promised[position] = promised.get(position, 0) + served
                unserved -= served
                if not unserved:
                    break

    def _switch_on(self, position: int) -> Machine:
        pool, number = self._pools[position], heappop(self._switched_off[position])
        name = pool.name if pool.maximum == 1 else f"{pool.name}#{number + 1}"
        machine = Machine(MachineId(position, number, name), pool, list(range(pool.slots)))
        self._clock.record("boot", machine.id)
        return machine

    def _boot(self, position: int) -> None:
        def become_ready() -> None:
            self._booting[position] -= 1
            self._offer(machine)
            self._start_idling(machine)
            self._admit_soon()

        machine = self._switch_on(position)
        self._booting[position] += 1
        self._clock.call_at(self._clock.now + machine.pool.boot, SURROUNDINGS, become_ready)

    def _start_idling(self, machine: Machine) -> None:
        def shut_down() -> None:
            is_spare = pool.maximum - len(switched_off) > pool.minimum
            if machine.idle_since == since and is_spare:
                machine.idle_since = None
                self._vacant[machine.id.pool].remove(machine)
                heappush(switched_off, machine.id.number)
                self._clock.record("shut-down", machine.id)

        pool, switched_off = machine.pool, self._switched_off[machine.id.pool]
        if pool.minimum < pool.maximum:
            since = machine.idle_since = self._clock.now
            self._clock.call_at(since + pool.idle, SCALE_DOWN, shut_down)


def _room(pool: Pool, memory_mb: float) -> int:
    """Return how many requests of this size fit on an empty machine."""
    if memory_mb * pool.slots <= pool.memory_mb:
        return pool.slots
    return max(1, int(pool.memory_mb // memory_mb))
