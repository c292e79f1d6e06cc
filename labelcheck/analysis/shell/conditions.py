"""Evaluates `test`, `[` and `[[` in three-valued logic, where None means undecided."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from labelcheck.analysis.facts import NO_TESTS, Tests, comparison, negated, presence
from labelcheck.unknowns import NOT_EMPTY, as_pattern, is_known

Exists = Callable[[str], bool | None]

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OR, _AND = ("||", "-o"), ("&&", "-a")
_JOINERS = frozenset(_OR + _AND)
_ESCAPED = str.maketrans({char: f"[{char}]" for char in "*?["})
_SIGNS = {"-lt": "<", "-le": "<", "-gt": ">", "-ge": ">", "-ne": "!="}
_COMPARISON = re.compile(r"([<>]=?|[=!]=|&&|\|\|)")
_INTEGER = re.compile(r"\s*-?[0-9]{1,18}\s*")
_PLAIN_REGEX = re.compile(r"\^?\(?[\w|. -]{0,200}\)?\$?")


def negate(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def any_of(truths: Iterable[bool | None]) -> bool | None:
    seen = set(truths)
    return True if True in seen else None if None in seen else False


@lru_cache(maxsize=4096)
def matches(text: str, pattern: str) -> bool | None:
    """Return whether `text` matches a pattern of `case` or `[[ == ]]`."""
    if pattern == "*":
        return True
    if not pattern:
        return negate(_has_text(text))
    if is_known(text + pattern):
        return fnmatchcase(text, pattern)
    if is_known(pattern) and not set(pattern) & set("*?["):
        return None if fnmatchcase(pattern, as_pattern(text.replace("[", "?"))) else False
    return None


def decide(words: Sequence[str], exists: Exists, with_patterns: bool = False) -> bool | None:
    """Return the truth of a test's words."""
    for joiners, is_or in () if _JOINERS.isdisjoint(words) else ((_OR, True), (_AND, False)):
        groups = _split(words, joiners)
        if len(groups) > 1:
            truths = [decide(group, exists, with_patterns) for group in groups]
            return any_of(truths) if is_or else negate(any_of(map(negate, truths)))
    match words:
        case []:
            return False
        case [left, "=" | "==" | "!=" as sign, right]:
            pattern = right if with_patterns else right.translate(_ESCAPED)
            return negate(matches(left, pattern)) if sign == "!=" else matches(left, pattern)
        case ["!", first, *rest]:
            return negate(decide([first, *rest], exists, with_patterns))
        case ["(", *inside, ")"]:
            return decide(inside, exists, with_patterns)
        case [text] | ["-n", text]:
            return _has_text(text)
        case ["-z", text]:
            return negate(_has_text(text))
        case ["-e" | "-f" | "-d" | "-x" | "-r" | "-s", path] if is_known(path):
            return exists(path)
        case [left, sign, right] if is_known(left + right):
            return _compare(left, sign, right)
    return None


def tests_of(words: Sequence[str], probe: Callable[[str], Tests]) -> Tests:
    """Return what an undecided condition examines. `probe` handles tests of files."""
    for joiners in () if _JOINERS.isdisjoint(words) else (_OR, _AND):
        if len(groups := _split(words, joiners)) > 1:
            return NO_TESTS.union(*(tests_of(group, probe) for group in groups))
    match words:
        case ["!", *rest]:
            return negated(tests_of(rest, probe))
        case ["(", *inside, ")"]:
            return tests_of(inside, probe)
        case [left, sign, right]:
            return comparison(left, _SIGNS.get(sign, sign), right)
        case ["-z", text]:
            return negated(presence(text))
        case ["-e" | "-f" | "-d" | "-L" | "-s", path]:
            return probe(path)
    return presence("".join(words))


def arithmetic_words(expression: str) -> list[str]:
    """Split the inside of `(( … ))` into a test's words. A bare number is compared with 0."""
    words = [word.strip() for word in _COMPARISON.split(expression)]
    return words if len(words) > 1 else [*words, "!=", "0"]


def _has_text(text: str) -> bool | None:
    if is_known(text):
        return bool(text)
    return True if NOT_EMPTY in text or as_pattern(text).strip("*") else None


def _compare(left: str, sign: str, right: str) -> bool | None:
    if sign in _NUMERIC and _INTEGER.fullmatch(left) and _INTEGER.fullmatch(right):
        return bool(_NUMERIC[sign](int(left), int(right)))
    # Only expressions without repetition are tried: others could backtrack without end.
    if sign == "=~" and _PLAIN_REGEX.fullmatch(right) and right.count("(") == right.count(")"):
        return bool(re.search(right, left))
    return None


def _split(words: Sequence[str], joiners: tuple[str, str]) -> list[list[str]]:
    """Split words at the joiners outside parentheses; return [] if neither joiner occurs."""
    if joiners[0] not in words and joiners[1] not in words:
        return []
    groups: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if word in joiners and not depth and groups[-1] and groups[-1][-1] not in ("=", "==", "!="):
            groups.append([])
        else:
            groups[-1].append(word)
    return groups
