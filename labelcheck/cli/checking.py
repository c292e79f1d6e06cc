"""The work of `labelcheck check`, which a run that is served from the cache never loads."""

from labelcheck import checker
from labelcheck.cli import options, outputs
from labelcheck.cli.baselines import read_baseline, update_baseline
from labelcheck.cli.cache import Finished
from labelcheck.cli.reporting import deliver
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.cli.waiting import waiting
from labelcheck.report import documents
from labelcheck.report.formats import text
from labelcheck.report.result import result_of


def run_check(place: options.Place, chosen: options.CheckOptions, caches_layers: bool) -> Finished:
    """Check the project, and print or write the report."""
    selected = checker.selected_rules(chosen.select or ())
    report_file = outputs.claim_report(chosen.output, place.tree.root) if chosen.output else None
    project = place.open()
    place.warn_of_hidden_paths()
    if chosen.images:
        from labelcheck.cli.built_images import add_built_images  # few runs need it

        add_built_images(project, chosen.images, use_cache=caches_layers)
    options.add_rendered(project, chosen.workloads)
    with waiting("Checking"):
        accepted = None
        if chosen.baseline and chosen.update_baseline:
            outcome, accepted = update_baseline(project, selected, chosen.baseline)
        else:
            accepted = read_baseline(chosen.baseline, place.tree) if chosen.baseline else None
            outcome = checker.run_rules(project, selected)
        result = result_of(project, place.scopes, accepted, outcome, chosen.hints)
    result = result._replace(shows_each=chosen.all)
    is_silent = chosen.quiet and chosen.format == "text" and result.is_clean
    deliver(result, chosen.format, report_file, text.render, documents.render, is_silent)
    tell_blind_spots(result, chosen.quiet and chosen.format == "text")
    return Finished(exit_status(result, chosen.fail_on))
