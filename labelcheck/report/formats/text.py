"""Findings as a compiler would print them."""

from itertools import groupby

from labelcheck.knowledge.reasons import what_is_assumed
from labelcheck.masking import mask_excerpt
from labelcheck.report.causes import Cause
from labelcheck.report.report import Report
from labelcheck.report.terminal import Style, harmless, printable, width
from labelcheck.source import Span

_LONGEST_LINE = 140


def render(result: Report, style: Style) -> str:
    return "\n".join([*blocks(result, style), result.sentence() + "\n"])


def blocks(result: Report, style: Style) -> list[str]:
    """Return a block of text for each cause."""
    return [_block(cause, result, style) for cause in result.causes(result.shown)]


def _block(cause: Cause, result: Report, style: Style) -> str:
    finding, span = cause.finding, cause.finding.span
    margin = len(str(max(place.line for place in finding.places)))
    indent = " " * margin

    def excerpt(place: Span, mark: str, look: str, *messages: str) -> list[str]:
        source = result.source(place.path)
        text, start, length = _window(mask_excerpt(source, place.line) if source else "", place)
        if (place.is_whole_file and messages) or not text.strip():
            return [f"{indent} {style('|', 'note')} {printable(each)}" for each in messages if each]
        marks = style(f"{mark * length} {printable('; '.join(messages))}".rstrip(), look)
        return [
            f"{style(f'{place.line:>{margin}} |', 'note')} {text}",
            f"{indent} {style('|', 'note')} {' ' * start}{marks}",
        ]

    heading = style(f"{finding.level}[{finding.rule}]", finding.level)
    lines = [
        f"{heading}: {style(printable(finding.message), 'bold')}",
        f"{indent}{style('-->', 'note')} {printable(span.path)}:{span.line}:{span.column}",
        *excerpt(span, "^", finding.level),
    ]
    for place, group in groupby(finding.related, key=lambda note: note.span):
        lines.append(f"{indent}{style('...', 'note')} {printable(place.as_related())}")
        lines += excerpt(place, "-", "note", *(note.message for note in group))
    notes = {
        "reach": "\n".join(cause.reach),
        "assumes": what_is_assumed(finding.assumption) if finding.assumption else "",
        "effect": finding.consequence,
        "help": finding.cure,
    }
    for title, advice in notes.items():
        if advice:
            first, *rest = map(printable, advice.split("\n"))
            lines.append(f"{indent} {style('=', 'note')} {style(title, 'bold')}: {first}")
            lines += [f"{indent} {style('|', 'note')}   {line}" for line in rest]
    return "\n".join(lines) + "\n"


def _window(line: str, span: Span) -> tuple[str, int, int]:
    """Return the part of a line that is shown, and the span's offset and width within it."""
    start = span.column - 1
    end = len(line.rstrip(" \t\\")) if span.end_column is None else span.end_column - 1
    left = max(0, start - 40) if len(line) > _LONGEST_LINE else 0
    right = left + _LONGEST_LINE
    end = max(start, min(end, right))
    before, inside, after = (
        harmless(part).replace("\t", "    ")
        for part in (line[left:start], line[start:end], line[end:right])
    )
    if left > 0:
        before = "..." + before
    if len(line) > right:
        after += "..."
    return (before + inside + after).rstrip(), width(before), max(1, width(inside))
