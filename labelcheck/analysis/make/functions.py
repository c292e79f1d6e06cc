"""Make's text functions and `%` patterns."""

import posixpath
from collections.abc import Callable

from labelcheck import limits
from labelcheck.unknowns import derived


def stem_of(pattern: str, word: str) -> str | None:
    """Return the part of `word` that `%` matches; None if the word does not match."""
    prefix, percent, suffix = pattern.partition("%")
    if not percent:
        return "" if word == pattern else None
    rest = word.removeprefix(prefix)
    return rest.removesuffix(suffix) if word.startswith(prefix) and rest.endswith(suffix) else None


def _subst(old: str, new: str, text: str) -> str:
    if len(new) * text.count(old) > limits.VALUE_CHARS:
        return derived("subst", text)
    return text.replace(old, new) if old else text + new


def _patsubst(pattern: str, replacement: str, text: str) -> str:
    stems = ((word, stem_of(pattern.strip(), word)) for word in text.split())
    return " ".join(
        word if stem is None else replacement.strip().replace("%", stem, 1) for word, stem in stems
    )


def _filter(patterns: str, text: str, keep: bool = True) -> str:
    def fits(word: str) -> bool:
        return any(stem_of(pattern, word) is not None for pattern in patterns.split())

    return " ".join(word for word in text.split() if fits(word) is keep)


def _wordlist(first: str, last: str, text: str) -> str:
    return " ".join(text.split()[max(int(first), 1) - 1 : int(last)])


def _each(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(filter(None, map(change, text.split())))


# By name: the number of arguments, and the function.
FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "subst": (3, _subst),
    "patsubst": (3, _patsubst),
    "strip": (1, _each(str)),
    "findstring": (2, lambda wanted, text: wanted if wanted in text else ""),
    "filter": (2, _filter),
    "filter-out": (2, lambda patterns, text: _filter(patterns, text, keep=False)),
    "sort": (1, lambda text: " ".join(sorted(set(text.split())))),
    "word": (2, lambda number, text: _wordlist(number, number, text)),
    "wordlist": (3, _wordlist),
    "words": (1, lambda text: str(len(text.split()))),
    "firstword": (1, lambda text: "".join(text.split()[:1])),
    "lastword": (1, lambda text: "".join(text.split()[-1:])),
    "dir": (1, _each(lambda word: word[: word.rfind("/") + 1] or "./")),
    "notdir": (1, _each(posixpath.basename)),
    "suffix": (1, _each(lambda word: posixpath.splitext(word)[1])),
    "basename": (1, _each(lambda word: posixpath.splitext(word)[0])),
    "addprefix": (2, lambda prefix, text: _patsubst("%", f"{prefix}%", text)),
    "addsuffix": (2, lambda suffix, text: _patsubst("%", f"%{suffix}", text)),
    **dict.fromkeys(("info", "warning", "error"), (1, lambda text: "")),
}
# These still give the right words where an argument has a hole in it.
KEEP_HOLES = frozenset({"strip", "addprefix", "addsuffix", "info", "warning", "error"})
