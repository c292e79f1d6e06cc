"""`labelcheck fix`."""

from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from labelcheck.cli import console, options
from labelcheck.cli.cache import Finished, cached
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.errors import LabelcheckError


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
    chosen = _Options(diff, unsafe, workflows, format, fail_on, quiet)
    if no_cache or diff:
        return _fix(place, chosen).status
    return cached(place.tree, ("fix", place.names, chosen), lambda: _fix(place, chosen))


class _Options(NamedTuple):
    diff: bool
    unsafe: bool
    workflows: bool
    format: str
    fail_on: str | None
    quiet: bool


def _fix(place: options.Place, chosen: _Options) -> Finished:
    from labelcheck.fix.plan import plan_fixes
    from labelcheck.fix.write import write
    from labelcheck.report import documents
    from labelcheck.report.fixes import fix_fields, fix_line, fixes_of
    from labelcheck.report.formats import text
    from labelcheck.report.patch import patch
    from labelcheck.report.result import result_of
    from labelcheck.report.terminal import Style, count

    project, scopes, diff = place.open(), place.scopes, chosen.diff
    plan = plan_fixes(project, scopes, chosen.unsafe, chosen.workflows)
    failures = {} if diff else write(plan)
    plan = plan.without(failures)
    result, fixes = result_of(plan.project, scopes), fixes_of(plan)
    if chosen.format == "json":
        listed = [fix_fields(each, written=not diff) for each in fixes]
        console.emit(documents.dump(fixes=listed, **documents.result_fields(result)))
    elif diff:
        sources = sorted(plan.sources.items())
        console.emit(b"".join(patch(project.source(path), new) for path, new in sources))
        for each in fixes:
            if each.withheld:
                console.tell(fix_line(each, Style(colour=False)))
        console.tell(f"Would change {count(len(sources), 'file')}. Then: {result.sentence()}")
    elif fixes or not (chosen.quiet and result.is_clean):
        style = console.style()
        lines = "".join(fix_line(each, style) + "\n" for each in fixes)
        console.emit(lines + "\n" * bool(lines) + text.render(result, style))
    tell_blind_spots(result)
    if failures:
        raise LabelcheckError("; ".join(list(dict.fromkeys(failures.values()))[:5]))
    status = 1 if diff and plan.changes else exit_status(result, chosen.fail_on)
    return Finished(status, is_cacheable=not plan.changes)
