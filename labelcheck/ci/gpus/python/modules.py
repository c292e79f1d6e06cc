"""Which Python is worth following. Most scripts that a job runs have no say in its GPUs."""

import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.python.modules import find_module, imported_names
from labelcheck.analysis.python.outline import Outline
from labelcheck.knowledge.tools import pattern
from labelcheck.source import Source

Read = Callable[[str], Source | None]


def find_helpers(text: str, roots: Sequence[str], read: Read) -> dict[str, Source]:
    """The modules to follow, by path: those beside the script, and any that may get GPUs."""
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


def has_a_say(text: str) -> bool:
    """Whether a module may get GPUs, or start something that gets or uses them."""
    return _may_allocate(text) or _may_launch(text)


@lru_cache(maxsize=1024)
def _may_allocate(text: str) -> bool:
    is_short = len(text) <= limits.SHORT_SCRIPT_CHARS
    return any(pattern("python", key).search(text) for key in ("allocating", *["hints"] * is_short))


@lru_cache(maxsize=1024)
def _may_launch(text: str) -> bool:
    return all(pattern("python", key).search(text) for key in ("starting", "launching"))


@lru_cache(maxsize=64)
def outline_of(texts: tuple[str, ...]) -> Outline:
    return Outline(texts, _is_telling)


@lru_cache(maxsize=4096)
def _is_telling(text: str) -> bool:
    keys = ("starting", "telling", "hints", "allocating")
    return any(pattern("python", key).search(text) for key in keys)
