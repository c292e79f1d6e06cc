"""What the jobs on one host share: its free GPUs and its reservation."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from typing import NamedTuple

from labelcheck.simulate.core.clock import SECOND, SURROUNDINGS, Clock
from labelcheck.simulate.core.events import MachineId

RESERVATION_LIFE = 600 * SECOND

# Tells a job that GPUs were freed or a reservation ended, by an action of the given priority.
Notify = Callable[[int], None]
Turn = tuple[int, int]  # a job's place in the cycle of polls: the phase of its polls, and its rank


class Demand(NamedTuple):
    """What a job waits for. If one job with a demand can proceed, so could any other."""

    interval: int  # the time between its polls
    smallest: int  # the sizes of its smallest and largest pending tasks, in GPUs
    largest: int
    is_overdue: bool = False  # it has waited long enough to reserve the host


class Reservation(NamedTuple):
    job: int
    gpus: int
    notify: Notify | None  # None once the job has died


class HostState:
    """One host's GPUs, and the jobs that wait for them.

    For each demand, a change wakes only the next job to poll, which then wakes the one after it.
    Waking every job would take quadratic time on a host with many slots.
    """

    def __init__(self, machine: MachineId, gpus: int, clock: Clock) -> None:
        self.machine = machine
        self.free = list(range(gpus))  # sorted
        self.reservation: Reservation | None = None
        self._turns: dict[Demand, list[Turn]] = {}  # each list is sorted
        self._waiters: dict[Turn, Notify] = {}
        self._clock = clock

    def take(self, count: int) -> tuple[int, ...]:
        taken, self.free = self.free[:count], self.free[count:]
        return tuple(taken)

    def is_reserved_by(self, job: int) -> bool:
        return self.reservation is not None and self.reservation.job == job

    def reserve(self, job: int, task: int, gpus: int, notify: Notify) -> None:
        self.reservation = Reservation(job, gpus, notify)
        self._clock.record("reserve", self.machine, job, task=task)

    def unreserve(self, job: int) -> None:
        self.reservation = None
        self._clock.record("unreserve", self.machine, job)

    def let_expire(self, job: int) -> None:
        """Schedule the expiry of a dead job's reservation, if it holds one."""

        def expire() -> None:
            if self.is_reserved_by(job):
                self.unreserve(job)
                self.announce_change(SURROUNDINGS)

        if self.reservation and self.reservation.job == job:
            self.reservation = self.reservation._replace(notify=None)
            self._clock.call_at(self._clock.now + RESERVATION_LIFE, SURROUNDINGS, expire)

    def add_waiter(self, notify: Notify, demand: Demand, turn: Turn) -> None:
        insort(self._turns.setdefault(demand, []), turn)
        self._waiters[turn] = notify

    def remove_waiter(self, demand: Demand, turn: Turn) -> None:
        turns = self._turns[demand]
        del turns[bisect_left(turns, turn)], self._waiters[turn]
        if not turns:
            del self._turns[demand]

    def announce_change(self, priority: int) -> None:
        for demand, turns in self._turns.items():
            following = bisect_right(turns, (self._clock.now % demand.interval, priority))
            self._waiters[turns[following % len(turns)]](priority)
        if self.reservation and self.reservation.notify:
            self.reservation.notify(priority)
