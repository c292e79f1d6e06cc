"""What `history` reports."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from labelcheck.report import documents, measures
from labelcheck.report.measures import MEASURES, FigureRow, nested, pool_name, pool_title
from labelcheck.report.terminal import Style, count, printable
from labelcheck.simulate.records.figures import Measured
from labelcheck.simulate.records.joining import Usage
from labelcheck.simulate.records.model import History
from labelcheck.simulate.statistics import Figures

Key = TypeVar("Key")
_MOST_ROWS = 15
_SIDES = ("before", "after")
_COLUMNS = {
    "jobs": "JOBS",
    "ran": "RAN",
    "runners": "RUNNERS",
    "runner_wait_median_seconds": "WAIT",
    "runner_wait_p90_seconds": "P90",
    "gpu_wait_median_seconds": "GPU WAIT",
    "gpu_wait_p90_seconds": "P90",
    "slot_minutes": "SLOT MIN",
    "waiting_share": "WAITING",
    "utilisation": "BUSY",
    "gpu_utilisation": "GPUS BUSY",
    "cancelled_minutes": "CANCELLED MIN",
    "failed_minutes": "FAILED MIN",
}


def render(whole: Measured, show_all: bool, style: Style) -> str:
    def table(title: str, parts: Mapping[Key, Figures], name: Callable[[Key], str]) -> str:
        ordered = sorted(parts, key=lambda part: -(parts[part].get("slot_minutes") or 0))
        shown = ordered if show_all else ordered[:_MOST_ROWS]
        keys = [key for key in _COLUMNS if any(parts[part].get(key) is not None for part in shown)]
        rows = ([name(part) or "-", *(_cell(parts[part], key) for key in keys)] for part in shown)
        rest = len(ordered) - len(shown)
        text = style.table([title, *map(_COLUMNS.__getitem__, keys)], rows) * bool(shown)
        return text + f"and {rest:,} more; --all shows them\n" * bool(rest)

    tables = [
        table("POOL", whole.pools, pool_name),
        table("WORKFLOW", whole.workflows, str),
        table(
            "JOB", whole.jobs, lambda key: key[1] if len(whole.workflows) == 1 else ": ".join(key)
        ),
        table("QUEUE TASK", whole.tasks, str),
    ]
    return "\n".join(filter(None, tables))


def _cell(figures: Figures, key: str) -> str:
    value = figures.get(key)
    return "-" if value is None else MEASURES[key].show(value)


def render_split(before: Measured, after: Measured, show_all: bool, style: Style) -> str:
    def rows_of(title: str, *sides: Figures) -> list[FigureRow]:
        keys = (key for key in MEASURES if any(side.get(key) is not None for side in sides))
        return [
            FigureRow(title, k, [s.get(k) for s in sides], [_cell(s, k) for s in sides])
            for k in keys
        ]

    rows = []
    for labels in before.pools | after.pools:
        rows += rows_of(
            pool_title(labels), before.pools.get(labels, {}), after.pools.get(labels, {})
        )
    for name in before.workflows | after.workflows:
        rows += rows_of(name or "-", before.workflows.get(name, {}), after.workflows.get(name, {}))
    names = [
        f"{side} ({_length(each)})" for side, each in zip(_SIDES, (before, after), strict=True)
    ]
    answer = "".join(printable(line) + "\n" for line in measures.answer(_SIDES, rows, 1))
    return answer + "\n" + measures.table(names, rows, show_all, style)


def _length(measured: Measured) -> str:
    hours = ((measured.end or 0) - (measured.start or 0)) / 3600
    return f"{measures.amount(hours)} h" if hours < 48 else f"{measures.amount(hours / 24)} days"


def sentence(history: History, usages: Sequence[Usage], whole: Measured) -> str:
    parts = [f"Read {count(len(usages), 'job')} over {_length(whole)}"]
    if joined := sum(each.leg is not None for each in usages):
        parts.append(f"{joined:,} of them are the project's")
    if history.logs:
        logged = sum(each.allocator == "queue" for each in usages)
        parts.append(f"{count(len(history.logs), 'call')} of the queue, in {logged:,} of the jobs")
    return "; ".join([*parts, *left_out(history)]) + "."


def left_out(history: History) -> list[str]:
    causes = ", ".join(f"{number:,} {cause}" for cause, number in sorted(history.left_out.items()))
    return [f"left out: {causes}"] if causes else []


def dump(
    history: History, usages: Sequence[Usage], whole: Measured, halves: Sequence[Measured]
) -> str:
    legs = {(each.record.workflow, each.record.name): each.leg for each in usages}

    def job(workflow: str, name: str) -> dict[str, Any]:
        leg = legs[workflow, name]
        own = {
            "path": leg and leg.path,
            "job": leg and leg.job,
            "allocation": leg and leg.allocation,
        }
        return {"workflow": workflow, "name": name, **own}

    def fields(measured: Measured) -> dict[str, Any]:
        return {
            "start": _time(measured.start),
            "end": _time(measured.end),
            "pools": [{"labels": key, **nested(own)} for key, own in measured.pools.items()],
            "workflows": [{"name": key, **nested(own)} for key, own in measured.workflows.items()],
            "jobs": [{**job(*key), **nested(own)} for key, own in measured.jobs.items()],
            "tasks": [{"name": key, **nested(own)} for key, own in measured.tasks.items()],
        }

    return documents.dump(
        records=len(usages),
        left_out={cause.replace(" ", "_"): n for cause, n in sorted(history.left_out.items())},
        **fields(whole),
        **dict(zip(_SIDES, map(fields, halves), strict=False)),
    )


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
