"""`labelcheck diff`."""

import os
from typing import Annotated, Literal

import typer

from labelcheck.changes.comparison import compare
from labelcheck.changes.revisions import choose_revisions
from labelcheck.cli import console, options
from labelcheck.cli.baselines import read_baseline
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.cli.waiting import waiting
from labelcheck.files.disk import DiskTree
from labelcheck.files.revision import RevisionTree
from labelcheck.report import comparison as report
from labelcheck.report.result import result_of

_FORMATS = {"json": report.as_json, "markdown": report.as_markdown, "github": report.as_github}


def diff(
    where: options.ProjectOptions,
    base: Annotated[
        str | None,
        typer.Argument(
            metavar="[BASE]",
            help="The old revision. Default: the merge base with the pull request's target, or "
            "with the default branch.",
        ),
    ] = None,
    head: Annotated[
        str | None,
        typer.Argument(metavar="[HEAD]", help="The new revision. Default: the working tree."),
    ] = None,
    baseline: options.Baseline = None,
    format: Annotated[
        Literal["text", "json", "markdown", "github"], typer.Option(help="The output format.")
    ] = "text",
    hints: options.Hints = False,
    fail_on: options.FailOn = None,
) -> int:
    """Report the routing changes and new findings of a branch."""
    place = where.locate()
    working = DiskTree(place.tree.root, enters_submodules=False)
    base, head = choose_revisions(working, base, head, os.environ)
    tree = RevisionTree(working, head) if head else working
    project = place.open(tree, is_compared=True)
    accepted = read_baseline(baseline, working) if baseline else None
    with waiting("Comparing"):
        comparison = compare(project, base, tree.name_of(baseline) if baseline else None)
    new = comparison.outcome._replace(findings=comparison.new, hints=list(comparison.new_hints))
    review = report.Review(comparison, result_of(project, (), accepted, new, hints))
    if format == "text":
        console.emit(report.as_text(review, console.style()))
    else:
        console.emit(_FORMATS[format](review))
    if format != "markdown":  # Markdown is often redirected to the job summary already.
        console.add_to_job_summary(report.as_markdown(review))
    if comparison.base_fault:
        console.tell(f"warning: the base cannot be read: {comparison.base_fault}")
    tell_blind_spots(review.result._replace(unneeded=[]))  # It holds only the new findings.
    return exit_status(review.result, fail_on)
