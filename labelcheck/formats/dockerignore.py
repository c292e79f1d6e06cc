"""Reads `.dockerignore` and `.containerignore`."""

import posixpath
from collections.abc import Callable
from functools import cache, lru_cache

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.source import Source


@lru_cache(maxsize=64)
def read_ignore_file(source: Source) -> Callable[[str], bool]:
    """Return a test of whether a path in the context is ignored. Raises InputError."""
    from pathspec import PathSpec  # slow to import, and most contexts have no ignore file

    patterns = []
    for line, start in zip(source.lines(), source.line_starts, strict=False):
        text = line.strip()
        path = posixpath.normpath("/" + text.removeprefix("!").strip().lstrip("/"))
        if line.startswith("#") or path == "/":
            continue
        if path.replace("**", "*").count("*") > limits.IGNORE_WILDCARDS:
            cause = f"past the limit of {limits.IGNORE_WILDCARDS} wildcards in a pattern"
            raise InputError(source.span(start), cause)
        # Unlike git, Docker anchors every pattern at the context, and `a/*` matches at any depth.
        sign = "!" if text.startswith("!") else ""
        patterns += [sign + path, f"{sign}{path}/**"] if path.endswith("/*") else [sign + path]
    try:
        return cache(PathSpec.from_lines("gitignore", patterns).match_file)
    except ValueError as error:
        raise InputError(source.span(0), f"a pattern is not valid: {error}") from None
