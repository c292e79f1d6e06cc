"""Renders what `diff` found, as briefly as a good review comment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from labelcheck.changes.comparison import Comparison
from labelcheck.changes.model import Change
from labelcheck.errors import count
from labelcheck.findings import Finding, Note
from labelcheck.grouping import grouped
from labelcheck.report import documents
from labelcheck.report.formats import github, markdown, text
from labelcheck.report.result import Result
from labelcheck.report.terminal import Style, listed, printable

_MOST_NAMED, _MOST_PATHS = 6, 3
_ALLOCATIONS = {"adhoc": "its own means", "queue": "the queue", "none": "nothing"}


class Review(NamedTuple):
    comparison: Comparison
    result: Result  # of the new findings alone

    @property
    def has_required_checks(self) -> bool:
        return self.result.project.config.required_checks is not None

    def sentence(self) -> str:
        comparison, result = self.comparison, self.result
        totals = [(result.errors, "new error"), (result.warnings, "new warning")]
        outcome = ", ".join(count(*total) for total in totals if total[0]) or "no new findings"
        others = {
            "resolved": len(comparison.resolved),
            "as before": len(comparison.outcome.findings) - len(comparison.new),
            "in the baseline": result.accepted,
        }
        outcome += "".join(f"; {number:,} {what}" for what, number in others.items() if number)
        routing = "" if comparison.changes else "no change to routing, "
        if comparison.base_fault:
            routing = "it cannot be read, so every finding counts: "
        return f"Compared {result.subjects()} with {comparison.base[:10]}: {routing}{outcome}."

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Yield a heading and a sentence for each group of changes, and for resolved findings."""
        for group in grouped(self.comparison.changes, _group_key).values():
            yield group[0].kind, _sentence(group, self.has_required_checks)
        if self.comparison.resolved:
            yield "resolved", _findings(self.comparison.resolved)


def _group_key(change: Change) -> object:
    if change.kind in ("rebuild", "restart-dispatcher"):
        return change.kind
    if change.kind in ("check-added", "check-removed"):
        return change.kind, change.path
    if change.kind in ("gate-loosened", "worker-renamed"):
        return change.kind, change.path, change.subject
    is_job = change.path.startswith(".github/workflows/")
    return change.kind, change.before, change.after, change.path if is_job else ""


def _shortened(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED + 1:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED:,} more"]
    return listed(distinct)


def _findings(findings: Sequence[Finding]) -> str:
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    for each in findings:
        paths[each.rule][each.span.path] = None
    return "; ".join(
        f"{rule} in {_shortened(own) if len(own) <= _MOST_PATHS else count(len(own), 'file')}"
        for rule, own in paths.items()
    )


def _sentence(group: Sequence[Change], has_required_checks: bool) -> str:
    first, names = group[0], _shortened(change.subject for change in group)
    before, after, s = first.before, first.after, "s" if len(group) == 1 else ""
    workflow = first.path.rpartition("/")[2]
    match first.kind:
        case "gate-loosened":
            hides = f", which hides {_findings(first.hidden)}" if first.hidden else ""
            return f"in {first.path}, {first.subject}{hides}"
        case "queue-changed":
            return f"{names} move{s} from the {before} queue to the {after} queue"
        case "verdict-changed":
            lost = ", so a wrong route would now go unnoticed" if after == "unknown" else ""
            return f"the evidence for {names} goes from {before} to {after}{lost}"
        case "restart-dispatcher":
            otherwise = f"{names} keep{s} the old queue"
            return f"the dispatcher must restart after the rebuild, or {otherwise}"
        case "rebuild":
            is_shared = after != first.path and all(change.after == after for change in group)
            return f"{names} must be rebuilt" + (
                f", since {after} has changed" if is_shared else ""
            )
        case "worker-added":
            return f"{names}, on the {after} queue"
        case "worker-removed":
            return f"{names}, from the {before} queue"
        case "worker-renamed":
            return f"{before} is now {after}"
        case "check-added" | "check-removed":
            verb = "now reports" if after else "no longer reports"
            advice = "; any rule that requires one of these must change"
            quoted = _shortened(f'"{change.subject}"' for change in group)
            return f"{workflow} {verb} {quoted}" + ("" if after or has_required_checks else advice)
        case "allocation-changed":
            was, now = (_ALLOCATIONS.get(each or "", each) for each in (before, after))
            return f"in {workflow}, {names} get{s} GPUs by {now}, and no longer by {was}"
        case "runner-changed":
            formerly = f", and no longer on {before}" if before else ""
            what = f"run{s} on {after}{formerly}" if after else f"leave{s} {before}"
            return f"in {workflow}, {names} {what}"
        case "resources-changed":
            return f"{names} ask{s} for {after or 'nothing'}, in place of {before or 'nothing'}"


def as_text(review: Review, style: Style) -> str:
    lines = [f"{style(f'{kind}:', 'bold')} {printable(said)}\n" for kind, said in review.remarks()]
    parts = ["".join(lines), *text.blocks(review.result, style), review.sentence() + "\n"]
    return "\n".join(filter(None, parts))


def as_markdown(review: Review) -> str:
    items = [f"- **{kind}**: {markdown.escape(said)}" for kind, said in review.remarks()]
    details = "\n".join(markdown.details(review.result))
    parts = ["### labelcheck", markdown.escape(review.sentence()), "\n".join(items), details]
    return "\n\n".join(filter(None, parts)).rstrip() + "\n\n"


def as_github(review: Review) -> str:
    findings = (_on_changed_line(each, review.comparison) for each in review.result.errors_first)
    lines = [github.annotation(each, review.result) for each in findings]
    lines += (f"{kind}: {printable(said)}" for kind, said in review.remarks())
    return "\n".join([*lines, review.sentence()]) + "\n"


def _on_changed_line(finding: Finding, comparison: Comparison) -> Finding:
    """Move a finding to one of its changed lines, since reviewers see annotations only there."""
    if (sides := comparison.sides) is None:
        return finding
    former = {new: old for old, new in sides.renames.items()}
    for place in finding.places:
        if place.line in sides.files.changed_lines(former.get(place.path, place.path), place.path):
            own = (Note(finding.span, "it shows here"),) if place != finding.span else ()
            return finding._replace(span=place, related=(*own, *finding.related))
    return finding


def as_json(review: Review) -> str:
    comparison = review.comparison
    fields = documents.result_fields(review.result)
    fields["summary"] |= {"changes": len(comparison.changes), "resolved": len(comparison.resolved)}
    return documents.dump(
        base=comparison.base,
        base_fault=comparison.base_fault or None,
        changes=[_change_fields(each, review.has_required_checks) for each in comparison.changes],
        resolved=list(map(documents.finding, comparison.resolved)),
        **fields,
    )


def _change_fields(change: Change, has_required_checks: bool) -> dict[str, Any]:
    hidden = list(map(documents.finding, change.hidden))
    message = _sentence([change], has_required_checks)
    return change._asdict() | {"hidden": hidden, "message": message}
