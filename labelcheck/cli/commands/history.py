"""`labelcheck history`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from labelcheck import limits
from labelcheck.cli import console, options
from labelcheck.errors import LabelcheckError, clipped, count
from labelcheck.report import history as report
from labelcheck.simulate.records.figures import measure, measure_halves
from labelcheck.simulate.records.joining import join
from labelcheck.simulate.records.model import History
from labelcheck.simulate.records.reader import parse_time, read_history


def history(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Job records from GitHub's API, and any logs of the GPU queue; - is standard "
            "input.",
        ),
    ],
    split: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Compare the runs before and after TIME, such as 2026-03-01."
        ),
    ] = None,
    show_all: options.ShowAll = False,
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
) -> int:
    """Summarise waits and runner time from GitHub's job records."""
    try:
        moment = parse_time(split) if split else None
    except ValueError:
        cause = "--split takes a time such as 2026-03-01 or 2026-03-01T09:00Z"
        raise LabelcheckError(cause) from None
    records = read_records(files, root)
    usages = join(records, [options.ProjectOptions(root, config).open().workflows])
    whole = measure(usages, records.logs)
    halves = measure_halves(usages, records.logs, moment) if moment is not None else []
    if format == "json":
        console.emit(report.dump(records, usages, whole, halves))
        return 0
    style = console.style()
    if halves:
        text = report.render_split(halves, show_all, style)
    else:
        text = report.render(whole, show_all, style)
    console.emit(f"{text}\n{report.sentence(records, usages, whole)}\n")
    return 0


def read_records(names: Sequence[str], root: Path | None) -> History:
    paths = (name if name == "-" else str(options.located(Path(name), root)) for name in names)
    records = read_history(options.read_input(path, limits.RECORDS_BYTES) for path in paths)
    if records.refusals:
        path, message = records.refusals[0]
        requests = count(len(records.refusals), "request")
        console.tell(
            f"warning: jobs are missing, since GitHub answered {requests} with an error; "
            f"the first, in {path}, is: {clipped(message)}"
        )
    return records
