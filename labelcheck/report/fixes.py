"""Renders what `fix` changes, and what it withholds."""

from typing import Any

from labelcheck.errors import clipped
from labelcheck.fix.model import Correction, FixPlan
from labelcheck.report.terminal import Style, printable


def fixes_of(plan: FixPlan) -> list[Correction]:
    """Return each fix once, whether made or withheld, by path and position."""
    made = (fix for change in plan.changes for fix in change.corrections)
    withheld = {(fix.span, fix.rule): fix for fix in plan.withheld}  # the last reason counts
    return sorted(dict.fromkeys((*made, *withheld.values())), key=lambda fix: fix.span.start)


def fix_fields(fix: Correction, written: bool) -> dict[str, Any]:
    return {
        "path": fix.span.path,
        "line": fix.span.line,
        "rule": fix.rule,
        "old": fix.old,
        "new": fix.new,
        "applied": written and not fix.withheld,
        "withheld": fix.withheld,
    }


def fix_line(fix: Correction, style: Style) -> str:
    old = "no label" if fix.old is None else f'"{clipped(fix.old)}"'
    what = fix.new if fix.rule else f'{old} -> "{fix.new}"'
    change = printable(f"{fix.span}: {what}")
    if fix.withheld:
        return f"{style('withheld', 'warning')} {change}: {printable(fix.withheld)}"
    return f"{style('fixed', 'good')} {change}"
