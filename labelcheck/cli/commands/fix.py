"""`labelcheck fix`."""

from pathlib import Path
from typing import Annotated

import typer

from labelcheck.cli import options
from labelcheck.cli.cache import Finished, replayed


def fix(
    chosen: options.FixOptions,
    where: options.ProjectOptions,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Fix only these workers.")
    ] = None,
) -> int:
    """Fix labels and other findings, then report what is left."""
    place = where.locate(paths or (), chosen.tracked)

    def run() -> Finished:
        from labelcheck.cli.fixing import run_fix  # a cached run never loads the analysis

        return run_fix(place, chosen)

    if chosen.diff:
        return run().status
    return replayed(place.cache, place.tree, ("fix", place.names, chosen), run)
