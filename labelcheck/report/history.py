"""The report of `history`, as text and as JSON."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from labelcheck.errors import count
from labelcheck.report import documents, measures
from labelcheck.report.measures import MEASURES, FigureRow, cell, nested, pool_name, pool_title
from labelcheck.report.terminal import Style, printable
from labelcheck.simulate.records.figures import Measured
from labelcheck.simulate.records.joining import Usage
from labelcheck.simulate.records.model import History
from labelcheck.simulate.statistics import Figures

_MOST_ROWS = 15
_SIDES = ("before", "after")
_COLUMNS = {key: each["heading"] for key, each in MEASURES.items() if "heading" in each}


def render(whole: Measured, show_all: bool, style: Style) -> str:
    def table(title: str, parts: Iterable[tuple[str, Figures]]) -> str:
        ordered = sorted(parts, key=lambda part: -(part[1].get("slot_minutes") or 0))
        shown = ordered if show_all else ordered[:_MOST_ROWS]
        keys = [key for key in _COLUMNS if any(own.get(key) is not None for _, own in shown)]
        rows = ([name or "-", *(cell(key, own.get(key)) for key in keys)] for name, own in shown)
        text = style.table([title, *(_COLUMNS[key] for key in keys)], rows)
        rest = len(ordered) - len(shown)
        return f"{text}and {rest:,} more; --all shows them\n" if rest else text

    jobs = (name if len(whole.workflows) == 1 else f"{flow}: {name}" for flow, name in whole.jobs)
    tables = [
        table("POOL", ((pool_name(labels), own) for labels, own in whole.pools.items())),
        table("WORKFLOW", whole.workflows.items()),
        table("JOB", zip(jobs, whole.jobs.values(), strict=True)),
        table("QUEUE TASK", whole.tasks.items()),
    ]
    return "\n".join(filter(None, tables))


def render_split(halves: Sequence[Measured], show_all: bool, style: Style) -> str:
    def add_rows(title: str, sides: list[Figures]) -> None:
        for key in MEASURES:
            values = [side.get(key) for side in sides]
            if any(value is not None for value in values):
                rows.append(FigureRow(title, key, values, [cell(key, value) for value in values]))

    before, after = halves
    rows: list[FigureRow] = []
    for labels in before.pools | after.pools:
        add_rows(pool_title(labels), [half.pools.get(labels, {}) for half in halves])
    for name in before.workflows | after.workflows:
        title = measures.workflow_title(name or "-")
        add_rows(title, [half.workflows.get(name, {}) for half in halves])
    names = [f"before ({_length(before)})", f"after ({_length(after)})"]
    answer = "".join(printable(line) + "\n" for line in measures.answer(_SIDES, rows, 1))
    return answer + "\n" + measures.table(names, rows, show_all, style)


def _length(measured: Measured) -> str:
    hours = ((measured.end or 0) - (measured.start or 0)) / 3600
    return f"{measures.amount(hours)} h" if hours < 48 else f"{measures.amount(hours / 24)} days"


def sentence(history: History, usages: Sequence[Usage], whole: Measured) -> str:
    parts = [f"Read {count(len(usages), 'job')} over {_length(whole)}"]
    if joined := sum(each.leg is not None for each in usages):
        parts.append(f"{joined:,} of them match the project's workflows")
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
        place = {"path": leg and leg.path, "job": leg and leg.job}
        return {"workflow": workflow, "name": name, **place, "allocation": leg and leg.allocation}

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
