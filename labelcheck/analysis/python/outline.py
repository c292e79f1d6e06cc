"""Finds, from text alone, the functions of a program that may lead to relevant code."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

from labelcheck import limits
from labelcheck.source import Source

_DEFINITION = re.compile(r"^([ \t]*+)(?:async def|def|class) (\w++)", re.MULTILINE)
_NAME = re.compile(r"[A-Za-z_]\w*+")
_CONSTANT = re.compile(r"^(\w++)(?::[^=\n]*+)? ?=(.*+(?>\n[ \t)\]}].*+)*+)", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*+(?:from [\w.]++ )?import (?:\([^)]*+\)|.*+)", re.MULTILINE)


class Outline:
    """The relevant names of a program. Matching by name alone errs towards following."""

    def __init__(self, texts: Sequence[str], is_evidence: Callable[[str], bool]) -> None:
        self._is_evidence = is_evidence
        users: dict[str, list[str]] = defaultdict(list)
        relevant = [name for text in texts for name in _relevant_names(text, is_evidence)]
        for name, _, uses in (each for text in texts for each in _definitions(text)):
            for used in uses:
                users[used].append(name)
        for name in relevant:
            relevant += users.pop(name, ())
        self._relevant = set(relevant)
        self._verdicts: dict[ast.AST, bool] = {}

    def can_skip(self, function: ast.AST, source: Source) -> bool:
        """Return whether a function is irrelevant. A short one is always followed."""
        if function not in self._verdicts:
            first, last = getattr(function, "lineno", 0), getattr(function, "end_lineno", 0)
            is_long = last - first >= limits.SHORT_FUNCTION_LINES
            body = "\n".join(map(source.line, range(first, last + 1))) if is_long else ""
            is_named = not self._relevant.isdisjoint(_NAME.findall(body))
            self._verdicts[function] = is_long and not (is_named or self._is_evidence(body))
        return self._verdicts[function]


@lru_cache(maxsize=limits.SHIPPED_MODULES)
def _relevant_names(text: str, is_evidence: Callable[[str], bool]) -> list[str]:
    return [name for name, body, _ in _definitions(text) if is_evidence(body)]


@lru_cache(maxsize=limits.SHIPPED_MODULES)
def _definitions(text: str) -> list[tuple[str, str, set[str]]]:
    """Return each function, class, alias and constant, with its text and the names that it uses."""
    starts = list(_DEFINITION.finditer(text))
    found = []
    for at, match in enumerate(starts):
        ends = (each.start() for each in starts[at + 1 :] if len(each[1]) <= len(match[1]))
        found.append((match[2], text[match.end() : next(ends, len(text))]))
    for statement in _IMPORT.findall(text):
        package, _, names = statement.partition("import ")
        for *origin, name in filter(None, map(_NAME.findall, names.split(","))):
            found.append((name, f"{package.strip()}.{''.join(origin[:1]) or name}"))
    found += _CONSTANT.findall(text)
    return [(name, body, set(_NAME.findall(body))) for name, body in found]
