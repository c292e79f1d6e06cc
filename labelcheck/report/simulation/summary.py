"""The rows and sentences about a simulation that the text and the page share."""

from collections.abc import Iterable, Iterator, Sequence

from labelcheck.errors import count
from labelcheck.report import measures
from labelcheck.report.measures import MEASURES, FigureRow, duration
from labelcheck.simulate.experiment import Experiment, Part, SideResult, WaitTarget
from labelcheck.simulate.statistics import Figures, Labels, Spread

_OF_POOLS = [key for key, each in MEASURES.items() if each.get("for_pools")]
_OF_WORKFLOWS = [key for key, each in MEASURES.items() if not each.get("only_overall")]
_MOST_PARTS = 30
_MOST_ANSWERS = 2


def rows(experiment: Experiment) -> list[FigureRow]:
    """Return the figures of the whole run, of each pool that had work, and of each workflow."""
    results, workflows = experiment.results, experiment.workflows
    pools = dict.fromkeys(labels for result in results for labels in result.first.uses)
    found = list(_rows(results, MEASURES, None))
    overall = {row.key: row.cells for row in found}
    if len(pools) > 1 or experiment.study.recorded:
        for labels in [each for each in pools if _has_work(results, each)][:_MOST_PARTS]:
            found += _rows(results, _OF_POOLS, labels)
    for name in workflows[:_MOST_PARTS]:
        for row in _rows(results, _OF_WORKFLOWS, name):
            # A lone workflow that is the whole run would only repeat the figures above it.
            if len(workflows) > 1 or row.cells != overall.get(row.key):
                found.append(row)
    return found


def _has_work(results: Sequence[SideResult], pool: Labels) -> bool:
    return any((jobs := result.spread("jobs", pool)) and jobs.max for result in results)


def _rows(results: Sequence[SideResult], keys: Iterable[str], part: Part) -> Iterator[FigureRow]:
    """Yield a row for each of the figures that some side has."""
    title = measures.pool_title(part) if isinstance(part, tuple) else part or ""
    for key in keys:
        spreads = [result.spread(key, part) for result in results]
        if any(each and (each.max or not MEASURES[key].get("hidden_if_zero")) for each in spreads):
            cells = [_cell(key, spread) for spread in spreads]
            if key == "cost":
                periods = (result.spread("hours") for result in results)
                hours = (measures.amount(each.median if each else 0) for each in periods)
                cells = [f"{cell} in {period} h" for cell, period in zip(cells, hours, strict=True)]
            yield FigureRow(title, key, [each.median if each else None for each in spreads], cells)


def _cell(key: str, spread: Spread | None) -> str:
    if spread is None:
        return "-"
    median, low, high = (measures.cell(key, value) for value in spread)
    if low == high:
        return median
    if len({each.partition(" ")[2] for each in (median, low, high)}) == 1:  # the same unit
        low, high = low.partition(" ")[0], high.partition(" ")[0]
    return f"{median} [{low} to {high}]"


def answers(experiment: Experiment) -> list[str]:
    """Return the sentences that open the report of a comparison or a sweep."""
    results, study, lines = experiment.results, experiment.study, []
    if target := experiment.sweep.target:
        lines.append(_about_target(experiment, target))
    elif len(results) > 1:
        names, figures = [result.name for result in results], rows(experiment)
        only_last = len(results) > _MOST_ANSWERS + 1 or results[0].setup
        for side in range(len(results) - 1 if only_last else 1, len(results)):
            lines += measures.answer(names, figures, side)
    if lines and study.assumptions and not study.recorded:
        lines.append("This rests on the assumed durations and rates below.")
    return lines


def _about_target(experiment: Experiment, target: WaitTarget) -> str:
    def wait(result: SideResult) -> float:
        return experiment.worst_wait(result, target.measure)

    measure = f"{target.measure.partition('_')[2]} wait"
    wanted = f"keeps the {measure} within {duration(target.seconds)}"
    if best := experiment.cheapest(target):
        return f"The least that {wanted} is {best.name}, with {duration(wait(best))}."
    nearest = min(experiment.results, key=wait)
    fault = ", and a violation" if nearest.violations else ""
    best_try = f"{nearest.name}, with {duration(wait(nearest))}{fault}"
    return f"Nothing tried {wanted}. The nearest is {best_try}."


def replayed(experiment: Experiment) -> list[list[str]]:
    """Return a table of each pool's recorded waits above its simulated ones."""

    def cells(figures: Figures) -> list[str]:
        waits = (figures.get(f"runner_wait_{each}_seconds") for each in ("mean", "median", "p90"))
        return [str(figures["runners"]), *("-" if w is None else duration(w) for w in waits)]

    table = [["POOL", "", "RUNNERS", "MEAN WAIT", "MEDIAN", "P90"]]
    for labels, recorded in experiment.study.recorded.items():
        table.append([measures.pool_name(labels), "recorded", *cells(recorded)])
        sides = {r.name: cells(r.first.metrics.pools[labels]) for r in experiment.results}
        if len(set(map(tuple, sides.values()))) == 1:
            sides = {"simulated": sides.popitem()[1]}
        table += (["", name, *own] for name, own in sides.items())
    return table


def violations(experiment: Experiment, most: int) -> Iterator[tuple[str, str]]:
    """Yield the kind and message of up to `most` violations of each side, and count the rest."""
    for result in experiment.results:
        for seed, (kind, message) in result.violations[:most]:
            where = [result.name] if len(experiment.results) > 1 else []
            if len(experiment.seeds) > 1:
                where.append(f"seed {seed}")
            yield kind, f"{message} [{', '.join(where)}]" if where else message
        if (left := len(result.violations) - most) > 0:
            yield "", f"and {left:,} more; --format json lists them all"


def sentence(experiment: Experiment) -> str:
    run, seeds = experiment.results[0].first, experiment.seeds
    what = count(run.size, run.noun)
    if len(experiment.results) > 1:
        what += f" {len(experiment.results)} ways"
    if len(seeds) > 1:
        what += f", under seeds {seeds[0]} to {seeds[-1]} (median, and range)"
    found = experiment.violation_count
    return f"Simulated {what}: {count(found, 'violation') if found else 'no violations'}."
