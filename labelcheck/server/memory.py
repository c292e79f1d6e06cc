"""Keeps the memory of a long session level.

The rest of labelcheck is tuned for one short run: it seldom looks for garbage, and its functions
remember thousands of texts, each version of a file that is being typed among them.
"""

import gc
import sys
from collections.abc import Iterator
from typing import Any

_CHECKS_PER_COLLECTION = 5
_CHECKS_PER_SWEEP = 50
_STEADY_GROWTH = 16  # of a cache between two sweeps; one that holds tables grows less


class Housekeeper:
    def __init__(self) -> None:
        self._checks = 0
        self._misses: dict[Any, int] = {}  # of each function's cache, when it was last steady

    def tidy(self) -> None:
        """Free what earlier checks have left. Call it after each check has been published."""
        if self._checks % _CHECKS_PER_SWEEP == 0:
            self._clear_growing_caches()
            gc.unfreeze()
            gc.collect()
            gc.freeze()  # Until the next sweep, a collection skips what has lived this long.
        elif self._checks % _CHECKS_PER_COLLECTION == 0:
            gc.collect()
        self._checks += 1

    def _clear_growing_caches(self) -> None:
        for function in set(_cached_functions()):
            # Its size would not show that a full cache goes on taking in new texts.
            misses = function.cache_info().misses
            if misses > self._misses.setdefault(function, misses) + _STEADY_GROWTH:
                function.cache_clear()
                self._misses[function] = 0


def _cached_functions() -> Iterator[Any]:
    for name, module in list(sys.modules.items()):
        if name.startswith("labelcheck."):
            members = (each for each in vars(module).values() if not isinstance(each, type))
            yield from (each for each in members if hasattr(each, "cache_info"))
