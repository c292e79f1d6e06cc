"""`labelcheck check`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from labelcheck.cli import options
from labelcheck.cli.cache import Finished, replayed
from labelcheck.errors import LabelcheckError


def check(
    chosen: options.CheckOptions,
    where: options.ProjectOptions,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Report only findings that involve these paths."),
    ] = None,
) -> int:
    """Find GPU faults in Dockerfiles, workloads and workflows."""
    baseline, output = chosen.baseline, chosen.output
    if chosen.update_baseline and not baseline:
        raise LabelcheckError("--update-baseline needs --baseline FILE")
    if output and baseline and os.path.realpath(output) == os.path.realpath(baseline):
        raise LabelcheckError(f"--output and --baseline both name {output}")
    place = where.locate(paths or (), chosen.tracked)

    def run() -> Finished:
        from labelcheck.cli.checking import run_check  # a cached run never loads the analysis

        return run_check(place, chosen, caches_layers=not where.no_cache)

    if chosen.images or chosen.workloads or output or chosen.update_baseline:
        return run().status
    baseline_name = baseline and place.tree.name_of(baseline)
    return replayed(place.cache, place.tree, ("check", place.names, baseline_name, chosen), run)
