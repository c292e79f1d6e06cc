"""What the jobs on one host share: its free GPUs and its reservation."""

from bisect import bisect_left, bisect_right, insort
from typing import NamedTuple, Protocol

from labelcheck.simulate.core.clock import SURROUNDINGS, Clock
from labelcheck.simulate.core.events import LogEvent, MachineId
from labelcheck.simulate.core.ticks import SECOND

RESERVATION_LIFE = 600 * SECOND


class Waiter(Protocol):
    def notice_change(self, priority: int) -> None:
        """GPUs came back or the reservation ended, by an event of this priority at this instant."""


class Demand(NamedTuple):
    """What a job waits for. Of jobs with the same demand, all can go on or none can."""

    interval: int  # between its polls
    smallest: int  # these two: of its pending tasks, in GPUs
    largest: int
    is_overdue: bool = False  # it has waited long enough to reserve the host


class Turn(NamedTuple):
    """A job's place in the cycle of polls."""

    phase: int
    rank: int


class Reservation(NamedTuple):
    job: int
    gpus: int
    holder: Waiter | None  # None once the job has died


class HostState:
    """A change wakes only the next job to poll for each demand, which then passes the news on.

    Waking every job would make a host with many slots quadratic.
    """

    def __init__(self, machine: MachineId, gpus: int, clock: Clock, log: list[LogEvent]) -> None:
        self.machine = machine
        self.free = list(range(gpus))  # in order
        self.reservation: Reservation | None = None
        self._turns: dict[Demand, list[Turn]] = {}  # each in order
        self._waiters: dict[Turn, Waiter] = {}
        self._clock = clock
        self._log = log

    def take(self, count: int) -> tuple[int, ...]:
        taken, self.free = self.free[:count], self.free[count:]
        return tuple(taken)

    def give_back(self, gpus: tuple[int, ...]) -> None:
        self.free += gpus
        self.free.sort()

    def is_reserved_by(self, job: int) -> bool:
        return self.reservation is not None and self.reservation.job == job

    def reserve(self, job: int, task: int, gpus: int, holder: Waiter) -> None:
        self.reservation = Reservation(job, gpus, holder)
        self._log.append(LogEvent(self._clock.now, "reserve", self.machine, job, task))

    def unreserve(self, job: int) -> None:
        self.reservation = None
        self._log.append(LogEvent(self._clock.now, "unreserve", self.machine, job))

    def let_expire(self, job: int) -> None:
        """`job` has died, so nothing refreshes a reservation that it holds."""

        def expire() -> None:
            if self.is_reserved_by(job):
                self.unreserve(job)
                self.announce_change(SURROUNDINGS)

        if self.reservation and self.reservation.job == job:
            self.reservation = self.reservation._replace(holder=None)
            self._clock.call_at(self._clock.now + RESERVATION_LIFE, SURROUNDINGS, expire)

    def add_waiter(self, waiter: Waiter, demand: Demand, turn: Turn) -> None:
        insort(self._turns.setdefault(demand, []), turn)
        self._waiters[turn] = waiter

    def remove_waiter(self, demand: Demand, turn: Turn) -> None:
        turns = self._turns[demand]
        del turns[bisect_left(turns, turn)], self._waiters[turn]
        if not turns:
            del self._turns[demand]

    def announce_change(self, priority: int) -> None:
        for demand, turns in self._turns.items():
            following = bisect_right(turns, (self._clock.now % demand.interval, priority))
            self._waiters[turns[following % len(turns)]].notice_change(priority)
        if self.reservation and self.reservation.holder:
            self.reservation.holder.notice_change(priority)
