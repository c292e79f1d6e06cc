"""Plans the fixes that findings carry, and keeps those that a new check confirms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from labelcheck import limits
from labelcheck.findings import Edit, Finding, Fix
from labelcheck.fix.model import DECIDE, Correction, EditGroup, FixPlan
from labelcheck.rules.scope import is_under

_WORKFLOWS = ".github/"
# Whoever asks for `--workflows` expects these, so where a finding carries none, say why.
_EXPECTED = {
    "adhoc-allocator": Fix(
        (),
        "move the job to the queue",
        withheld="that takes a project with a queue, and a job that calls an allocator script; "
        "follow the finding's help instead",
    )
}


def with_carried_fixes(
    plan: FixPlan, scopes: Sequence[str], unsafe: bool, workflows: bool
) -> FixPlan:
    """Add the findings' own fixes, in several passes because they may overlap or reveal others."""
    refuted: dict[tuple[str, str], str] = {}  # why, by path and rule

    def offered() -> Iterator[tuple[EditGroup, str | None]]:
        """Yield each fix that was asked for, with the reason if it is withheld."""
        for finding in plan.findings:
            path, fix = finding.span.path, finding.fix or _EXPECTED.get(finding.rule)
            if (
                fix
                and is_under(path, scopes)
                and (workflows or not _touches_workflow(finding, fix))
            ):
                doubt = f"{fix.doubt}; {DECIDE}" if fix.doubt and not unsafe else ""
                reason = fix.withheld or doubt or refuted.get((path, finding.rule))
                correction = Correction(finding.span, old=None, new=fix.summary, rule=finding.rule)
                yield EditGroup(path, [correction], fix.edits), reason

    for _ in range(limits.FIX_PASSES):
        changes = _independent(change for change, reason in offered() if not reason)
        if not changes:
            break
        trial = plan.then(changes)
        if failures := dict(_failures(plan, trial, changes)):
            refuted |= failures
        else:
            plan = trial
    for change, reason in offered():
        plan.withheld += change.withhold(reason or f"past the limit of {limits.FIX_PASSES} passes")
    return plan


def _touches_workflow(finding: Finding, fix: Fix) -> bool:
    paths = (finding.span.path, *(edit.path for edit in fix.edits))
    return any(path.startswith(_WORKFLOWS) for path in paths)


def _independent(changes: Iterable[EditGroup]) -> list[EditGroup]:
    """Return changes that do not overlap, of one rule per file so that a failure is traceable."""
    chosen = []
    taken: dict[str, list[Edit]] = defaultdict(list)
    rule_of: dict[str, str | None] = {}
    for change in changes:
        rule = change.corrections[0].rule
        touches = any(
            edit != other and edit.start <= other.end and other.start <= edit.end
            for edit in change.edits
            for other in taken[edit.path]
        )
        if not touches and rule_of.setdefault(change.path, rule) == rule:
            chosen.append(change)
            for edit in change.edits:
                taken[edit.path].append(edit)
    return chosen


def _failures(
    before: FixPlan, after: FixPlan, changes: Sequence[EditGroup]
) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each file and rule whose fix cures nothing or brings a new error, with the reason."""
    old, new = (Counter((f.span.path, f.rule) for f in p.findings) for p in (before, after))
    brought = {
        finding.span.path: finding
        for finding in after.findings
        if finding.severity == "error"
        and new[finding.span.path, finding.rule] > old[finding.span.path, finding.rule]
    }
    for change in changes:
        key = (change.path, change.corrections[0].rule or "")
        harm = next(filter(None, (brought.get(edit.path) for edit in change.edits)), None)
        if harm:
            yield key, f"the result would have {harm.rule}: {harm.message}"
        elif new[key] >= old[key]:
            yield key, "the finding would remain"
