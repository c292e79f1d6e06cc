"""A simulation as text."""

from typing import Any

from labelcheck.report import measures
from labelcheck.report.simulation import summary
from labelcheck.report.terminal import Style, printable
from labelcheck.simulate.core.clock import clock_time, to_ticks
from labelcheck.simulate.experiment import Experiment
from labelcheck.simulate.queue.simulation import QueueSimulation

_MOST_ENTRIES = 24  # a longer schedule is for the page, or for JSON
_MOST_VIOLATIONS = 20


def render(experiment: Experiment, show_all: bool, style: Style) -> str:
    names = [result.name for result in experiment.results]
    header, *pools = summary.replayed(experiment)
    rows = summary.rows(experiment) if show_all or not pools or len(names) == 2 else []
    parts = [
        "".join(printable(line) + "\n" for line in summary.answers(experiment)),
        style.table(header, pools),
        _schedule(experiment, style),
        measures.table(names, rows, show_all, style),
        _assumptions(experiment, style),
        "".join(
            (style(kind, "error") + ": " if kind else "") + printable(message) + "\n"
            for kind, message in summary.violations(experiment, _MOST_VIOLATIONS)
        ),
        style(summary.sentence(experiment), "bold" if experiment.violation_count else "good")
        + "\n",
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
    rows = list(map(cells, run.entries()))
    return style.table(list(rows[0]), (list(row.values()) for row in rows))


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
