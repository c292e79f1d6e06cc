"""The ways in which a job in a slot gets GPUs: the queue, the legacy allocator, or neither.

Real jobs poll. Simulated jobs skip every poll that could change nothing: they wake for their own
deadlines, and for the first poll after the host changes in a way that they could use.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial
from heapq import heappop, heappush
from typing import NamedTuple

from labelcheck.simulate.core.clock import SECOND, Clock
from labelcheck.simulate.core.events import Ending
from labelcheck.simulate.queue.host import Demand, HostState, Turn
from labelcheck.simulate.queue.model import Allocator, QueueSettings, SimJob

LEGACY_INTERVAL = 60 * SECOND
LEGACY_TRIES = 180


class Seat(NamedTuple):
    """What a job is given together with its slot."""

    position: int  # of the job in the load
    rank: int  # its order of arrival, which is its priority within an instant
    tasks: list[int]  # the positions of the job's tasks that fit the host
    host: HostState
    leave: Callable[[Ending], None]


class _Running(NamedTuple):
    end: int
    task: int
    gpus: tuple[int, ...]


class _Deadline(NamedTuple):
    time: int
    outcome: Ending


class Occupant(ABC):
    """A job that holds a slot. Each subclass is one way of getting GPUs."""

    def __init__(self, job: SimJob, seat: Seat, settings: QueueSettings, clock: Clock) -> None:
        self.job, self.seat, self.host = job, seat, seat.host
        self.settings, self.clock = settings, clock
        self.record = partial(clock.record, machine=seat.host.machine, job=seat.position)
        self.queued = clock.now + job.setup
        self.running: list[_Running] = []  # a heap
        self.has_failed = len(seat.tasks) < len(job.tasks)
        self._due: int | None = None
        self._has_left = False
        self._waiting: tuple[Demand, Turn] | None = None
        deadlines = [] if job.killed_at is None else [_Deadline(job.killed_at, "killed")]
        if job.timeout is not None:
            deadlines.append(_Deadline(clock.now + job.timeout, "timed-out"))
        self._deadline = min(deadlines, default=None)
        self.pending: dict[int, deque[int]] = {}  # the tasks still to start, by size, largest first
        for task in sorted(seat.tasks, key=lambda task: -job.tasks[task].gpus):
            self.pending.setdefault(job.tasks[task].gpus, deque()).append(task)
        self.wake_at(min(self.queued, self._deadline.time) if self._deadline else self.queued)

    @abstractmethod
    def act(self) -> None:
        """Do what is due now, and ask to be woken for whatever comes next."""

    def notice_change(self, priority: int) -> None:  # noqa: B027 (a job may never wait)
        """Ask to be woken for the next poll, if that could now achieve something."""

    def is_finishing(self) -> bool:
        """Return whether the job is about to leave anyway, so that a kill now has no effect."""
        return False

    def cancel(self) -> None:
        self._deadline = _Deadline(self.clock.now, "cancelled")
        self.wake_at(self.clock.now)

    def wait_for(self, demand: Demand | None) -> None:
        """Tell the host what this job waits for, or with None that it no longer waits."""
        if self._waiting:
            self.host.remove_waiter(*self._waiting)
        self._waiting = demand and (demand, (self.queued % demand.interval, self.seat.rank))
        if self._waiting:
            self.host.add_waiter(self.notice_change, *self._waiting)

    def wake_at(self, time: int) -> None:
        """Ask to be woken. Only the earliest request counts, so `act` must repeat its requests."""
        if self._due is None or time < self._due:
            self._due = time
            self.clock.call_at(time, self.seat.rank, self._wake)

    def wake_for_poll(self, earliest: int, interval: int) -> None:
        self.wake_at(max(self.queued, earliest + (self.queued - earliest) % interval))

    def wake_for_next_poll(self, priority: int, interval: int) -> None:
        has_already_acted = self.seat.rank <= priority
        self.wake_for_poll(self.clock.now + has_already_acted, interval)

    def _wake(self) -> None:
        if self._has_left or self._due != self.clock.now:
            return
        self._due = None
        if self._deadline and self._deadline.time <= self.clock.now and not self.is_finishing():
            self._die(self._deadline.outcome)
            return
        was_waiting = self._waiting is not None
        self.act()
        if was_waiting:
            self.host.announce_change(self.seat.rank)  # wake the next job with the same demand
        if self._deadline and not self._has_left:
            self.wake_at(self._deadline.time)

    def _die(self, how: Ending) -> None:
        while self.running:
            self.stop_first(how, release=self.job.release or self.job.allocator == "none")
        self.host.let_expire(self.seat.position)
        self.leave(how)

    def start(self, task: int, gpus: tuple[int, ...]) -> None:
        heappush(self.running, _Running(self.clock.now + self.job.tasks[task].duration, task, gpus))
        self.record("start", task=task, gpus=gpus)

    def stop_first(self, if_unfinished: Ending | None = None, release: bool = True) -> None:
        """Stop the running task that ends first."""
        end, task, gpus = heappop(self.running)
        fails = self.job.tasks[task].fails
        self.has_failed |= fails
        outcome = if_unfinished if end > self.clock.now else "failed" if fails else "done"
        self.record("stop", task=task, outcome=outcome)
        if release:
            if self.job.allocator != "none":  # such a job never took its GPUs from the host
                self.host.free = sorted([*self.host.free, *gpus])
            self.record("release", task=task, gpus=gpus)

    def leave(self, outcome: Ending | None = None) -> None:
        self._has_left = True
        self.wait_for(None)
        self.host.announce_change(self.seat.rank)
        vacate = partial(self.seat.leave, outcome or ("failed" if self.has_failed else "done"))
        if self.job.cleanup and not outcome:
            self.clock.call_at(self.clock.now + self.job.cleanup, self.seat.rank, vacate)
        else:
            vacate()


class QueueOccupant(Occupant):
    @cached_property
    def waiting_since(self) -> int | None:
        """When the wait that leads to a reservation began. Polls reset it under the head clock."""
        return self.queued if self.settings.clock == "queued" else None

    def act(self) -> None:
        if not self.pending and not self.running:
            self.leave()
            return
        now, host, poll = self.clock.now, self.host, self.settings.poll
        free_before, was_reserved = len(host.free), bool(host.reservation)
        while self.running and self.running[0].end <= now:
            self.stop_first()
        if self.pending:
            self._poll()
            sizes, is_overdue = self.pending, self._is_overdue()
            self.wait_for(Demand(poll, min(sizes), max(sizes), is_overdue) if sizes else None)
        if len(host.free) > free_before or (was_reserved and not host.reservation):
            host.announce_change(self.seat.rank)
        if self.running:
            self.wake_for_poll(max(self.running[0].end, now + 1), poll)
        elif not self.pending:
            self.wake_at(now + poll)

    def _poll(self) -> None:
        now, host, position = self.clock.now, self.host, self.seat.position
        size = next(iter(self.pending))
        head_starts = size <= len(host.free) and not self._is_locked_out()
        if head_starts and host.reservation:
            host.unreserve(position)
        if not host.reservation:
            self._start_all_that_fit()
        if head_starts:
            if self.settings.clock == "head":
                self.waiting_since = None
            if self.pending:  # the next head starts its clock, or reserves, at the next poll
                self.wake_at(now + self.settings.poll)
            return
        if self.waiting_since is None:
            self.waiting_since = now
        if self._may_reserve(size):
            host.reserve(position, self.pending[size][0], size, self.notice_change)
            self.notice_change(self.seat.rank)  # it may fit, now that it is not locked out
        elif (overdue_at := self.waiting_since + self.settings.reserve_after) > now:
            self.wake_for_poll(overdue_at, self.settings.poll)

    def _start_all_that_fit(self) -> None:
        for size, tasks in list(self.pending.items()):
            while tasks and size <= len(self.host.free):
                self.start(tasks.popleft(), self.host.take(size))
            if not tasks:
                del self.pending[size]

    def _is_locked_out(self) -> bool:
        return bool(self.host.reservation) and not self.host.is_reserved_by(self.seat.position)

    def _is_overdue(self) -> bool:
        since = self.waiting_since
        return since is not None and self.clock.now - since >= self.settings.reserve_after

    def _may_reserve(self, size: int) -> bool:
        reservation = self.host.reservation
        return self._is_overdue() and (reservation is None or size > reservation.gpus)

    def notice_change(self, priority: int) -> None:
        largest, smallest = next(iter(self.pending)), next(reversed(self.pending))
        needed = largest if self.host.reservation else smallest
        can_start = needed <= len(self.host.free) and not self._is_locked_out()
        if can_start or self._may_reserve(largest):
            self.wake_for_next_poll(priority, self.settings.poll)


class SingleTaskOccupant(Occupant):
    """A job with one task, which leaves as soon as that task ends."""

    def acquire(self) -> None:
        """Use the first GPUs without asking, which is safe only on a host of the job's own."""
        self.start(0, tuple(range(self.size)))

    @property
    def size(self) -> int:
        return self.job.tasks[0].gpus

    def is_finishing(self) -> bool:
        return bool(self.running) and self.running[0].end <= self.clock.now

    def act(self) -> None:
        if self.is_finishing():
            self.stop_first()
            self.leave()
            return
        self.acquire()
        if self.running:
            self.wake_at(self.running[0].end)


class LegacyOccupant(SingleTaskOccupant):
    def acquire(self) -> None:
        """Try to take all of the GPUs at once, and give up after the last try."""
        last_try = self.queued + (LEGACY_TRIES - 1) * LEGACY_INTERVAL
        if self._fits():
            self.wait_for(None)
            self.start(0, self.host.take(self.size))
        elif self.clock.now >= last_try:
            self.leave("gave-up")
        else:
            self.wait_for(Demand(LEGACY_INTERVAL, smallest=self.size, largest=self.size))
            self.wake_at(last_try)

    def _fits(self) -> bool:
        return not self.host.reservation and self.size <= len(self.host.free)

    def notice_change(self, priority: int) -> None:
        if self._fits():
            self.wake_for_next_poll(priority, LEGACY_INTERVAL)


OCCUPANTS: dict[Allocator, type[Occupant]] = {
    "queue": QueueOccupant,
    "legacy": LegacyOccupant,
    "none": SingleTaskOccupant,
}
