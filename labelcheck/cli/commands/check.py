"""`labelcheck check`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from labelcheck.cli import options
from labelcheck.cli.cache import Finished, cached
from labelcheck.errors import LabelcheckError


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Report only the findings that touch these."),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Built images to compare: the output of `docker image inspect`, or a "
            "`docker save` or OCI archive. Repeatable; - is standard input.",
        ),
    ] = None,
    workloads: options.Rendered = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Report only findings that it lacks.")
    ] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Write today's findings to the baseline.")
    ] = False,
    format: Annotated[
        Literal["text", "json", "github", "sarif", "gitlab"],
        typer.Option(help="The output's format."),
    ] = "text",
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report here, and not to stdout.")
    ] = None,
    fail_on: options.FailOn = None,
    quiet: options.Quiet = False,
    no_cache: options.NoCache = False,
    root: options.Root = None,
    config: options.ConfigFile = None,
    manifest: options.ManifestFile = None,
) -> int:
    """Report images, workloads and jobs on the wrong hardware."""
    if update_baseline and not baseline:
        raise LabelcheckError("--update-baseline needs --baseline FILE")
    if output and baseline and os.path.realpath(output) == os.path.realpath(baseline):
        raise LabelcheckError(f"--output and --baseline both name {output}")
    place = options.locate_project(root, config, manifest, paths or ())
    chosen = options.CheckOptions(
        images=list(dict.fromkeys(images or ())),
        workloads=workloads or [],
        baseline=baseline,
        update_baseline=update_baseline,
        format=format,
        output=output,
        fail_on=fail_on,
        quiet=quiet,
    )

    def run() -> Finished:
        from labelcheck.cli.checking import run_check  # a cached run never loads the analysis

        return run_check(place, chosen)

    if no_cache or images or workloads or output or update_baseline:
        return run().status
    baseline_name = baseline and place.tree.name_of(baseline)
    return cached(place.tree, ("check", place.names, baseline_name, chosen), run)
