"""Looks up packages in `data/packages.toml`."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any, NamedTuple

from labelcheck.data import load_data
from labelcheck.knowledge.releases import asks_beyond


class Package(NamedTuple):
    """An entry of the table. data/packages.toml describes the fields."""

    of: str = ""
    build: str = ""
    needs: str = ""
    supplies: str = ""
    brings: str = ""
    alias: str = ""  # `as` in the table
    cpu_before: str = ""
    series: str = ""
    checked: str = ""  # a version, `releases` or `any`
    indexed: bool = False
    compiled: bool = False
    plugins: bool = False
    library: bool = False
    follows: bool = False
    extras: Mapping[str, Mapping[str, Any]] | None = None

    def covers(self, specifier: str) -> bool:
        """Return whether a specifier allows a release for which the entry itself was checked."""
        return not (self.checked[:1].isdigit() and asks_beyond(specifier, self.checked))


class _Table:
    def __init__(self, entries: Mapping[str, Mapping[str, Any]]) -> None:
        self.entries = {name: entry for names, entry in entries.items() for name in names.split()}
        self.patterns = [name for name in self.entries if "*" in name]
        self.starts = tuple(name[:-1] for name in self.patterns if name.endswith("*"))
        self.ends = tuple(name[1:] for name in self.patterns if name.startswith("*"))

    def get(self, name: str) -> Mapping[str, Any] | None:
        if name in self.entries or not (name.startswith(self.starts) or name.endswith(self.ends)):
            return self.entries.get(name)
        return next(self.entries[each] for each in self.patterns if fnmatchcase(name, each))


@cache
def _table(manager: str) -> _Table:
    return _Table(load_data("packages")[manager])


@lru_cache(maxsize=4096)
def find(manager: str, name: str) -> Package | None:
    """Return the entry for a normalised name, where `manager` is pip, conda or system."""
    entry = _table(manager).get(name)
    if entry is None and manager == "conda":
        wheel = find("pip", name)
        if wheel and (wheel.follows or (wheel.brings and not wheel.build)):
            return Package(brings=wheel.brings, build=wheel.build, follows=wheel.follows)
    if entry is None:
        return None
    return Package(**{"alias" if key == "as" else key: value for key, value in entry.items()})


def is_only_for_gpus(wheel: str) -> bool:
    package = find("pip", wheel)
    return package is not None and package.build == "gpu"


def with_extras(package: Package, extras: tuple[str, ...]) -> Iterator[tuple[str, Package]]:
    """Yield each of `extras` that the entry lists, with what that extra adds."""
    if not (extras and package.extras):
        return
    table = _Table(package.extras)
    for extra in extras:
        if entry := table.get(extra):
            yield extra, Package(**{"of": package.of, **entry})


def framework_of_index(url: str) -> str:
    words: dict[str, str] = load_data("packages")["index_words"]
    return next((name for word, name in words.items() if word in url.lower()), "PyTorch")
