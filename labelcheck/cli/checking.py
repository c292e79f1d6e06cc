"""The work of `labelcheck check`, which a run that is served from the cache never loads."""

import os

from labelcheck import checker
from labelcheck.cli import console, options, outputs
from labelcheck.cli.baselines import read_baseline, update_baseline
from labelcheck.cli.cache import Finished
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.images.from_archive.model import ImageDescription
from labelcheck.report import documents
from labelcheck.report.formats import github, gitlab, sarif, text
from labelcheck.report.result import Result, result_of
from labelcheck.report.terminal import Style

_FORMATS = {"json": documents, "github": github, "sarif": sarif, "gitlab": gitlab}


def run_check(place: options.Place, chosen: options.CheckOptions) -> Finished:
    """Check the project, and print or write the report."""
    selected = checker.selected_rules(chosen.select or ())
    report_file = outputs.claim_report(chosen.output, place.tree.root) if chosen.output else None
    project = place.open()
    place.warn_of_hidden_paths()
    if chosen.images:
        names = dict.fromkeys(chosen.images)
        project.built_images = [each for name in names for each in _built_images(name)]
    options.add_rendered(project, chosen.workloads)
    accepted = None
    if chosen.baseline and chosen.update_baseline:
        outcome, accepted = update_baseline(project, selected, chosen.baseline)
    else:
        accepted = read_baseline(chosen.baseline, place.tree) if chosen.baseline else None
        outcome = checker.run_rules(project, selected)
    result = result_of(project, place.scopes, accepted, outcome, chosen.hints)
    result = result._replace(shows_each=chosen.all)
    if report_file:
        report = _render(result, chosen.format, Style(colour=False))
        report_file.write(report.encode(errors="backslashreplace"))
    elif not (chosen.quiet and chosen.format == "text" and result.is_clean):
        console.emit(_render(result, chosen.format, console.style()))
    if report_file or chosen.format in ("sarif", "gitlab"):  # no summary has been printed
        console.tell(result.sentence())
    if "GITHUB_STEP_SUMMARY" in os.environ:
        console.add_to_job_summary(github.job_summary(result, result.sentence()))
    tell_blind_spots(result, chosen.quiet and chosen.format == "text")
    return Finished(exit_status(result, chosen.fail_on))


def _render(result: Result, format: str, style: Style) -> str:
    return text.render(result, style) if format == "text" else str(_FORMATS[format].render(result))


def _built_images(name: str) -> list[ImageDescription]:
    from labelcheck.images.from_archive.reading.sources import read_images  # few runs need it

    return [ImageDescription(image.names, image.labels) for image in read_images(name)]
