"""What a simulation shows, for the terminal and the page alike."""

from collections.abc import Callable, Iterator, Sequence

from labelcheck.report.measures import (
    MEASURES,
    FigureRow,
    amount,
    answer,
    duration,
    pool_name,
    pool_title,
)
from labelcheck.report.terminal import count
from labelcheck.simulate.experiment import Experiment, SideResult, Spread
from labelcheck.simulate.statistics import Figures, Labels
from labelcheck.simulate.sweep import WaitTarget, cheapest, worst_wait

_ONLY_OVERALL = ("ran", "slot_minutes")
_OF_POOLS = ("runners", "runner_wait_mean_seconds", "runner_wait_p90_seconds", "utilisation")
_MOST_PARTS = 30
_MOST_ANSWERS = 2


def rows(experiment: Experiment) -> list[FigureRow]:
    results = experiment.results
    workflows = list(dict.fromkeys(name for result in results for name in result.workflows))
    pools = list(dict.fromkeys(use.labels for result in results for use in result.first.pools))
    overall = {row.key: row for key in MEASURES if (row := _row(results, key, None, ""))}
    found = list(overall.values())
    if len(pools) > 1 or experiment.recorded:
        for labels in [each for each in pools if _has_work(results, each)][:_MOST_PARTS]:
            found += filter(None, (_row(results, k, labels, pool_title(labels)) for k in _OF_POOLS))
    for name in workflows[:_MOST_PARTS]:
        for row in filter(None, (_row(results, key, name, name) for key in MEASURES)):
            # A lone workflow that is the whole run would only repeat the figures above it.
            repeats = row.key in overall and row.cells == overall[row.key].cells
            if not (row.key in _ONLY_OVERALL or (repeats and len(workflows) == 1)):
                found.append(row)
    return found


def _has_work(results: Sequence[SideResult], pool: Labels) -> bool:
    return any((jobs := result.spread("jobs", pool)) and jobs.max for result in results)


def _row(
    results: Sequence[SideResult], key: str, part: str | Labels | None, title: str
) -> FigureRow | None:
    """None if no side has the figure, or if it is about GPUs or prices and is nil on every side."""
    spreads = [result.spread(key, part) for result in results]
    is_optional = key in ("cost", "cpu_work_gpu_hours", "waiting_share") or "gpu_wait" in key
    if not any(each and (each.max or not is_optional) for each in spreads):
        return None
    cells = [_cell(each, MEASURES[key].show) for each in spreads]
    if key == "cost":
        periods = (result.spread("hours") for result in results)
        hours = (amount(each.median if each else 0) for each in periods)
        cells = [f"{cell} in {period} h" for cell, period in zip(cells, hours, strict=True)]
    return FigureRow(title, key, [each.median if each else None for each in spreads], cells)


def _cell(spread: Spread | None, show: Callable[[float], str]) -> str:
    if spread is None:
        return "-"
    median, low, high = show(spread.median), show(spread.min), show(spread.max)
    if low == high:
        return median
    if len({each.partition(" ")[2] for each in (median, low, high)}) == 1:  # the same unit
        low, high = low.partition(" ")[0], high.partition(" ")[0]
    return f"{median} [{low} to {high}]"


def answers(experiment: Experiment, target: WaitTarget | None) -> list[str]:
    """The sentences that a comparison, a sweep or a replay opens with."""
    results, names = experiment.results, [result.name for result in experiment.results]
    is_guessed = bool(experiment.assumptions and not experiment.recorded)
    caveat = ["This rests on the assumed durations and rates below."] * is_guessed
    if target:
        return [_about_target(experiment, target), *caveat]
    if len(results) > 1:
        is_long = len(results) > _MOST_ANSWERS + 1 or results[0].settings
        sides, figures = [len(results) - 1] if is_long else range(1, len(results)), rows(experiment)
        return [line for side in sides for line in answer(names, figures, side)] + caveat
    return []


def _about_target(experiment: Experiment, target: WaitTarget) -> str:
    def wait(result: SideResult) -> float:
        return worst_wait(result, target.measure, experiment.pool_labels)

    measure = f"{target.measure.partition('_')[2]} wait"
    wanted = f"keeps the {measure} within {duration(target.seconds)}"
    if best := cheapest(experiment, target):
        return f"The least that {wanted} is {best.name}, with {duration(wait(best))}."
    nearest = min(experiment.results, key=wait)
    fault = ", and a violation" * bool(nearest.violations)
    best_try = f"{nearest.name}, with {duration(wait(nearest))}{fault}"
    return f"Nothing tried {wanted}. The nearest is {best_try}."


def replayed(experiment: Experiment) -> list[list[str]]:
    """Each pool's recorded waits above the simulated ones, to show how far to trust them."""

    def cells(figures: Figures) -> list[str]:
        waits = (figures.get(f"runner_wait_{each}_seconds") for each in ("mean", "median", "p90"))
        return [str(figures["runners"]), *("-" if w is None else duration(w) for w in waits)]

    table = [["POOL", "", "RUNNERS", "MEAN WAIT", "MEDIAN", "P90"]]
    for labels, recorded in experiment.recorded.items():
        table.append([pool_name(labels), "recorded", *cells(recorded)])
        sides = {r.name: cells(r.first.metrics.pools[labels]) for r in experiment.results}
        if len(set(map(tuple, sides.values()))) == 1:
            sides = {"simulated": sides.popitem()[1]}
        table += (["", name, *own] for name, own in sides.items())
    return table


def violations(experiment: Experiment, most: int) -> Iterator[tuple[str, str]]:
    """The kind and the message of each, up to `most` of each variant; then how many are left."""
    for result in experiment.results:
        variant = [result.name] * (len(experiment.results) > 1)
        for seed, (kind, message) in result.violations[:most]:
            where = ", ".join(variant + [f"seed {seed}"] * (len(experiment.seeds) > 1))
            yield kind, f"{message} [{where}]" if where else message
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
