"""Look-ups in the table of GPU tools."""

import re
from functools import cache, lru_cache

from labelcheck.data import load_data

CONDAS = ("conda", "mamba", "micromamba")
CONDA_ENVIRONMENT_FLAGS = ("-n", "--name", "-p", "--prefix")


@cache
def names(section: str, key: str) -> frozenset[str]:
    return frozenset(load_data("gpu_tools")[section][key].split())


@cache
def pattern(section: str, key: str) -> re.Pattern[str]:
    return re.compile(load_data("gpu_tools")[section][key])


@cache
def visible_variables() -> frozenset[str]:
    return names("variables", "visible")


def is_gpu_lock(path: str) -> bool:
    """Return whether a lock file's name says that it guards a GPU, and not a cache or download."""
    name = "/".join(path.split("/")[-2:])
    return bool(pattern("locks", "gpu").search(name)) and not is_harmless_lock(name)


@lru_cache(maxsize=1024)
def is_harmless_lock(path: str) -> bool:
    return bool(pattern("locks", "harmless").search(path.rpartition("/")[2]))


def may_allocate(program: str) -> bool:
    """Return whether an unreadable program is named like one that hands out GPUs."""
    name = program.lower()
    return "gpu" in name and bool(pattern("programs", "allocating").fullmatch(name))


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*\+?[0-9]{1,18}\s*", text) else None
