"""The work of `labelcheck fix`, which a run that is served from the cache never loads."""

from typing import Any

from labelcheck.cli import console, options
from labelcheck.cli.cache import Finished
from labelcheck.cli.results import exit_status, tell_blind_spots
from labelcheck.errors import LabelcheckError, clipped, count
from labelcheck.fix.model import Correction, FixPlan
from labelcheck.fix.plan import plan_fixes
from labelcheck.fix.write import write
from labelcheck.report import documents
from labelcheck.report.formats import text
from labelcheck.report.patch import patch
from labelcheck.report.result import result_of
from labelcheck.report.terminal import Style, printable


def run_fix(place: options.Place, chosen: options.FixOptions) -> Finished:
    """Plan the fixes, write or show them, and report what is left."""
    project, scopes, diff = place.open(is_compared=True), place.scopes, chosen.diff
    place.warn_of_hidden_paths()
    plan = plan_fixes(project, scopes, chosen.unsafe, chosen.workflows)
    failures = {} if diff else write(plan)
    plan = plan.without(failures)
    result, fixes = result_of(plan.project, scopes, shows_hints=chosen.hints), _fixes_of(plan)
    if chosen.format == "json":
        listed = [_fields(each, written=not diff) for each in fixes]
        console.emit(documents.dump(fixes=listed, **documents.result_fields(result)))
    elif diff:
        sources = sorted(plan.sources.items())
        console.emit(b"".join(patch(project.source(path), new) for path, new in sources))
        for each in fixes:
            if each.withheld:
                console.tell(_line(each, Style(colour=False)))
        console.tell(f"Would change {count(len(sources), 'file')}. Then: {result.sentence()}")
    elif fixes or not (chosen.quiet and result.is_clean):
        style = console.style()
        lines = "".join(_line(each, style) + "\n" for each in fixes)
        console.emit((lines + "\n" if lines else "") + text.render(result, style))
    tell_blind_spots(result, chosen.quiet and chosen.format == "text")
    if failures:
        raise LabelcheckError("; ".join(list(dict.fromkeys(failures.values()))[:5]))
    status = 1 if diff and plan.changes else exit_status(result, chosen.fail_on)
    return Finished(status, is_cacheable=not plan.changes)


def _fixes_of(plan: FixPlan) -> list[Correction]:
    """Return each fix once, whether made or withheld, by path and position."""
    made = (fix for change in plan.changes for fix in change.corrections)
    withheld = {(fix.span, fix.rule): fix for fix in plan.withheld}  # the last reason counts
    return sorted(dict.fromkeys((*made, *withheld.values())), key=lambda fix: fix.span.start)


def _fields(fix: Correction, written: bool) -> dict[str, Any]:
    return {
        "path": fix.span.path,
        "line": fix.span.line,
        "rule": fix.rule,
        "old": fix.old,
        "new": fix.new,
        "applied": written and not fix.withheld,
        "withheld": fix.withheld,
    }


def _line(fix: Correction, style: Style) -> str:
    old = "no label" if fix.old is None else f'"{clipped(fix.old)}"'
    what = fix.new if fix.rule else f'{old} -> "{fix.new}"'
    change = printable(f"{fix.span}: {what}")
    if fix.withheld:
        return f"{style('withheld', 'warning')} {change}: {printable(fix.withheld)}"
    return f"{style('fixed', 'good')} {change}"
