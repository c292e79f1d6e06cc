"""What `diff` reports, as short as a good review comment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from labelcheck.changes.comparison import Comparison
from labelcheck.changes.model import Change
from labelcheck.findings import Finding, Note
from labelcheck.report import documents
from labelcheck.report.formats import github, markdown, text
from labelcheck.report.result import Result
from labelcheck.report.terminal import Style, count, listed, printable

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
        """A heading and a sentence for each group of like changes, then for what is resolved."""
        groups: dict[object, list[Change]] = defaultdict(list)
        for change in self.comparison.changes:
            groups[_likeness(change)].append(change)
        for group in groups.values():
            yield group[0].kind, _sentence(group, self.has_required_checks)
        if self.comparison.resolved:
            yield "resolved", _findings(self.comparison.resolved)


def _likeness(change: Change) -> object:
    if change.kind in ("rebuild", "restart-dispatcher"):
        return change.kind
    if change.kind in ("check-added", "check-removed"):
        return change.kind, change.path
    if change.kind in ("gate-loosened", "worker-renamed"):
        return change
    is_job = change.path.startswith(".github/workflows/")
    return change.kind, change.before, change.after, change.path * is_job


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED + 1:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED:,} more"]
    return listed(distinct)


def _findings(findings: Sequence[Finding]) -> str:
    paths: dict[str, dict[str, None]] = defaultdict(dict)
    for each in findings:
        paths[each.rule][each.span.path] = None
    return "; ".join(
        f"{rule} in {_some(own) if len(own) <= _MOST_PATHS else count(len(own), 'file')}"
        for rule, own in paths.items()
    )


def _sentence(group: Sequence[Change], has_required_checks: bool) -> str:
    first, names = group[0], _some(change.subject for change in group)
    before, after, s = first.before, first.after, "s" * (len(group) == 1)
    workflow = first.path.rpartition("/")[2]
    match first.kind:
        case "gate-loosened":
            hides = f", which hides {_findings(first.hidden)}" if first.hidden else ""
            return f"in {first.path}, {first.subject}{hides}"
        case "queue-changed":
            return f"{names} move{s} from the {before} queue to the {after} queue"
        case "verdict-changed":
            lost = ", so a wrong route would now go unnoticed" * (after == "unknown")
            return f"the evidence for {names} goes from {before} to {after}{lost}"
        case "restart-dispatcher":
            return (
                f"the dispatcher must restart after the rebuild, or {names} keep{s} the old queue"
            )
        case "rebuild":
            causes = {change.after for change in group}
            is_shared = len(causes) == 1 and after != first.path
            return f"{names} must be rebuilt" + f", since {after} has changed" * is_shared
        case "worker-added":
            return f"{names}, on the {after} queue"
        case "worker-removed":
            return f"{names}, from the {before} queue"
        case "worker-renamed":
            return f"{before} is now {after}"
        case "check-added" | "check-removed":
            verb = "now reports" if after else "no longer reports"
            advice = "; any rule that requires one of these must change"
            quoted = _some(f'"{change.subject}"' for change in group)
            return f"{workflow} {verb} {quoted}" + advice * (not after and not has_required_checks)
        case "allocation-changed":
            was, now = (_ALLOCATIONS.get(each or "", each) for each in (before, after))
            return f"in {workflow}, {names} get{s} GPUs by {now}, and no longer by {was}"
        case "runner-changed":
            where = f"on {after}" + f", and no longer on {before}" * bool(before)
            return f"in {workflow}, {names} " + (
                f"run{s} {where}" if after else f"leave{s} {before}"
            )
        case "resources-changed":
            return f"{names} ask{s} for {after or 'nothing'}, in place of {before or 'nothing'}"


def as_text(review: Review, style: Style) -> str:
    lines = [f"{style(f'{kind}:', 'bold')} {printable(said)}\n" for kind, said in review.remarks()]
    parts = ["".join(lines), *text.blocks(review.result, style), review.sentence() + "\n"]
    return "\n".join(filter(None, parts))


def as_markdown(review: Review) -> str:
    items = [f"- **{kind}**: {markdown.escape(said)}" for kind, said in review.remarks()]
    heading = ["### labelcheck", "", markdown.escape(review.sentence()), ""]
    lines = [*heading, *items, *[""] * bool(items), *markdown.details(review.result)]
    return "\n".join(lines).rstrip() + "\n\n"


def as_github(review: Review) -> str:
    findings = (_on_changed_line(each, review.comparison) for each in review.result.errors_first)
    lines = [github.annotation(each, review.result) for each in findings]
    lines += (f"{kind}: {printable(said)}" for kind, said in review.remarks())
    return "\n".join([*lines, review.sentence()]) + "\n"


def _on_changed_line(finding: Finding, comparison: Comparison) -> Finding:
    """A reviewer sees an annotation only beside a line that the pull request changed."""
    if (sides := comparison.sides) is None:
        return finding
    former = {new: old for old, new in sides.renames.items()}
    for place in finding.places:
        if place.line in sides.files.changed_lines(former.get(place.path, place.path), place.path):
            own = (Note(finding.span, "it shows here"),) * (place != finding.span)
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
    return {
        **change._asdict(),
        "hidden": hidden,
        "message": _sentence([change], has_required_checks),
    }
