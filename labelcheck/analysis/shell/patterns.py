"""`*` and `?` patterns, for `${V%…}`, `${V#…}` and `${V/…/…}` in shell and in Dockerfiles.

The literal runs between stars are sought one after another, so nothing backtracks.
"""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"\\.|.", re.DOTALL)


def trim(value: str, pattern: str, *, suffix: bool, longest: bool) -> str:
    """Remove the shortest or the longest prefix or suffix that matches `pattern`."""
    step = -1 if suffix else 1
    text = value[::step]
    end = _match_end(text, 0, _runs(pattern, step), longest)
    return value if end is None else text[end:][::step]


def replace(value: str, pattern: str, replacement: str, *, every: bool, limit: int) -> str:
    """Replace one match or every match, stopping early once the result is longer than `limit`."""
    pieces: list[str] = []
    done = size = 0
    for start, end in _occurrences(value, _runs(pattern, 1)):
        pieces += [value[done:start], replacement]
        size += start - done + len(replacement)
        done = end
        if not every or size > limit:
            break
    return "".join(pieces) + value[done:]


def _runs(pattern: str, step: int) -> list[str]:
    """Return a regular expression for each run of characters between stars."""
    runs: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern)[::step]:
        if token == "*":
            runs.append([])
        else:
            runs[-1].append("." if token == "?" else re.escape(token[-1]))
    return ["(?s:" + "".join(run) + ")" for run in runs]


def _match_end(text: str, start: int, runs: list[str], longest: bool) -> int | None:
    match = re.compile(runs[0]).match(text, start)
    for index, run in enumerate(runs[1:], 2):
        if match is None:
            return None
        if longest and index == len(runs):
            match = re.compile(f"(?s:.*){run}").match(text, match.end())
        else:
            match = re.compile(run).search(text, match.end())
    return match.end() if match else None


def _occurrences(text: str, runs: list[str]) -> Iterator[tuple[int, int]]:
    if len(runs) == 1:
        yield from (match.span() for match in re.finditer(runs[0], text))
    elif first := re.search(runs[0], text):
        # A star takes all that it can, which leaves no room for a second occurrence.
        end = _match_end(text, first.start(), runs, longest=True)
        if end is not None:
            yield first.start(), end
