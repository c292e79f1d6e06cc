"""`labelcheck move`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from labelcheck.cli import console, options
from labelcheck.errors import LabelcheckError, clipped
from labelcheck.files.locking import locked
from labelcheck.fix.move import Change, Move, plan_move
from labelcheck.fix.write import write
from labelcheck.report import documents
from labelcheck.report.patch import patch
from labelcheck.report.terminal import printable


def move(
    worker: Annotated[
        str, typer.Argument(metavar="WORKER", help="A worker's name, path or image.")
    ],
    queue: Annotated[
        str,
        typer.Argument(
            metavar="QUEUE", help="cpu, gpu, or a name under [queues] in the configuration."
        ),
    ],
    where: options.ProjectOptions,
    diff: options.Diff = False,
    format: options.Format = "text",
) -> int:
    """Move a worker to another queue.

    This changes its label, its manifest row and, if the project uses one, its GPU grant label.
    """
    project = where.open()
    # With the lock held from before the files are read, two moves at once both take effect.
    with nullcontext() if diff else locked(project.tree.root):
        if worker.startswith((".", "/")) and Path(worker).exists():
            worker = project.tree.name_of(Path(worker)) or "."
        planned = plan_move(project, worker, queue)
        is_written = bool(planned.changes) and not (diff or planned.errors)
        if is_written and (failures := write(planned.plan)):
            raise LabelcheckError(next(iter(failures.values())))
    if format == "json":
        console.emit(documents.dump(**_fields(planned, is_written)))
    elif planned.errors:
        _tell_findings(planned)
        console.tell(f"Not moved: on {planned.queue}, {planned.worker.name} would raise an error.")
    elif diff:
        sources = sorted(planned.plan.sources.items())
        console.emit(b"".join(patch(project.source(path), new) for path, new in sources))
        _tell_findings(planned)
    else:
        console.emit(_text(planned))
        _tell_findings(planned)
    return int(bool(planned.errors or (diff and planned.changes)))


def _text(planned: Move) -> str:
    changed, name = console.style()("changed", "good"), planned.worker.name
    lines = [f"{changed} {printable(_describe(each))}" for each in planned.changes]
    outcome = f"Moved {name} to" if lines else f"Nothing to change: {name} is on"
    return "\n".join([*lines, printable(f"{outcome} {planned.queue}.")]) + "\n"


def _describe(change: Change) -> str:
    old, new = ("none" if each is None else f'"{clipped(each)}"' for each in change[2:])
    return f"{change.span}: {change.key} {old} -> {new}"


def _tell_findings(planned: Move) -> None:
    for finding in planned.errors or planned.findings:
        console.tell(f"{finding.span}: {finding.severity}[{finding.rule}]: {finding.message}")
        for note in finding.related:
            console.tell(f"  {note.span}: {note.message}")


def _fields(planned: Move, written: bool) -> dict[str, Any]:
    return {
        "worker": planned.worker.path,
        "queue": planned.queue,
        "written": written,
        "changes": [
            {"path": span.path, "line": span.line, "key": key, "old": old, "new": new}
            for span, key, old, new in planned.changes
        ],
        "findings": list(map(documents.finding, planned.findings)),
    }
