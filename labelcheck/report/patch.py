"""Renders a file's change as a unified diff."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from labelcheck.grouping import grouped
from labelcheck.report.terminal import harmless
from labelcheck.source import Source

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def patch(old: Source | None, new: Source) -> bytes:
    """Return the diff in the file's own encoding, for `git apply`. UTF-16 is shown as UTF-8."""
    is_wide = new.encoding.startswith(("utf-16", "utf-32"))
    mark = "\ufeff" if new.bom and new.encoding == "utf-8" else ""
    before, after = (_LINE.findall(mark + each.text) if each else [] for each in (old, new))
    name = harmless(new.path)
    tab = "\t" if " " in name else ""  # tells patch where a name with spaces ends
    heading = f"--- {f'a/{name}{tab}' if old else '/dev/null'}\n+++ b/{name}{tab}\n"
    hunks = "".join(map(_shown, _hunks(before, after)))
    return heading.encode() + hunks.encode("utf-8" if is_wide else new.encoding, "replace")


class _InOrderMatcher(SequenceMatcher[str]):
    """A matcher for edits that never reorder lines. It takes one pass; difflib's is quadratic."""

    a: Sequence[str]
    b: Sequence[str]

    def get_matching_blocks(self) -> list[Match]:
        before, after, blocks = self.a, self.b, []
        in_before = grouped(range(len(before)), lambda at: before[at])
        in_after = grouped(range(len(after)), lambda at: after[at])
        old = new = 0
        while old < len(before) and new < len(after):
            size, most = 0, min(len(before) - old, len(after) - new)
            while size < most and before[old + size] == after[new + size]:
                size += 1
            if size:
                blocks.append(Match(old, new, size))
                old, new = old + size, new + size
            elif _distance(in_after[before[old]], new) < _distance(in_before[after[new]], old):
                new += 1
            else:
                old += 1
        return [*blocks, Match(len(before), len(after), 0)]


def _distance(positions: list[int], start: int) -> float:
    at = bisect_left(positions, start)
    return positions[at] - start if at < len(positions) else math.inf


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    for group in _InOrderMatcher(None, before, after).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@\n"
        for tag, old_start, old_end, new_start, new_end in group:
            sign = " " if tag == "equal" else "-"
            yield from (sign + line for line in before[old_start:old_end])
            if tag != "equal":
                yield from (f"+{line}" for line in after[new_start:new_end])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _shown(line: str) -> str:
    text = line.rstrip("\r\n")
    ending = "" if line.endswith("\n") else "\n\\ No newline at end of file\n"
    return harmless(text) + line[len(text) :] + ending
