"""Virtual time, and SimPy's event loop with a fixed order for simultaneous actions."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import simpy
from simpy.core import EmptySchedule, SimTime
from simpy.events import NORMAL, EventPriority

from labelcheck.simulate.core.events import LogEvent, LogKind, MachineId

# A tick is a whole nanosecond, so that "the same instant" is exact.
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE

Progress = Callable[[float], None]  # takes the share of the work that is done

# Priorities within an instant, lowest first. A job acts at its rank: its order of arrival, from 0.
SURROUNDINGS = -1  # a machine is ready, a reservation expires, a label changes
ARRIVALS = 10**9  # plus the position in the scenario
ADMISSION = 2 * 10**9
SCALE_DOWN = ADMISSION + 1

_EVENTS_PER_REPORT = 20_000


def to_ticks(seconds: float) -> int:
    if isinstance(seconds, int):
        return seconds * SECOND
    # Go through the decimal digits, so that 0.1 is exactly a tenth however late in the run.
    return round(Decimal(repr(seconds)) * SECOND)


def to_seconds(ticks: int | None) -> float | None:
    if ticks is None:
        return None
    return ticks / SECOND if ticks % SECOND else ticks // SECOND


def clock_time(ticks: int) -> str:
    """Format a time as 1:02:03 or 1:02:03.5."""
    seconds, milliseconds = divmod(round(ticks * 1000 / SECOND), 1000)
    fraction = f".{milliseconds:03}".rstrip("0.")
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"


class _PriorityEnvironment(simpy.Environment):
    """Takes each timeout's value as its priority, since SimPy's timeouts have none."""

    def schedule(
        self, event: simpy.Event, priority: EventPriority = NORMAL, delay: SimTime = 0
    ) -> None:
        super().schedule(event, event.value or EventPriority(0), delay)


class Clock:
    def __init__(self) -> None:
        self._environment = _PriorityEnvironment()
        self.now = 0
        self.log: list[LogEvent] = []

    def record(self, kind: LogKind, machine: MachineId, job: int = -1, **facts: Any) -> None:
        self.log.append(LogEvent(self.now, kind, machine, job, **facts))

    def call_at(self, time: int, priority: int, action: Callable[[], None]) -> None:
        def fire(event: simpy.Event) -> None:
            self.now = time
            action()

        simpy.Timeout(self._environment, time - self.now, priority).callbacks.append(fire)

    def feed(self, arrivals: Iterator[tuple[int, int]], arrive: Callable[[int], None]) -> None:
        """Call `arrive` with each position at its time. The pairs come in order of time.

        Only the next arrival is scheduled, so that SimPy's queue stays short in a long run.
        """

        def fire() -> None:
            self.feed(arrivals, arrive)
            arrive(position)

        if following := next(arrivals, None):
            time, position = following
            self.call_at(time, ARRIVALS + position, fire)

    def run(self, report: Callable[[], None]) -> list[LogEvent]:
        """Run until nothing more can happen, and return the log. Call `report` now and then."""
        try:
            while True:
                for _ in range(_EVENTS_PER_REPORT):
                    self._environment.step()
                report()
        except EmptySchedule:
            return self.log
