"""Works out every fix in memory. Nothing here writes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from labelcheck import limits
from labelcheck.findings import Edit, Finding, Fix
from labelcheck.fix.labels import LABEL_RULES, with_labels
from labelcheck.fix.model import DECIDE, Correction, EditGroup, FixPlan
from labelcheck.formats.ignores import Ignore, may_have_ignores
from labelcheck.grouping import grouped
from labelcheck.project import Project
from labelcheck.scope import is_under
from labelcheck.source import Source

_WORKFLOWS = ".github/"
# Whoever asks for `--workflows` expects these, so where a finding carries none, say why.
_MISSING_FIXES = {
    "adhoc-allocator": Fix(
        (),
        "move the job to the queue",
        withheld="only a job that calls an allocator script is rewritten, in a project with a "
        "queue; follow the finding's help instead",
    )
}


def plan_fixes(
    project: Project, scopes: Sequence[str] = (), unsafe: bool = False, workflows: bool = False
) -> FixPlan:
    """Plan every fix. Labels come first, since a worker's other findings depend on its queue."""
    plan = with_moved_ignores(with_labels(FixPlan(project), scopes, unsafe))
    return _with_carried_fixes(plan, scopes, unsafe, workflows)


def plan_fix(
    project: Project, findings: list[Finding], finding: Finding, unsafe: bool = False
) -> FixPlan:
    """Plan the fix of one of the project's `findings`. Without one, the plan changes nothing."""
    start, path = FixPlan(project), finding.span.path
    start.findings = findings
    if finding.fix:
        change, reason = _offer(finding, finding.fix, unsafe)
        trial = start if reason else start.then([change])
        if reason := reason or next((why for _, why in _failures(start, trial, [change])), ""):
            return FixPlan(project, withheld=change.withhold(reason))
        return trial
    if finding.rule not in LABEL_RULES:
        return start
    return with_moved_ignores(with_labels(start, [path], unsafe))


def _offer(finding: Finding, fix: Fix, unsafe: bool) -> tuple[EditGroup, str]:
    """Return a finding's fix as a change, with the reason if it is withheld."""
    doubt = f"{fix.doubt}; {DECIDE}" if fix.doubt and not unsafe else ""
    correction = Correction(finding.span, old=None, new=fix.summary, rule=finding.rule)
    return EditGroup(finding.span.path, [correction], fix.edits), fix.withheld or doubt


def _with_carried_fixes(
    plan: FixPlan, scopes: Sequence[str], unsafe: bool, workflows: bool
) -> FixPlan:
    """Add the findings' own fixes, in several passes because they may overlap or reveal others."""
    failed: dict[tuple[str, str], str] = {}  # why, by path and rule

    def offered() -> Iterator[tuple[EditGroup, str | None]]:
        """Yield each fix that was asked for, with the reason if it is withheld."""
        for finding in plan.findings:
            path, fix = finding.span.path, finding.fix or _MISSING_FIXES.get(finding.rule)
            if (
                fix
                and is_under(path, scopes)
                and (workflows or not _touches_workflow(finding, fix))
            ):
                change, reason = _offer(finding, fix, unsafe)
                yield change, reason or failed.get((path, finding.rule))

    for _ in range(limits.FIX_PASSES):
        changes = _non_overlapping(change for change, reason in offered() if not reason)
        if not changes:
            break
        trial = plan.then(changes)
        if failures := dict(_failures(plan, trial, changes)):
            failed |= failures
        else:
            plan = trial
    for change, reason in offered():
        plan.withheld += change.withhold(reason or f"past the limit of {limits.FIX_PASSES} passes")
    return plan


def _touches_workflow(finding: Finding, fix: Fix) -> bool:
    paths = (finding.span.path, *(edit.path for edit in fix.edits))
    return any(path.startswith(_WORKFLOWS) for path in paths)


def _non_overlapping(changes: Iterable[EditGroup]) -> list[EditGroup]:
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
    """Yield each file and rule whose fix has no effect or adds an error, with the reason."""
    old, new = (Counter((f.span.path, f.rule) for f in p.findings) for p in (before, after))
    new_errors = {
        finding.span.path: finding
        for finding in after.findings
        if finding.severity == "error"
        and new[finding.span.path, finding.rule] > old[finding.span.path, finding.rule]
    }
    for change in changes:
        key = (change.path, change.corrections[0].rule or "")
        harm = next(filter(None, (new_errors.get(edit.path) for edit in change.edits)), None)
        if harm:
            yield key, f"the result would have {harm.rule}: {harm.message}"
        elif new[key] >= old[key]:
            yield key, "the finding would remain"


def with_moved_ignores(plan: FixPlan) -> FixPlan:
    """Move inline ignores from a FROM to a newly added label, where their findings now point."""
    return plan.then(list(_moved_ignores(plan)))


def _moved_ignores(plan: FixPlan) -> Iterator[EditGroup]:
    ignoring = {path for path, source in plan.sources.items() if may_have_ignores(source)}
    if not ignoring:
        return
    findings_at = grouped(plan.findings, lambda finding: finding.span)
    was_at_from = {
        image.image.build
        for image in plan.original.fleet.images()
        if image.path in ignoring and image.span == image.image.stage.span
    }
    for image in plan.project.fleet.images():
        if image.image.build not in was_at_from:
            continue
        stage = plan.project.image_analyser.stages.shipped(image.image.build)
        if label := stage.labels.get(image.key):
            rules = {finding.rule for finding in findings_at[image.span]}
            for ignore in plan.project.images.dockerfile(image.path).ignores:
                moving = [rule for rule in ignore.rules if rule in rules]
                if moving and ignore.covers(stage.span):
                    source, line = plan.sources[image.path], label.instruction.first_line
                    yield EditGroup(
                        image.path, [], list(_ignore_edits(source, ignore, moving, line))
                    )


def _ignore_edits(source: Source, ignore: Ignore, moving: list[str], line: int) -> Iterator[Edit]:
    """Yield edits that put the `moving` rules in a comment above `line`, and leave the others."""
    comment, starts = source.line(ignore.span.line), source.line_starts

    def naming(rules: list[str]) -> str:
        before, _, rest = comment.partition("[")
        names = f"{before}[{', '.join(rules)}]{rest.partition(']')[2]}"
        return names + source.newline if rules else ""

    staying = [rule for rule in ignore.rules if rule not in moving]
    yield Edit(source.path, starts[ignore.span.line - 1], starts[ignore.span.line], naming(staying))
    yield Edit(source.path, starts[line - 1], starts[line - 1], naming(moving).lstrip(" \t"))
