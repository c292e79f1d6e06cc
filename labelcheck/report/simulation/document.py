"""A simulation as JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from labelcheck.report import documents, measures
from labelcheck.report.measures import rounded
from labelcheck.report.simulation import summary
from labelcheck.simulate.experiment import Experiment, SideResult
from labelcheck.simulate.statistics import Figures, Labels
from labelcheck.simulate.sweep import WaitTarget, cheapest

_ENTRIES_AT_ONCE = 500


def dump(experiment: Experiment, target: WaitTarget | None) -> Iterator[str]:
    """In pieces, since the whole of a long schedule would double the memory in use.

    The schedule and `metrics` are of the first variant and seed; `violations` are of them all.
    """
    results = experiment.results
    run = results[0].first
    fields: dict[str, Any] = {
        "seed": experiment.seeds[0],
        "runs": len(experiment.seeds),
        "assumptions": list(experiment.assumptions),
        "answer": summary.answers(experiment, target),
        "metrics": _metrics(results[0]),
        "pools": _pools(results[0], experiment),
        "violations": [
            {**violation._asdict(), "seed": seed, "side": result.name if len(results) > 1 else None}
            for result in results
            for seed, violation in result.violations
        ],
    }
    if len(results) * len(experiment.seeds) > 1:
        fields["comparison"] = [
            {
                "name": result.name,
                "settings": result.settings,
                "metrics": _metrics(result),
                "pools": _pools(result, experiment),
                "spread": _spreads(result),
            }
            for result in results
        ]
    if target:
        best = cheapest(experiment, target)
        met_by = best and {"name": best.name, "settings": best.settings}
        fields["target"] = {**target._asdict(), "met_by": met_by}
    yield documents.dump(**fields).removesuffix("\n}\n") + f',\n  "{run.noun}s": ['
    entries, separator = run.entries(), ""
    while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
        items = documents.encode(batch).removeprefix("[").removesuffix("\n]\n")
        yield separator + items.replace("\n", "\n  ")
        separator = ","
    yield "\n  ]\n}\n"


def _pools(result: SideResult, experiment: Experiment) -> list[dict[str, Any]]:
    def recorded(labels: Labels) -> dict[str, Any]:
        figures = experiment.recorded.get(labels)
        return {"recorded_wait": measures.nested(figures)["wait"]} if figures else {}

    return [
        {"labels": labels, **measures.nested(figures), **recorded(labels)}
        for labels, figures in result.first.metrics.pools.items()
    ]


def _metrics(result: SideResult) -> dict[str, Any]:
    metrics = result.first.metrics
    by_workflow = {name: rounded(own) for name, own in metrics.workflows.items()}
    return {**rounded(metrics.overall), **({"workflows": by_workflow} if by_workflow else {})}


def _spreads(result: SideResult) -> dict[str, Any]:
    def spreads(figures: Figures, workflow: str | None) -> dict[str, Figures | None]:
        found = {key: result.spread(key, workflow) for key in figures}
        return {key: rounded(each._asdict()) if each else None for key, each in found.items()}

    metrics = result.first.metrics
    by_workflow = {name: spreads(own, name) for name, own in metrics.workflows.items()}
    return {**spreads(metrics.overall, None), **({"workflows": by_workflow} if by_workflow else {})}
