"""`labelcheck manifest sync`."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from labelcheck.cli import console, options
from labelcheck.errors import LabelcheckError, count
from labelcheck.files.locking import locked
from labelcheck.files.writing import Replacement, replace_together
from labelcheck.fix.sync import Sync, plan_sync
from labelcheck.knowledge.reasons import words_for
from labelcheck.project import Project
from labelcheck.report import documents
from labelcheck.report.patch import patch
from labelcheck.report.terminal import Style, printable

HELP = "Maintain workers.tsv, the list of workers and their queues."


def sync(
    where: options.ProjectOptions,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="The workers to add.")
    ] = None,
    add_all: Annotated[
        bool, typer.Option("--all", help="Add every worker that has no row.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove rows that match no Dockerfile.")
    ] = False,
    diff: options.Diff = False,
    format: options.Format = "text",
) -> int:
    """Create the manifest, or add rows for the workers named."""
    project = where.open(paths or ())
    # With the lock held from before the manifest is read, two runs at once both take effect.
    with nullcontext() if diff else locked(project.tree.root):
        plan = plan_sync(project, options.scopes(project, paths or ()), add_all, prune)
        if plan.changes and not diff:
            _write(project, plan)
    if format == "json":
        console.emit(documents.dump(**_fields(plan, written=not diff)))
    elif not diff:
        console.emit(_text(plan, console.style()))
    elif plan.changes:
        console.emit(patch(plan.old, plan.new))
    _advise(plan)
    return int(plan.fails_request or (diff and plan.changes))


def _write(project: Project, plan: Sync) -> None:
    if not (project.named_manifest or project.tree.holds(plan.new.path)):
        cause = "lies outside the root; to write there, name it with --manifest"
        raise LabelcheckError(f"the manifest {plan.new.path} {cause}")
    with suppress(OSError):  # the write itself says what is wrong
        plan.file.parent.mkdir(parents=True, exist_ok=True)
    old = plan.old.encode() if plan.old else None
    replace_together(project.tree.root, [Replacement(plan.file, plan.new.encode(), old)])


def _advise(plan: Sync) -> None:
    for path, reason in plan.skipped.items():
        console.tell(f"skipped {path}: {reason}")
    for row, why in plan.kept:
        console.tell(
            f"kept the row of {row.title}, whose Dockerfile may still exist: it is {words_for(why)}"
        )
    if plan.unlisted:
        console.tell(f"No row for {count(plan.unlisted, 'worker')}: name them, or use --all.")
    if plan.stale:
        advice = "--prune removes them"
        if plan.unlisted or plan.added:
            advice = "correct the row of a worker that was renamed, and delete the others"
        console.tell(f"No Dockerfile for {count(plan.stale, 'row')}: {advice}.")


def _fields(plan: Sync, written: bool) -> dict[str, Any]:
    return {
        "manifest": plan.new.path,
        "created": plan.old is None,
        "written": written and plan.changes,
        "added": plan.added,
        "removed": [{"line": row.span.line, "name": row.title} for row in plan.removed],
        "moved": [{"name": move.row.title, "path": move.worker.path} for move in plan.moved],
        "kept": [{"name": row.title, "reason": words_for(why)} for row, why in plan.kept],
        "skipped": [{"path": path, "reason": reason} for path, reason in plan.skipped.items()],
    }


def _text(plan: Sync, style: Style) -> str:
    added = (printable(f"{cells['dockerfile']}: {cells['queue']}") for cells in plan.added)
    lines = [f"{style('added', 'good')} {text}" for text in added]
    lines += [f"{style('removed', 'warning')} {printable(row.title)}" for row in plan.removed]
    moves = (printable(f"{move.row.title} to {move.worker.path}") for move in plan.moved)
    lines += [f"{style('moved', 'good')} {text}" for text in moves]
    verb = "Created" if plan.old is None else "Updated" if plan.changes else "Nothing to change in"
    totals = f"{count(len(plan.added), 'row')} added, {len(plan.removed):,} removed"
    totals += f", {len(plan.moved):,} moved" if plan.moved else ""
    lines.append(f"{verb} {printable(plan.new.path)}: {totals}, {len(plan.skipped):,} skipped.")
    return "\n".join(lines) + "\n"
