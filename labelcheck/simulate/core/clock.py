"""SimPy's event loop, with a fixed order for what happens at the same instant."""

from collections.abc import Callable

import simpy
from simpy.core import EmptySchedule, SimTime
from simpy.events import NORMAL, EventPriority

# Priorities within an instant, lowest first. A job's own is its rank: its order of arrival, from 0.
SURROUNDINGS = -1  # a machine is ready, a reservation expires, a label changes
ARRIVALS = 10**9  # plus the position in the scenario
ADMISSION = 2 * 10**9
SCALE_DOWN = ADMISSION + 1

_EVENTS_PER_REPORT = 20_000


class _PriorityEnvironment(simpy.Environment):
    """SimPy's timeouts take no priority, so here each carries one as its value."""

    def schedule(
        self, event: simpy.Event, priority: EventPriority = NORMAL, delay: SimTime = 0
    ) -> None:
        super().schedule(event, event.value or EventPriority(0), delay)


class Clock:
    def __init__(self) -> None:
        self._environment = _PriorityEnvironment()
        self.now = 0

    def call_at(self, time: int, priority: int, action: Callable[[], None]) -> None:
        def fire(event: simpy.Event) -> None:
            self.now = time
            action()

        self._environment.timeout(time - self.now, priority).callbacks.append(fire)

    def run(self, report: Callable[[], None]) -> None:
        """Until nothing more can happen. `report` is called now and then."""
        try:
            while True:
                for _ in range(_EVENTS_PER_REPORT):
                    self._environment.step()
                report()
        except EmptySchedule:
            return
