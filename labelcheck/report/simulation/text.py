"""A simulation as text. The page and the JSON reuse its rows and sentences."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from labelcheck.errors import count
from labelcheck.report import measures
from labelcheck.report.measures import MEASURES, FigureRow, duration
from labelcheck.report.terminal import Style, printable
from labelcheck.simulate.core.clock import clock_time, to_ticks
from labelcheck.simulate.experiment import Experiment, Part, SideResult
from labelcheck.simulate.queue.simulation import QueueSimulation
from labelcheck.simulate.statistics import Figures, Labels, Spread
from labelcheck.simulate.sweep import WaitTarget

_MOST_ENTRIES = 24  # a longer schedule is for the page, or for JSON
_MOST_VIOLATIONS = 20
_POOL_MEASURES = [key for key, each in MEASURES.items() if each.get("for_pools")]
_WORKFLOW_MEASURES = [key for key, each in MEASURES.items() if not each.get("only_overall")]
_MOST_PARTS = 30
_MOST_ANSWERS = 2


def render(experiment: Experiment, show_all: bool, style: Style) -> str:
    names = [result.name for result in experiment.results]
    header, *pools = replayed(experiment)
    figures = rows(experiment) if show_all or not pools or len(names) == 2 else []
    parts = [
        "".join(printable(line) + "\n" for line in answers(experiment)),
        style.table(header, pools),
        _schedule(experiment, style),
        measures.table(names, figures, show_all, style),
        _assumptions(experiment, style),
        "".join(
            (style(kind, "error") + ": " if kind else "") + printable(message) + "\n"
            for kind, message in violations(experiment, _MOST_VIOLATIONS)
        ),
        style(sentence(experiment), "bold" if experiment.violation_count else "good") + "\n",
    ]
    return "\n".join(filter(None, parts))


def _assumptions(experiment: Experiment, style: Style) -> str:
    if not experiment.study.assumptions:
        return ""
    heading = style("Assumed", "bold") + " (--write-scenario FILE saves this for editing):\n"
    return heading + "".join(f"  {printable(each)}\n" for each in experiment.study.assumptions)


def _schedule(experiment: Experiment, style: Style) -> str:
    run = experiment.results[0].first
    if len(experiment.results) * len(experiment.seeds) > 1 or not 0 < run.size <= _MOST_ENTRIES:
        return ""
    cells = _task_cells if isinstance(run, QueueSimulation) else _request_cells
    table = list(map(cells, run.entries()))
    return style.table(list(table[0]), (list(row.values()) for row in table))


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else clock_time(to_ticks(round(seconds)))


def _task_cells(task: dict[str, Any]) -> dict[str, str]:
    return {
        "JOB": task["job"],
        "TASK": task["task"],
        "HOST": task["host"] or "-",
        "ON GPUS": _ranges(task["gpus"]) or "-",
        **{key.upper(): _time(task[key]) for key in ("queued", "started", "finished")},
        "OUTCOME": task["outcome"],
    }


def _ranges(indices: tuple[int, ...]) -> str:
    """Format GPU indices as in 0-3,6."""
    firsts = [index for index in indices if index - 1 not in indices]
    lasts = [index for index in indices if index + 1 not in indices]
    pairs = zip(firsts, lasts, strict=True)
    return ",".join(f"{first}-{last}" if last > first else str(first) for first, last in pairs)


def _request_cells(request: dict[str, Any]) -> dict[str, str]:
    attempts = request["attempts"]
    return {
        "WORKER": request["worker"],
        "TYPE": request["type"],
        "QUEUE": request["queue"],
        "SENT": _time(request["at"]),
        "STARTED": _time(attempts[0]["started"] if attempts else None),
        "FINISHED": _time(attempts[-1]["finished"] if attempts else None),
        "OUTCOME": request["outcome"],
        "MEMORY, MB": " ".join(f"{each['memory_mb']:.0f}" for each in attempts) or "-",
    }


def rows(experiment: Experiment) -> list[FigureRow]:
    """Return the figures of the whole run, of each pool that had work, and of each workflow."""
    results, workflows = experiment.results, experiment.workflows
    pools = dict.fromkeys(labels for result in results for labels in result.first.uses)
    whole = list(_rows(results, MEASURES, None))
    overall, found = {row.key: row.cells for row in whole}, list[FigureRow]()
    if len(pools) > 1 or experiment.study.recorded:
        for labels in [each for each in pools if _has_work(results, each)][:_MOST_PARTS]:
            found += _rows(results, _POOL_MEASURES, labels)
    for name in workflows[:_MOST_PARTS]:
        for row in _rows(results, _WORKFLOW_MEASURES, name):
            # A lone workflow that is the whole run would only repeat the figures above it.
            if len(workflows) > 1 or row.cells != overall.get(row.key):
                found.append(row)
    if not found:
        return whole
    # Beside the figures of its parts, those of the whole run need a title too.
    title = f"all {results[0].first.noun}s{_across(results)}"
    return [*(row._replace(part=title) for row in whole), *found]


def _across(results: Sequence[SideResult]) -> str:
    """Return the end of a title, which says so if its figures add up several pools."""
    return " in all pools" if any(len(result.first.uses) > 1 for result in results) else ""


def _has_work(results: Sequence[SideResult], pool: Labels) -> bool:
    return any((jobs := result.spread("jobs", pool)) and jobs.max for result in results)


def _rows(results: Sequence[SideResult], keys: Iterable[str], part: Part) -> Iterator[FigureRow]:
    """Yield a row for each of the figures that some side has."""
    title = measures.pool_title(part) if isinstance(part, tuple) else ""
    if isinstance(part, str):
        title = measures.workflow_title(part) + _across(results)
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
        lines.append(_target_sentence(experiment, target))
    elif len(results) > 1:
        names, figures = [result.name for result in results], rows(experiment)
        only_last = len(results) > _MOST_ANSWERS + 1 or results[0].setup
        for side in range(len(results) - 1 if only_last else 1, len(results)):
            lines += measures.answer(names, figures, side)
    if lines and study.assumptions and not study.recorded:
        lines.append("This depends on the assumed durations and rates below.")
    return lines


def _target_sentence(experiment: Experiment, target: WaitTarget) -> str:
    def wait(result: SideResult) -> float:
        return experiment.worst_wait(result, target.measure)

    measure = f"{target.measure.partition('_')[2]} wait"
    wanted = f"keeps the {measure} within {duration(target.seconds)}"
    if best := experiment.cheapest(target):
        return f"The cheapest option that {wanted} is {best.name} ({duration(wait(best))})."
    nearest = min(experiment.results, key=wait)
    fault = ", and a violation" if nearest.violations else ""
    if len(experiment.results) == 1 and not nearest.setup:
        outcome = f"The target is missed, with a {measure} of {duration(wait(nearest))}{fault}."
        return f"{outcome} To try other sizes, add an option such as --set runners=2,4,8."
    best_try = f"{nearest.name}, with {duration(wait(nearest))}{fault}"
    return f"No option {wanted}. The closest is {best_try}."


def replayed(experiment: Experiment) -> list[list[str]]:
    """Return a table of each pool's recorded waits above its simulated ones."""

    def cells(figures: Figures) -> list[str]:
        waits = (figures.get(f"runner_wait_{each}_seconds") for each in ("mean", "median", "p90"))
        return [str(figures["runners"]), *("-" if w is None else duration(w) for w in waits)]

    table = [["POOL", "", "RUNNERS", "MEAN WAIT FOR A RUNNER", "MEDIAN", "P90"]]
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
        what += f" in {len(experiment.results)} configurations"
    if len(seeds) > 1:
        what += f", under seeds {seeds[0]} to {seeds[-1]} (median, and range)"
    found = experiment.violation_count
    return f"Simulated {what}: {count(found, 'violation') if found else 'no violations'}."
