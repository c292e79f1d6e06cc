"""Inline ignores: `# labelcheck: ignore[rule, rule] reason`."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from labelcheck.source import Source, Span

_IGNORE = re.compile(r"#[ \t]*+labelcheck:[ \t]*+ignore\b(?:[ \t]*+\[([^\]\r\n#]*+)\])?")


class Ignore(NamedTuple):
    span: Span
    rules: tuple[str, ...]
    lines: range  # the lines that it covers; empty if nothing follows it

    def covers(self, span: Span) -> bool:
        return span.path == self.span.path and span.line in self.lines


def may_have_ignores(source: Source) -> bool:
    return "labelcheck:" in source.text


def find_ignores(
    source: Source, extents: Callable[[], Iterable[range]], not_comments: Container[int] = ()
) -> list[Ignore]:
    """Return a file's ignores. `extents` gives the lines of each instruction, step or row.

    An ignore covers the extent that begins just below it. Otherwise it covers the smallest one that
    it lies in, or else the next one.
    """
    if not may_have_ignores(source):
        return []
    lines = source.lines()
    comments = {n for n, line in enumerate(lines, 1) if line.lstrip(' \t"').startswith("#")}
    code = [n for n, line in enumerate(lines, 1) if line.strip() and n not in comments]
    ahead = deque(sorted(extents(), key=lambda extent: (extent.start, -extent.stop)))
    around: list[range] = []  # the extents that have begun, innermost last
    ignores = []
    for number in sorted(comments):
        match = _IGNORE.search(lines[number - 1])
        if not match or number in not_comments:
            continue
        while ahead and ahead[0].start < number:
            around.append(ahead.popleft())
        while around and number not in around[-1]:
            around.pop()
        covered = ahead[0] if ahead else range(0)
        at = bisect_left(code, number)
        if around and covered.start != (code[at] if at < len(code) else 0):
            covered = around[-1]
        rules = tuple(name for name in re.split(r"[\s,;]+", match[1] or "") if name)
        span = Span(source.path, number, match.start() + 1, match.end() + 1)
        ignores.append(Ignore(span, rules, covered))
    return ignores
