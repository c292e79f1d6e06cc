"""A finished run of either simulator: the figures that both kinds have, and its timeline."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, NamedTuple

from labelcheck.grouping import grouped
from labelcheck.simulate.core.clock import HOUR, SECOND
from labelcheck.simulate.core.cluster import Pool
from labelcheck.simulate.core.events import Item, LogEvent, MachineId, Stay, read_stays
from labelcheck.simulate.statistics import Figures, Labels, describe, ratio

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

    def add(self, section: MachineId, lane: str, bar: Bar) -> None:
        """Add a bar. A machine's first bar brings all of its lanes, even if some stay empty."""
        if section not in self.sections and section.pool >= 0:
            pool = self._pools[section.pool]
            gpus = [f"GPU {index}" for index in range(pool.gpus)]
            slots = [f"slot {index + 1}" for index in range(pool.slots)]
            self.sections[section] = {name: [] for name in gpus + slots}
        self.sections[section].setdefault(lane, []).append(bar)
        self._bars += 1

    def has_room(self, time: int) -> bool:
        """Return whether a bar that begins at `time` still fits. If not, end the timeline there."""
        if self._bars >= MOST_BARS and not self.is_cut_short:
            self.is_cut_short = True
            self.end = time if time > self.start else self.end
        return not self.is_cut_short


class Violation(NamedTuple):
    kind: str
    message: str


class Metrics(NamedTuple):
    overall: Figures
    workflows: dict[str, Figures]
    pools: dict[Labels, Figures]


class PoolUse(NamedTuple):
    """The pools that serve one set of labels, and the stays in their slots."""

    pools: list[Pool]
    stays: list[Stay[Any]]

    @property
    def runners(self) -> int:
        return sum(pool.maximum * pool.slots for pool in self.pools)

    def figures(self, period: int) -> Figures:
        waits = (run.started - stay.arrived for stay in self.stays for run in stay.runs.values())
        return {
            "jobs": len(self.stays),
            "runners": self.runners,
            **describe("runner_wait", (stay.entered - stay.arrived for stay in self.stays), SECOND),
            **describe("wait", waits, SECOND),
            "utilisation": ratio(sum(stay.slot_time for stay in self.stays), self.runners * period),
        }


class Simulation(ABC, Generic[Item]):
    noun: str  # task or request
    size: int  # the number of tasks or requests
    metrics: Metrics
    violations: list[Violation]

    def __init__(self, pools: list[Pool], works: Sequence[Item], log: list[LogEvent]) -> None:
        self.pools, self.log = pools, log
        # The period runs from the first event of any job to the last.
        self.start = next((event.time for event in log if event.job >= 0), 0)
        self.end = next((event.time for event in reversed(log) if event.job >= 0), 0)
        self.histories = read_stays(works, log, self.end)
        self.seated = [stay for stays in self.histories for stay in stays if stay.has_entered]
        stays = grouped(self.seated, lambda stay: pools[stay.machine.pool].labels)
        alike = grouped(pools, lambda pool: pool.labels)
        self.uses = {labels: PoolUse(own, stays[labels]) for labels, own in alike.items()}

    @abstractmethod
    def entries(self) -> Iterator[dict[str, Any]]:
        """Yield each task or request as the JSON output gives it, in the scenario's order."""

    @abstractmethod
    def timeline(self) -> Timeline: ...

    def _metrics(self, overall: Figures, workflows: dict[str, Figures]) -> Metrics:
        """Complete a simulator's own figures with the cost, the period and each pool's figures."""
        cost = sum(pool.cost_per_hour * time / HOUR for pool, time in self._uptimes())
        period = self.end - self.start
        pools = {labels: use.figures(period) for labels, use in self.uses.items()}
        return Metrics({**overall, "cost": cost, "hours": period / HOUR}, workflows, pools)

    def _uptimes(self) -> Iterator[tuple[Pool, int]]:
        """Return each pool with the time for which its machines were booting, busy or idle."""
        totals = [0] * len(self.pools)
        booted: dict[MachineId, int] = {}
        for event in self.log:
            if event.kind == "boot":
                booted[event.machine] = max(self.start, event.time)
            elif event.kind == "shut-down":
                totals[event.machine.pool] += event.time - booted.pop(event.machine)
        for machine, since in booted.items():
            totals[machine.pool] += max(0, self.end - since)
        return zip(self.pools, totals, strict=True)
