"""Finds, from text alone, the functions of a program that may lead to relevant code."""

import ast
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache

from labelcheck import limits
from labelcheck.source import Source

# These begin with a line end, for which the search is much quicker than for `^`.
_DEFINITION = re.compile(r"\n([ \t]*+)(?:async def|def|class) (\w++)")
_CONSTANT = re.compile(r"\n(\w++)(?::[^=\n]*+)? ?=(.*+(?>\n[ \t)\]}].*+)*+)")
_IMPORT = re.compile(r"\n([ \t]*+(?:from [\w.]++ )?import (?:\([^)]*+\)|.*+))")
_NAME = re.compile(r"[A-Za-z_]\w*+")


class Outline:
    """The relevant names of a program. Matching by name alone errs towards following.

    A name is relevant if a text that defines it is evidence, or uses a relevant name. Only the
    definitions that a question leads to are searched.
    """

    def __init__(self, texts: Sequence[str], is_evidence: Callable[[str], bool]) -> None:
        self._texts = texts
        self._is_evidence = is_evidence
        self._relevant: set[str] = set()
        self._users: dict[str, list[str]] = defaultdict(list)  # in the definitions searched so far
        self._uses: dict[str, set[str]] = {}  # by the name whose definitions have been searched
        self._irrelevant: set[str] = set()
        self._verdicts: dict[ast.AST, bool] = {}

    def can_skip(self, function: ast.AST, source: Source) -> bool:
        """Return whether a function is irrelevant. A short one is always followed."""
        if function not in self._verdicts:
            first, last = getattr(function, "lineno", 0), getattr(function, "end_lineno", 0)
            is_long = last - first >= limits.SHORT_FUNCTION_LINES
            body = "\n".join(map(source.line, range(first, last + 1))) if is_long else ""
            self._verdicts[function] = is_long and not (
                self._is_evidence(body) or self._has_relevant(self._names_in([body]))
            )
        return self._verdicts[function]

    @cached_property
    def _bodies(self) -> dict[str, list[str]]:
        bodies = defaultdict(list)
        for text in self._texts:
            for name, body in _definitions(text):
                bodies[name].append(body)
        return bodies

    def _names_in(self, texts: Iterable[str]) -> set[str]:
        """Return the names in some texts that the program defines."""
        return self._bodies.keys() & set(_NAME.findall("\n".join(texts)))

    def _has_relevant(self, names: set[str]) -> bool:
        """Search outward from some names, until one of them turns out to be relevant."""
        seen = names - self._irrelevant
        waiting = deque(seen)
        while waiting and self._relevant.isdisjoint(names):
            name = waiting.popleft()
            if name not in self._uses:
                self._search(name)
            new = self._uses[name] - seen - self._irrelevant
            seen |= new
            waiting += new
        if self._relevant.isdisjoint(names):
            self._irrelevant |= seen
            return False
        return True

    def _search(self, name: str) -> None:
        """Read a name's definitions. If it is relevant, so are the names known to use it."""
        bodies = self._bodies[name]
        is_evidence = any(map(self._is_evidence, bodies))
        uses = self._uses[name] = set() if is_evidence else self._names_in(bodies)
        if is_evidence or not self._relevant.isdisjoint(uses):
            reached = [name]
            for each in reached:
                reached += self._users.pop(each, ())
            self._relevant.update(reached)
        else:
            for used in uses:
                self._users[used].append(name)


@lru_cache(maxsize=limits.SHIPPED_MODULES)
def _definitions(text: str) -> list[tuple[str, str]]:
    """Return the name and the text of each function, class, alias and constant."""
    text = f"\n{text}"
    found, unfinished = [], list[re.Match[str]]()
    for match in _DEFINITION.finditer(text):
        while unfinished and len(unfinished[-1][1]) >= len(match[1]):
            earlier = unfinished.pop()
            found.append((earlier[2], text[earlier.end() : match.start() + 1]))
        unfinished.append(match)
    found += ((each[2], text[each.end() :]) for each in unfinished)
    for statement in _IMPORT.findall(text):
        package, _, names = statement.partition("import ")
        for *origin, name in filter(None, map(_NAME.findall, names.split(","))):
            found.append((name, f"{package.strip()}.{''.join(origin[:1]) or name}"))
    return found + _CONSTANT.findall(text)
