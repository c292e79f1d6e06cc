"""A run as lanes of bars, ready to be drawn."""

from collections import defaultdict
from typing import Literal, NamedTuple

from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.core.events import MachineId

Look = Literal["running", "waiting", "reserved", "wasted", "failed"]

MOST_BARS = 4000  # more would slow a browser down, and could not be told apart


class Bar(NamedTuple):
    start: int
    end: int
    look: Look
    name: str
    detail: str
    workflow: str = ""


class Timeline:
    """Lanes in sections: one section for each machine that was used, and for each queue."""

    def __init__(self, pools: list[Pool], start: int, end: int) -> None:
        self._pools, self.start, self.end = pools, start, end
        self.is_cut_short = False
        self.sections: dict[MachineId, dict[str, list[Bar]]] = defaultdict(dict)
        self._bars = 0

    def open_machine(self, machine: MachineId) -> None:
        """Add a machine's lanes, which are shown even if they stay empty."""
        if machine not in self.sections:
            pool = self._pools[machine.pool]
            gpus = [f"GPU {index}" for index in range(pool.gpus)]
            slots = [f"slot {index + 1}" for index in range(pool.slots)]
            self.sections[machine] = {name: [] for name in gpus + slots}

    def add(self, section: MachineId, lane: str, bar: Bar) -> None:
        self.sections[section].setdefault(lane, []).append(bar)
        self._bars += 1

    def has_room(self, time: int) -> bool:
        """Say whether a bar that begins at `time` still fits. If not, end the timeline there."""
        if self._bars >= MOST_BARS and not self.is_cut_short:
            self.is_cut_short = True
            self.end = time if time > self.start else self.end
        return not self.is_cut_short
