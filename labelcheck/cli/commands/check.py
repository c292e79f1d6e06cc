"""`labelcheck check`."""

import os
import sys
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

from labelcheck.cli import console, options
from labelcheck.cli.cache import Finished, cached
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.errors import LabelcheckError
from labelcheck.report.terminal import Style

if TYPE_CHECKING:
    from labelcheck.images.from_archive.labels import BuiltImage
    from labelcheck.report.result import Result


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

    def run() -> Finished:
        from labelcheck.report.result import result_of

        report_file = None
        if output:
            from labelcheck.cli.outputs import claim_report

            report_file = claim_report(output, place.tree.root)
        project = place.open()
        if images:
            project.built_images = [each for name in dict.fromkeys(images) for each in _built(name)]
        options.add_rendered(project, workloads)
        accepted = None
        if baseline:
            from labelcheck.cli.baselines import read_baseline, updated_baseline

            accepted = (
                updated_baseline(project, baseline)
                if update_baseline
                else read_baseline(baseline, place.tree)
            )
        result = result_of(project, place.scopes, accepted)
        if report_file:
            report = _render(result, format, Style(colour=False))
            report_file.write(report.encode(errors="backslashreplace"))
        elif not (quiet and format == "text" and result.is_clean):
            console.emit(_render(result, format, console.style()))
        _summarise(result, is_shown=not output and format not in ("sarif", "gitlab"))
        tell_blind_spots(result)
        for entry in result.unneeded:
            console.tell(f"no longer needed in the baseline: {entry.rule} in {entry.path}")
        return Finished(exit_status(result, fail_on))

    if no_cache or images or workloads or output or update_baseline:
        return run().status
    baseline_names = baseline and (str(baseline), place.tree.name_of(baseline))
    return cached(place.tree, ("check", place.names, baseline_names, format, fail_on, quiet), run)


def _built(name: str) -> list["BuiltImage"]:
    from labelcheck.images.from_archive.labels import read_built_images

    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise LabelcheckError("--images - reads standard input, but nothing is piped to it")
        return read_built_images(cast(BufferedReader, sys.stdin.buffer), "standard input")
    if not os.path.isfile(name):
        cause = (
            "is not a regular file; pipe it to --images -"
            if os.path.exists(name)
            else "does not exist"
        )
        raise LabelcheckError(f"{name} {cause}")
    try:
        with open(name, "rb") as stream:
            return read_built_images(stream, name)
    except OSError as error:
        raise LabelcheckError(f"{name} cannot be read: {error.strerror}") from None


def _render(result: "Result", format: str, style: Style) -> str:
    if format == "text":
        from labelcheck.report.formats import text

        return text.render(result, style)
    module = "documents" if format == "json" else f"formats.{format}"
    return cast(str, import_module(f"labelcheck.report.{module}").render(result))


def _summarise(result: "Result", is_shown: bool) -> None:
    """For the people who run it: on standard error, unless the report shows it, and in CI."""
    if not is_shown:
        console.tell(result.sentence())
    if "GITHUB_STEP_SUMMARY" in os.environ:
        from labelcheck.report.formats import markdown

        console.add_to_job_summary(markdown.render(result))
