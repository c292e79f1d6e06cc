"""Decides which Python is worth following. Most scripts do not affect a job's GPUs."""

import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.python.modules import find_module, imported_names
from labelcheck.knowledge.tools import pattern
from labelcheck.source import Source


def find_helpers(
    text: str, roots: Sequence[str], read: Callable[[str], Source | None]
) -> dict[str, Source]:
    """Return the modules to follow, by path: those beside the script, and any that may get GPUs."""
    helpers: dict[str, Source] = {}
    waiting = [(text, roots[0])]
    while waiting:
        text, folder = waiting.pop()
        found = (find_module(n.strip("."), [folder, *roots], read) for n in imported_names(text))
        for path, source in filter(None, found):
            is_beside = posixpath.dirname(path) == roots[0] and not path.endswith("__init__.py")
            is_small = is_beside and len(source.text) <= limits.HELPER_CHARS
            if path not in helpers and (is_small or _may_allocate(source.text)):
                helpers[path] = source
                waiting.append((source.text, posixpath.dirname(path)))
    return helpers


@lru_cache(maxsize=1024)
def may_affect_gpus(text: str) -> bool:
    """Return whether a module may get GPUs, or start something that gets or uses them."""
    may_launch = (pattern("python", key).search(text) for key in ("starting", "launching"))
    return _may_allocate(text) or all(may_launch)


@lru_cache(maxsize=1024)
def _may_allocate(text: str) -> bool:
    has_hint = len(text) <= limits.SHORT_SCRIPT_CHARS and pattern("python", "hints").search(text)
    return bool(has_hint or pattern("python", "allocating").search(text))
