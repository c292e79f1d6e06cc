"""Each variant of a comparison, run under the same seeds. A plain run is a comparison of one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.simulate.core.metrics import Metrics, PoolUse
from labelcheck.simulate.core.timeline import Timeline
from labelcheck.simulate.invariants import Violation
from labelcheck.simulate.statistics import Figures, Labels, percentile


class Run(Protocol):
    noun: str  # task or request
    size: int  # how many of those
    metrics: Metrics  # these three, once it has been executed
    pools: list[PoolUse]
    violations: list[Violation]

    def execute(self, progress: Callable[[float], None]) -> None: ...

    def entries(self) -> Iterator[dict[str, Any]]:
        """Each task or request as the JSON output gives it, in the scenario's order."""

    def timeline(self) -> Timeline: ...


class Variant(NamedTuple):
    name: str
    prepare: Callable[[int], Run]  # takes the seed
    settings: Mapping[str, float | str] = {}  # what `--set` has changed


class Spread(NamedTuple):
    median: float
    min: float
    max: float


class SideResult(NamedTuple):
    name: str
    first: Run  # of the first seed; only figures are kept of the others
    metrics: list[Metrics]
    violations: list[tuple[int, Violation]]  # by seed; after the first, one of each kind
    settings: Mapping[str, float | str] = {}

    @property
    def workflows(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.metrics for name in each.workflows))

    def spread(self, key: str, part: str | Labels | None = None) -> Spread | None:
        """Of the whole run, of a workflow, or of a pool."""

        def figures(metrics: Metrics) -> Figures:
            if isinstance(part, tuple):
                return metrics.pools.get(part, {})
            return metrics.overall if part is None else metrics.workflows.get(part, {})

        values = [value for each in self.metrics if (value := figures(each).get(key)) is not None]
        median = percentile(values, 0.5)
        return None if median is None else Spread(median, min(values), max(values))


class Experiment(NamedTuple):
    results: list[SideResult]
    seeds: range
    assumptions: Sequence[str] = ()  # of a scenario that was made from the project
    recorded: Mapping[Labels, Figures] = {}  # of each pool, in a replay
    pool_labels: Sequence[str] = ()  # of `--pool`

    @property
    def violation_count(self) -> int:
        return sum(len(result.violations) for result in self.results)


def conduct(
    variants: Sequence[Variant], seeds: range, progress: Callable[[float], None] = lambda _: None
) -> Experiment:
    """`progress` hears what share of the whole is done."""
    firsts = [variant.prepare(seeds[0]) for variant in variants]
    if sum(run.size for run in firsts) * len(seeds) > limits.EXPERIMENT_TASKS:
        limit = f"{limits.EXPERIMENT_TASKS:,} {firsts[0].noun}s"
        raise LabelcheckError(f"more than the limit of {limit} in all; ask for fewer --runs")

    def report(runs_done: int, share: float) -> None:
        progress((runs_done + share) / (len(variants) * len(seeds)))

    results: list[SideResult] = []
    for variant, first in zip(variants, firsts, strict=True):
        result = SideResult(
            name=variant.name, first=first, metrics=[], violations=[], settings=variant.settings
        )
        for seed in seeds:
            run = first if seed == seeds[0] else variant.prepare(seed)
            runs_done = len(results) * len(seeds) + len(result.metrics)
            report(runs_done, 0)
            run.execute(partial(report, runs_done))
            result.metrics.append(run.metrics)
            one_of_each = {each.kind: each for each in reversed(run.violations)}
            kept = run.violations if run is first else one_of_each.values()
            result.violations.extend((seed, violation) for violation in kept)
        results.append(result)
    return Experiment(results, seeds)
