"""Runs each side of a study under each seed, and under each set-up that `--set` asks for."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.simulate.core.clock import Progress
from labelcheck.simulate.core.simulation import Metrics, Simulation, Violation
from labelcheck.simulate.dispatch.simulation import DispatchSimulation
from labelcheck.simulate.queue.model import QueueLoad
from labelcheck.simulate.queue.simulation import QueueSimulation
from labelcheck.simulate.statistics import Figures, Labels, Spread, percentile
from labelcheck.simulate.sweep import AS_GIVEN, Load, Setup, Sweep, WaitTarget

Part = str | Labels | None  # a workflow, a pool, or the whole run


class Study(NamedTuple):
    """The loads to compare."""

    sides: Sequence[tuple[str, Callable[[int], Load]]]  # a name, and the load for a seed
    assumptions: Sequence[str] = ()  # of a load that was made from the project or from records
    recorded: Mapping[Labels, Figures] = {}  # the real figures of each pool, in a replay


class SideResult(NamedTuple):
    """The runs of one side under one set-up."""

    name: str
    setup: Setup
    first: Simulation[Any]  # of the first seed; only the metrics of the others are kept
    metrics: list[Metrics]
    violations: list[tuple[int, Violation]]  # by seed; after the first seed, one of each kind

    def spread(self, key: str, part: Part = None) -> Spread | None:
        """Return a figure's spread over the seeds, or None if no run has the figure."""
        if isinstance(part, tuple):
            runs = [each.pools.get(part, {}) for each in self.metrics]
        else:
            runs = [each.workflows.get(part, {}) if part else each.overall for each in self.metrics]
        values = [value for figures in runs if (value := figures.get(key)) is not None]
        median = percentile(values, 0.5)
        return None if median is None else Spread(median, min(values), max(values))


class Experiment(NamedTuple):
    study: Study
    sweep: Sweep
    seeds: range
    results: list[SideResult]

    @property
    def violation_count(self) -> int:
        return sum(len(result.violations) for result in self.results)

    @property
    def workflows(self) -> list[str]:
        runs = (metrics for result in self.results for metrics in result.metrics)
        return list(dict.fromkeys(name for metrics in runs for name in metrics.workflows))

    def worst_wait(self, result: SideResult, measure: str) -> float:
        """Return the longest wait among the chosen pools, as the median over seeds, in seconds."""
        chosen = {pool.labels for pool in result.first.pools if self.sweep.chooses(pool)}
        spreads = (result.spread(f"{measure}_seconds", labels) for labels in chosen)
        return max((spread.median for spread in spreads if spread), default=0)

    def cheapest(self, target: WaitTarget) -> SideResult | None:
        """Return the smallest set-up that meets the target with no violation."""
        sound = (result for result in self.results if not result.violations)
        fitting = (r for r in sound if self.worst_wait(r, target.measure) <= target.seconds)
        return min(fitting, key=_size, default=None)


def _size(result: SideResult) -> list[float]:
    """Return a set-up's price, GPUs, machines and slots, in that order."""
    machines = [pool for pool in result.first.pools for _ in range(pool.maximum)]
    price = math.fsum(machine.cost_per_hour for machine in machines)
    return [price, sum(m.gpus for m in machines), len(machines), sum(m.slots for m in machines)]


def conduct(
    study: Study, seeds: range, sweep: Sweep = AS_GIVEN, progress: Progress = lambda _: None
) -> Experiment:
    def report(runs_done: int, share: float) -> None:
        progress((runs_done + share) / (len(variants) * len(seeds)))

    variants = [(name, draw, setup) for name, draw in study.sides for setup in sweep.setups]
    loads = [sweep.apply(draw(seeds[0]), setup) for _, draw, setup in variants]
    if sum(load.size for load in loads) * len(seeds) > limits.EXPERIMENT_TASKS:
        noun = "tasks" if isinstance(loads[0], QueueLoad) else "requests"
        limit = f"{limits.EXPERIMENT_TASKS:,} {noun}"
        raise LabelcheckError(f"more than the limit of {limit} in all; ask for fewer --runs")
    results: list[SideResult] = []
    for (name, draw, setup), load in zip(variants, loads, strict=True):
        words = [f"{key}={value}" for key, value in setup.items()]
        title = " ".join(words if words and len(study.sides) == 1 else [name, *words])
        runs_done = len(results) * len(seeds)
        first = _simulate(load, partial(report, runs_done))
        violations = [(seeds[0], violation) for violation in first.violations]
        results.append(SideResult(title, setup, first, [first.metrics], violations))
        for done, seed in enumerate(seeds[1:], runs_done + 1):
            run = _simulate(sweep.apply(draw(seed), setup), partial(report, done))
            results[-1].metrics.append(run.metrics)
            one_of_each = {violation.kind: violation for violation in reversed(run.violations)}
            violations += ((seed, violation) for violation in one_of_each.values())
    return Experiment(study, sweep, seeds, results)


def _simulate(load: Load, progress: Progress) -> Simulation[Any]:
    progress(0)
    if isinstance(load, QueueLoad):
        return QueueSimulation(load, progress)
    return DispatchSimulation(load, progress)
