"""A simulation as JSON."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from labelcheck.report import documents
from labelcheck.report.measures import nested, rounded
from labelcheck.report.simulation import text
from labelcheck.simulate.experiment import Experiment, Part, SideResult
from labelcheck.simulate.statistics import Figures

_ENTRIES_AT_ONCE = 500


def dump(experiment: Experiment) -> Iterator[str]:
    """Yield the JSON in pieces, since a long schedule in one string would double the memory used.

    The schedule and `metrics` are of the first side and seed; `violations` are of all of them.
    """
    results, target = experiment.results, experiment.sweep.target
    run = results[0].first
    fields: dict[str, Any] = {
        "seed": experiment.seeds[0],
        "runs": len(experiment.seeds),
        "assumptions": list(experiment.study.assumptions),
        "answer": text.answers(experiment),
        **_figures(results[0], experiment),
        "violations": [
            {**violation._asdict(), "seed": seed, "side": result.name if len(results) > 1 else None}
            for result in results
            for seed, violation in result.violations
        ],
    }
    if len(results) * len(experiment.seeds) > 1:
        fields["comparison"] = [
            {"name": r.name, "settings": r.setup, **_figures(r, experiment), "spread": _spreads(r)}
            for r in results
        ]
    if target:
        best = experiment.cheapest(target)
        met_by = best and {"name": best.name, "settings": best.setup}
        fields["target"] = {**target._asdict(), "met_by": met_by}
    yield documents.dump(**fields).removesuffix("\n}\n") + f',\n  "{run.noun}s": ['
    entries, separator = run.entries(), ""
    while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
        items = documents.encode(batch).removeprefix("[").removesuffix("\n]\n")
        yield separator + items.replace("\n", "\n  ")
        separator = ","
    yield "\n  ]\n}\n"


def _figures(result: SideResult, experiment: Experiment) -> dict[str, Any]:
    pools = []
    for labels, figures in result.first.metrics.pools.items():
        pools.append({"labels": labels, **nested(figures)})
        if recorded := experiment.study.recorded.get(labels):
            pools[-1]["recorded_wait"] = nested(recorded)["wait"]
    return {"metrics": _by_workflow(result, lambda figures, _: rounded(figures)), "pools": pools}


def _spreads(result: SideResult) -> dict[str, Any]:
    def spreads(figures: Figures, workflow: Part) -> dict[str, Figures | None]:
        found = {key: result.spread(key, workflow) for key in figures}
        return {key: rounded(each._asdict()) if each else None for key, each in found.items()}

    return _by_workflow(result, spreads)


def _by_workflow(result: SideResult, convert: Callable[[Figures, Part], Any]) -> dict[str, Any]:
    """Convert the figures of the whole run, and add those of each workflow under `workflows`."""
    metrics = result.first.metrics
    workflows = {name: convert(own, name) for name, own in metrics.workflows.items()}
    return {**convert(metrics.overall, None), **({"workflows": workflows} if workflows else {})}
