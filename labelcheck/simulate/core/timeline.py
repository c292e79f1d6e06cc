"""A run as lanes of bars, ready to be drawn."""

from collections import defaultdict
from typing import Literal, NamedTuple

from labelcheck.simulate.core.events import MachineId
from labelcheck.simulate.core.pools import Pool

Look = Literal["running", "waiting", "reserved", "wasted", "failed"]

MOST_BARS = 4000  # a browser stays quick, and nobody could tell more apart


class Bar(NamedTuple):
    start: int
    end: int
    look: Look
    name: str
    detail: str
    workflow: str = ""


class Lane(NamedTuple):
    name: str
    bars: list[Bar]


class Timeline:
    """Lanes in sections: one section for each machine that was used, and for each queue."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.is_cut_short = False
        self._sections: dict[MachineId, dict[str, list[Bar]]] = defaultdict(dict)
        self._bars = 0

    def open_machine(self, machine: MachineId, pool: Pool) -> None:
        """Its lanes are shown even if they stay empty."""
        if machine not in self._sections:
            gpus = [f"GPU {index}" for index in range(pool.gpus)]
            slots = [f"slot {index + 1}" for index in range(pool.slots)]
            self._sections[machine] = {name: [] for name in gpus + slots}

    def add(self, section: MachineId, lane: str, bar: Bar) -> None:
        self._sections[section].setdefault(lane, []).append(bar)
        self._bars += 1

    def has_room(self, time: int) -> bool:
        """For what begins at `time`. If there is none, the timeline ends there."""
        if self._bars >= MOST_BARS and not self.is_cut_short:
            self.is_cut_short = True
            self.end = time if time > self.start else self.end
        return not self.is_cut_short

    def sections(self) -> list[tuple[str, list[Lane]]]:
        return [
            (section.name, [Lane(*lane) for lane in lanes.items()])
            for section, lanes in sorted(self._sections.items())
        ]
