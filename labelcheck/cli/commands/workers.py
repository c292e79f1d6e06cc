"""`labelcheck workers`."""

from typing import Annotated

import typer

from labelcheck.cli import console, options
from labelcheck.fix.questions import HOW_TO_ADD_WORKERS
from labelcheck.knowledge.reasons import words_for
from labelcheck.report import documents, unjudged
from labelcheck.report.workers import render, worker_fields


def workers(
    show_all: Annotated[
        bool, typer.Option("--all", help="Also list the Dockerfiles that were left out, and why.")
    ] = False,
    format: options.Format = "text",
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """List the workers: label, manifest, evidence and queue."""
    fleet = options.open_project(root, config, manifest).fleet
    left_out = {path: words_for(why) for path, why in fleet.left_out.items()} if show_all else {}
    if format == "json":
        listed = [worker_fields(worker) for worker in fleet.workers]
        others = [{"path": path, "reason": reason} for path, reason in left_out.items()]
        console.emit(documents.dump(workers=listed, **({"left_out": others} if show_all else {})))
    else:
        style = console.style()
        gaps = unjudged.render(unjudged.workers(fleet.workers), style)
        console.emit(render(fleet.workers, left_out, style) + gaps)
    for fault in fleet.faults:
        console.tell(f"warning: {fault}")
    if not fleet.workers:
        console.tell(f"No workers: {HOW_TO_ADD_WORKERS}. `labelcheck images` lists all images.")
    return 0
