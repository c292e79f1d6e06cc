"""Looks up which release of a package an installer picks, and what that release needs."""

from collections.abc import Iterable, Mapping
from copy import copy
from datetime import date
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import CudaNeed, cuda_or_major_in, cudnn_in, dotted, parse_cuda
from labelcheck.knowledge.pypi import normalise, requirement, specifiers

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_Range = Mapping[str, Any]
_version = cache(Version)
_FLOORS = ("==", ">=", "~=")  # the operators that allow the version which they state
_CAPS = ("==", "<=", "<")


class Release(NamedTuple):
    """One build of one release. `data/releases/index.toml` explains most fields."""

    name: str
    number: str  # the version, as text
    source: str
    is_pinned: bool
    checked: str  # the package's last release that the table covers
    is_assumed: bool  # the table does not cover it, so it is taken to be like the one before
    is_newest: bool  # the request would take a later release, if one has come out since
    cuda: CudaNeed | None  # None if this build has no CUDA code, or its CUDA is not known
    cudnn: int | None
    libraries: frozenset[str]
    on_demand: frozenset[str]
    cudnn_for: frozenset[str]
    ships: Literal["", "bundled", "wheels"]
    index_bundles: bool
    also_imports: str
    finds_wheels: bool
    preload: str
    find_links: str
    compiles: bool
    ignored_flags: tuple[str, ...]
    refused_flags: tuple[str, ...]
    requirements: tuple[str, ...]
    extra_requirements: tuple[tuple[str, tuple[str, ...]], ...]

    @property
    def version(self) -> Version:
        return _version(self.number)

    @property
    def extras(self) -> Mapping[str, tuple[str, ...]]:
        return dict(self.extra_requirements)

    def dependencies(self, extras: Iterable[str] = ()) -> list["Requirement"]:
        """Return the requirements, with those of each of `extras` that the release has.

        A release that the table does not cover inherits no upper bound from an earlier one.
        """
        added = (self.extras.get(normalise(extra), ()) for extra in extras)
        texts = chain(self.requirements, *added)
        if self.is_assumed:
            texts = chain(text if "{" in text else _uncapped(text) for text in texts)
        own = {"version": self.version.public, "series": _series(self.version)}
        return [requirement(text.format_map(own)) for text in texts]


def _series(version: Version) -> str:
    return f"{version.major}.{version.minor}"


def lower_bounds(specifier: str) -> str:
    """Return a specifier without its upper bounds. A pin becomes a lower bound."""
    clauses = sorted(specifiers(specifier), key=str)
    floors = (each for each in clauses if each.operator in (*_FLOORS, ">"))
    return ",".join(
        (">" if each.operator == ">" else ">=") + each.version.removesuffix(".*").partition("+")[0]
        for each in floors
    )


def _uncapped(text: str) -> str:
    changed = copy(requirement(text))
    changed.specifier = specifiers(lower_bounds(str(changed.specifier)))
    return str(changed)


def is_later(version: str, checked: str) -> bool:
    """Return whether a version comes after `checked`, which covers all that begin with it."""
    last = _version(checked).release
    return _version(version).release[: len(last)] > last


def asks_beyond(specifier: str, checked: str) -> bool:
    """Return whether a specifier allows only versions after `checked`. An invalid one does not."""
    try:
        floors = specifiers(lower_bounds(specifier))
        return any(is_later(each.version, checked) for each in floors)
    except ValueError:
        return False


def as_of() -> date:
    """Return the day on which the tables were last checked."""
    day: date = load_data("releases/index")["as_of"]
    return day


def is_listed(name: str) -> bool:
    return normalise(name) in _topics()


def versions(name: str) -> list[Version]:
    """Return the versions of a package that the tables list, oldest first."""
    return [each for known, _ in _ranges(name) for each in known]


def indexes(name: str) -> list[str]:
    """Return the PyTorch indexes that hold any release of a package, such as `cu124`."""
    listed = (entry.get("indexes", "").split() for _, entry in _ranges(name))
    return list(dict.fromkeys(chain(*listed)))


@cache
def listed_name(repository: str) -> str | None:
    """Return the listed package that a repository name stands for, such as `sam-2` for `sam2`."""
    wanted = normalise(repository).replace("-", "")
    return next((name for name in _topics() if name.replace("-", "") == wanted), None)


def is_companion(name: str) -> bool:
    """Return whether a package is built for one release of another, as torchvision is for torch."""
    return "follows" in _entry(normalise(name))


def import_names(name: str) -> tuple[str, ...]:
    """Return the top-level modules that a package installs. The default is its own name."""
    name = normalise(name)
    return tuple(_entry(name).get("imports", name.replace("-", "_")).split())


@cache
def resolve(name: str, specifier: str = "", python: str = "", index: str = "") -> Release | None:
    """Return the newest release that the specifier, the Python (`3.10`) and the index allow.

    `index` is the last part of an index's URL, such as `cu124`, `cpu` or `rocm6.4`. It picks the
    build, as a suffix such as `+cu124` does. An exact pin is trusted whatever the Python. The
    result is None if the package is not listed, or if nothing fits.
    """
    name = normalise(name)
    if name not in _topics():
        return None
    try:
        wanted = specifiers(specifier)
        stated = [Version(s.version.removesuffix(".*")) for s in wanted if s.operator in _FLOORS]
        if python:
            Version(python)
    except ValueError:
        return None
    is_pinned = any(each.operator == "==" and "*" not in each.version for each in wanted)
    suffix = next((version.local for version in stated if version.local), "")
    checked, newest = _entry(name)["checked"], _ranges(name)[-1][1]
    later = _version(f"{_version(checked).base_version}.1")
    takes_later = wanted.contains(later) and _is_offered(newest, "", index)
    caps = (each.version for each in wanted if each.operator in _CAPS and "*" not in each.version)
    cap, end = min(map(_version, caps), default=None), None
    for versions, entry in reversed(_ranges(name)):
        if cap and versions[0] > cap:
            end = versions[0]
            continue
        # A version that the specifier states is taken to exist, though the table may not list it.
        unlisted = [v for v in stated if versions[0] <= v and (end is None or v < end)]
        fitting = [*wanted.filter(versions)] or [*wanted.filter(unlisted, prereleases=True)]
        if fitting and _is_offered(entry, "" if is_pinned else python, index):
            fields = entry | _build(entry, suffix or index)
            version = max(fitting)
            # Between two ranges, only a patch of the earlier one is covered.
            last = checked if end is None else _series(versions[-1])
            is_newest = takes_later and (end is None or _is_past(python, newest))
            return _release(
                name, version, fields, is_pinned, is_later(version.public, last), is_newest
            )
        end = versions[0]
    return None


@cache
def _topics() -> dict[str, str]:
    topics = load_data("releases/index")["topics"]
    return {name: topic for topic, names in topics.items() for name in names.split()}


def _entry(name: str) -> dict[str, Any]:
    """Return a package's table, which is empty if the package is not listed."""
    return load_data(f"releases/{_topics()[name]}")[name] if name in _topics() else {}


@cache
def _ranges(name: str) -> list[tuple[list[Version], dict[str, Any]]]:
    entry = _entry(name)
    ranges = [
        ([Version(version) for version in each["versions"].split()], entry | each)
        for each in entry.get("releases", ())
    ]
    if ranges and Version(entry["checked"]) > ranges[-1][0][-1]:
        ranges[-1][0].append(Version(entry["checked"]))
    return ranges


def _is_past(python: str, entry: _Range) -> bool:
    """Return whether a Python is too new for a range, so that a later release may support it."""
    floor = specifiers(lower_bounds(entry.get("python", "")))
    return bool(python) and python in floor and python not in specifiers(entry.get("python", ""))


def _is_offered(entry: _Range, python: str, index: str) -> bool:
    # An image's Python is a late patch release, which `>=3.9.2` allows.
    patched = f"{python}.99" if python.count(".") == 1 else python
    if python and _version(patched) not in specifiers(entry.get("python", "")):
        return False
    if leader := entry.get("follows"):
        needed = map(requirement, entry["requires"])
        specifier = next((str(each.specifier) for each in needed if each.name == leader), "")
        release = resolve(leader, specifier, python, index)
        if release is None:
            return False
        begun = [each for known, each in _ranges(leader) if known[0] <= release.version]
        return _is_offered(begun[-1], python, index)
    return not index or "indexes" not in entry or index in entry["indexes"].split()


def _build(entry: _Range, flavour: str) -> dict[str, Any]:
    """Return the fields in which a build such as `cu124` or `cpu` differs from PyPI's."""
    if not flavour or not ("libraries" in entry or "cuda" in entry):
        return {}
    cuda = cuda_or_major_in(flavour)
    if cuda is None:
        return {"cuda": None, "cudnn": None, "ships": ""}
    cudnn = cudnn_in(flavour) or entry.get("cudnn")
    if cuda[0] >= 11 and "cudnn" in entry.get("libraries", ""):
        cudnn = max(cudnn or 0, 8)  # no earlier cuDNN exists for CUDA 11
    return {"cuda": dotted(cuda), "cudnn": cudnn}


def _release(
    name: str, version: Version, entry: _Range, is_pinned: bool, is_assumed: bool, is_newest: bool
) -> Release:
    def words(field: str) -> tuple[str, ...]:
        return tuple(entry.get(field, "").split())

    cuda, extras = entry.get("cuda"), entry.get("extras", {})
    return Release(
        name=name,
        number=str(version),
        source=entry["source"],
        is_pinned=is_pinned,
        checked=entry["checked"],
        is_assumed=is_assumed,
        is_newest=is_newest,
        cuda=CudaNeed(parse_cuda(cuda), entry.get("exact_cuda", False)) if cuda else None,
        cudnn=entry.get("cudnn"),
        libraries=frozenset(words("libraries")),
        on_demand=frozenset(words("on_demand")),
        cudnn_for=frozenset(words("cudnn_for")),
        ships=entry.get("ships", ""),
        index_bundles=entry.get("index_bundles", False),
        also_imports=entry.get("also_imports", ""),
        finds_wheels=entry.get("finds_wheels", False),
        preload=entry.get("preload", ""),
        find_links=entry.get("find_links", ""),
        compiles=entry.get("compiles", False),
        ignored_flags=words("ignored_flags"),
        refused_flags=words("refused_flags"),
        requirements=tuple(entry.get("requires", ())),
        extra_requirements=tuple((extra, tuple(texts)) for extra, texts in extras.items()),
    )
