"""Renders the result of `diff` as text, Markdown, annotations or JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from labelcheck.changes.comparison import Comparison
from labelcheck.changes.sides import Change
from labelcheck.data import load_data
from labelcheck.errors import count, listed
from labelcheck.findings import Finding, Note
from labelcheck.grouping import grouped
from labelcheck.report import documents
from labelcheck.report.formats import github, text
from labelcheck.report.result import Result
from labelcheck.report.terminal import Style, printable

_MOST_NAMED, _MOST_PATHS = 6, 3
_KINDS, _ALLOCATIONS = load_data("changes")["kinds"], load_data("changes")["allocations"]


class Review(NamedTuple):
    comparison: Comparison
    result: Result  # of the new findings alone

    @property
    def has_required_checks(self) -> bool:
        return self.result.project.config.required_checks is not None

    def sentence(self) -> str:
        comparison, result = self.comparison, self.result
        outcome = result.totals("new ")
        others = {
            "resolved": len(comparison.resolved),
            "unchanged": len(comparison.outcome.findings) - len(comparison.new),
            "in the baseline": result.accepted,
        }
        outcome += "".join(f"; {number:,} {what}" for what, number in others.items() if number)
        outcome += result.hint_clause("new hint")
        routing = "" if comparison.changes else "no change to routing, "
        if comparison.base_fault:
            routing = "the base cannot be read, so every finding is new: "
        return f"Compared {result.subjects()} with {comparison.base[:10]}: {routing}{outcome}."

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Yield a heading and a sentence for each group of changes, and for resolved findings."""
        for group in grouped(self.comparison.changes, _group_key).values():
            yield group[0].kind, _sentence(group, self.has_required_checks)
        if self.comparison.resolved:
            yield "resolved", _findings(self.comparison.resolved)


def _group_key(change: Change) -> object:
    if (fields := _KINDS[change.kind].get("group_by")) is not None:
        return change.kind, *(getattr(change, field) for field in fields)
    is_job = change.path.startswith(".github/workflows/")
    return change.kind, change.before, change.after, change.path if is_job else ""


def _shortened(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _MOST_NAMED + 1:
        distinct[_MOST_NAMED:] = [f"{len(distinct) - _MOST_NAMED:,} more"]
    return listed(distinct)


def _findings(findings: Sequence[Finding]) -> str:
    by_rule = grouped(findings, lambda finding: finding.rule)
    paths = {rule: dict.fromkeys(f.span.path for f in own) for rule, own in by_rule.items()}
    return "; ".join(
        f"{rule} in {_shortened(own) if len(own) <= _MOST_PATHS else count(len(own), 'file')}"
        for rule, own in paths.items()
    )


def _sentence(group: Sequence[Change], has_required_checks: bool) -> str:
    first, wording = group[0], _KINDS[group[0].kind]
    before, after = first.before, first.after
    conditions = {
        "if_hiding": first.hidden,
        "if_now_unknown": after == "unknown",
        "if_checks_are_declared": has_required_checks,
        "if_added": not before,
        "if_removed": not after,
        "if_cause_is_shared": after != first.path and all(each.after == after for each in group),
    }
    template: str = wording[next((key for key in wording if conditions.get(key)), "text")]
    was, now = (_ALLOCATIONS.get(each, each or "nothing") for each in (before, after))
    return template.format(
        **first._asdict() | {"hidden": _findings(first.hidden), "was": was, "now": now},
        names=_shortened(change.subject for change in group),
        quoted=_shortened(f'"{change.subject}"' for change in group),
        s="s" if len(group) == 1 else "",
        workflow=first.path.rpartition("/")[2],
    )


def as_text(review: Review, style: Style) -> str:
    lines = [
        f"{style(f'{kind}:', 'bold')} {printable(remark)}\n" for kind, remark in review.remarks()
    ]
    parts = ["".join(lines), *text.blocks(review.result, style), review.sentence() + "\n"]
    return "\n".join(filter(None, parts))


def as_markdown(review: Review) -> str:
    return github.job_summary(review.result, review.sentence(), review.remarks())


def as_github(review: Review) -> str:
    result, lines = review.result, []
    for cause in result.causes(result.errors_first):
        moved = _on_changed_line(cause.finding, review.comparison)
        lines.append(github.annotation(cause._replace(finding=moved), result))
    lines += (f"{kind}: {printable(remark)}" for kind, remark in review.remarks())
    return "\n".join([*lines, review.sentence()]) + "\n"


def _on_changed_line(finding: Finding, comparison: Comparison) -> Finding:
    """Move a finding to one of its changed lines, since reviewers see annotations only there."""
    if (sides := comparison.sides) is None:
        return finding
    former = {new: old for old, new in sides.renames.items()}
    for place in finding.places:
        if place.line in sides.files.changed_lines(former.get(place.path, place.path), place.path):
            if place == finding.span:
                return finding
            own = Note(finding.span, "the finding is reported here")
            return finding._replace(span=place, related=(own, *finding.related))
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
