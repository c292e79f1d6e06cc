"""Path patterns, as in the configuration."""

import re
from collections.abc import Iterable
from functools import cache

# What pathspec's regular expressions have for `/**`, and for a `*` that is not a name's last.
_ANY_FOLDERS = "(?:/.+)?"
_INNER_STAR = re.compile(r"\[\^/\]\*((?:\[\^/\]|[^/])*?)(?=\[\^/\]\*)")


def matches(path: str, pattern: str) -> bool:
    """Return whether `pattern` names the path or a folder above it.

    `**` stands for any folders, and a pattern with no `/` matches at any depth.
    """
    regex = _compiled(pattern)
    return regex is not None and regex.match(f"root/{path}/") is not None


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    return any(matches(path, pattern) for pattern in patterns)


@cache
def _compiled(pattern: str) -> re.Pattern[str] | None:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern  # slow to load

    pattern = pattern.replace("\\", "/")
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    if "/" not in pattern.rstrip("/"):
        names.insert(0, "**")
    # Inside `root/…/`, a leading `!` or `#` and a trailing space lose their special meaning.
    regex, _ = GitIgnoreBasicPattern.pattern_to_regex("/".join(["root", *names, ""]))
    try:
        return re.compile(_without_backtracking(regex)) if pattern and regex else None
    except re.error:  # a range that holds nothing, such as [z-a]
        return None


def _without_backtracking(regex: str) -> str:
    """Make each wildcard keep its first match. Otherwise `*a*a*a*a*a*a*b` can take hours."""
    head, *parts = _INNER_STAR.sub(r"(?>[^/]*?\1)", regex).removesuffix("/").split(_ANY_FOLDERS)
    return head + "".join(f"(?>(?:/[^/]*)*?{part}(?=/))" for part in parts) + "/"
