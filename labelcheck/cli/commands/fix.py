"""`labelcheck fix`."""

from pathlib import Path
from typing import Annotated

import typer

from labelcheck.cli import options
from labelcheck.cli.cache import Finished, cached


def fix(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Fix only these workers.")
    ] = None,
    diff: options.Diff = False,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Also make the fixes that rest on one source alone.")
    ] = False,
    workflows: Annotated[
        bool, typer.Option("--workflows", help="Also rewrite workflows: move jobs to the queue.")
    ] = False,
    format: options.Format = "text",
    fail_on: options.FailOn = None,
    quiet: options.Quiet = False,
    no_cache: options.NoCache = False,
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """Fix labels and other findings, then report what is left."""
    place = options.locate_project(root, config, manifest, paths or ())
    chosen = options.FixOptions(diff, unsafe, workflows, format, fail_on, quiet)

    def run() -> Finished:
        from labelcheck.cli.fixing import run_fix  # a cached run never loads the analysis

        return run_fix(place, chosen)

    if no_cache or diff:
        return run().status
    return cached(place.tree, ("fix", place.names, chosen), run)
