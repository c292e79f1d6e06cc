"""Chooses the build of a framework that fits an image, from the tables that judge images."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.knowledge import releases
from labelcheck.knowledge.cuda import Supply, parse_cuda, supplied_by
from labelcheck.knowledge.hosts import Hosts
from labelcheck.knowledge.releases import Release

_PYTHON_MINORS = range(5, 16)
_LIKELY_PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13")
_EXACT = re.compile(r"===?([^,*]+)(?=,|$)")


class Target(NamedTuple):
    """What a build has to fit."""

    platform: str = "CUDA"
    python: str = ""
    toolkit: tuple[int, ...] = ()  # the image's CUDA or ROCm, where that is known
    supplies: tuple[Supply, ...] = ()  # NVIDIA's libraries on the loader's path
    hosts: Hosts = Hosts()
    bounds: str = ""  # the specifier that other packages set on the framework
    has_nvcc: bool = True
    compiles_for: int | None = None  # the major CUDA of an nvcc that compiles against the build


class Way(NamedTuple):
    """One way to ask pip for a GPU build. `data/cures.toml` explains the fields."""

    package: str
    versions: str = ""
    torch_index: str = ""
    flags: str = ""

    @property
    def name(self) -> str:
        return self.package.partition("[")[0]

    @property
    def extras(self) -> list[str]:
        return re.findall(r"[\w-]+", self.package.partition("[")[2])


class Unmet(NamedTuple):
    """What keeps a build from working in an image."""

    hosts: bool = False
    cuda: bool = False  # the image has another CUDA, or none
    libraries: bool = False  # it lacks some libraries or nvcc, or has another cuDNN
    python: str = ""  # the nearest that has a wheel, if the image's has none


class Offer(NamedTuple):
    """A GPU build that pip can install."""

    way: Way
    release: Release  # of the package that is asked for
    core: Release  # of the package that holds the GPU code, which may be a plugin
    needs_image: bool  # it loads NVIDIA's libraries from the image around it
    specifier: str = ""
    unmet: Unmet = Unmet()

    @property
    def requirement(self) -> str:
        return self.way.package + self.specifier

    @property
    def needs_nvcc(self) -> bool:
        return bool(self.way.flags) or self.core.name in load_data("cures")["need_nvcc"]

    @property
    def options(self) -> list[str]:
        """The options that tell pip where the build is."""
        data = load_data("cures")
        if self.way.torch_index:
            return ["--index-url", data["torch_indexes"] + self.way.torch_index]
        return ["-f", data["links"] + self.core.find_links] if self.core.find_links else []

    @property
    def flag(self) -> str:
        """The CMake option that turns the GPU backend on, or "" for a prebuilt wheel."""
        useless = (*self.release.ignored_flags, *self.release.refused_flags)
        return next((each for each in self.way.flags.split() if each not in useless), "")


def ways_to(framework: str, platform: str) -> list[Way]:
    """Return the ways to a framework's GPU builds, with one for each index."""
    ways = [Way(**each) for each in load_data("cures")["pip"].get(framework, {}).get(platform, ())]
    return [
        way._replace(torch_index=index)
        for way in ways
        for index in (releases.indexes(way.name) if way.torch_index else [""])
        if index.startswith(way.torch_index)
    ]


def best_offer(ways: Sequence[Way], specifier: str, target: Target) -> Offer | None:
    """Return the build that fits best, or else the one for which the image must change least.

    `specifier` is what the project allows. The result is None if the tables know no such build.
    """
    return _best_offer(tuple(ways), specifier, target)


@lru_cache(maxsize=1024)  # Many images ask the same, and the server asks again at each edit.
def _best_offer(ways: tuple[Way, ...], specifier: str, target: Target) -> Offer | None:
    fitting = filter(None, (_newest_fitting(way, specifier, target) for way in ways))
    if best := max(fitting, key=lambda each: _preference(each, target), default=None):
        return best
    offers = [
        each._replace(specifier=f"=={each.release.number}", unmet=_unmet(each, target))
        for way in ways
        for each in _offers(way, f"{specifier},{target.bounds}", python="")
    ]
    offers.sort(key=lambda each: _preference(each, target), reverse=True)
    return min(offers, key=lambda each: _cost(each.unmet, target), default=None)


@lru_cache(maxsize=1024)  # The images of a project are often alike.
def _newest_fitting(way: Way, specifier: str, target: Target) -> Offer | None:
    offers = _offers(way, f"{specifier},{target.bounds}", target.python)
    newest = next((each for each in offers if not any(_unmet(each, target))), None)
    if newest is None:
        return None
    alike = takewhile(lambda each: not any(_unmet(each, target)), offers)
    numbers = [newest.release.number]
    if not target.python:  # One release may have no wheel for that Python, so allow several.
        numbers += [each.release.number for each in alike]
    pythons = [target.python] if target.python else _LIKELY_PYTHONS
    picked = (releases.resolve(way.name, specifier, python, way.torch_index) for python in pythons)
    # A later release may need other libraries, so a build that loads the image's is always bounded.
    is_bounded = newest.needs_image and newest.core.cuda is not None
    if not is_bounded and all(each.number in numbers for each in picked if each):
        return newest._replace(
            specifier=f"=={numbers[0]}" if _EXACT.search(specifier) else specifier
        )
    bounds = f">={numbers[-1]},<={numbers[0]}" if numbers[1:] else f"=={numbers[0]}"
    return newest._replace(specifier=bounds)


def _offers(way: Way, specifier: str, python: str) -> Iterator[Offer]:
    """Yield the GPU builds that a way gives, newest first."""
    # A pin is written as two bounds, because `resolve` trusts a pin whatever the Python.
    allowed = _EXACT.sub(r">=\1,<=\1", f"{specifier},{way.versions}")
    below = ""
    while release := releases.resolve(way.name, f"{allowed},{below}", python, way.torch_index):
        below = f"<{release.number}"
        if release.is_assumed or not set(way.extras) <= set(release.extras):
            continue
        parts = list(_with_dependencies(release, way.extras))
        core = next((each for each in parts if each and each.cuda), release)
        if core.cuda or way.torch_index or way.flags:
            brings = any(each and supplied_by("pip", each.name) for each in parts)
            needs_image = not (core.ships or way.torch_index or (brings and core.finds_wheels))
            yield Offer(way, release, core, needs_image)


def _with_dependencies(release: Release, extras: Iterable[str]) -> Iterator[Release]:
    """Yield a release, and those that its extras bring."""
    yield release
    for each in release.dependencies(extras) if extras else ():
        if brought := releases.resolve(each.name, str(each.specifier)):
            yield from _with_dependencies(brought, each.extras)


def _unmet(offer: Offer, target: Target) -> Unmet:
    core, python = offer.core, _python_needed(offer.way.name, offer.release.number, target.python)
    if target.platform != "CUDA":
        return Unmet(python=python)
    holders = {
        name: [each for each in target.supplies if name in each.libraries]
        for name in (core.libraries if offer.needs_image else ())
    }
    has_cudnn = any(each.cudnn == core.cudnn for each in holders.get("cudnn", ()))
    lacks = not all(holders.values()) or ("cudnn" in holders and not has_cudnn)
    lacks |= offer.needs_nvcc and not target.has_nvcc
    if core.cuda is None:  # It is compiled for whichever CUDA is there.
        return Unmet(libraries=lacks, python=python)
    versions = [each.cuda for each in target.supplies if each.cuda and each.libraries != {"cudnn"}]
    is_other = offer.needs_image and not any(map(core.cuda.is_met_by, versions))
    # Code that loads the image's libraries runs on the image's minor version.
    cuda = core.cuda.version[:1] if offer.needs_image else core.cuda.version
    return Unmet(
        hosts=not target.hosts.run(cuda, None if offer.needs_image else core),
        cuda=is_other or target.compiles_for not in (None, cuda[0]),
        libraries=lacks,
        python=python,
    )


@lru_cache(maxsize=1024)
def _python_needed(name: str, number: str, python: str) -> str:
    """Return the nearest Python that has a wheel of a build, or "" if `python` itself will do."""
    if not python:
        return ""
    own = parse_cuda(python)[1]
    for minor in sorted(_PYTHON_MINORS, key=lambda each: abs(each - own)):
        if releases.resolve(name, f">={number},<={number}", f"3.{minor}"):
            return "" if minor == own else f"3.{minor}"
    return ""


def _cost(unmet: Unmet, target: Target) -> tuple[bool, bool, int]:
    """Return a key that sorts the smaller change first. Nobody wants an older Python."""
    is_older = bool(unmet.python) and Version(unmet.python) < Version(target.python)
    return unmet.hosts, is_older, 3 * unmet.cuda + 2 * bool(unmet.python) + unmet.libraries


def _preference(offer: Offer, target: Target) -> tuple[object, ...]:
    """Return a key that is greatest for the newest build of the image's own CUDA or ROCm.

    The base's version is the best sign of which driver and cards the hosts have.
    """
    built = offer.core.cuda.version if offer.core.cuda else ()
    if number := re.search(r"rocm(\d+\.\d+)", offer.way.torch_index):
        built = parse_cuda(number[1])
    aim = aimed_version(target.platform, target.toolkit)
    if not (built and aim):
        return True, offer.release.version
    # Only an index offers a choice of minor versions.
    minor = built[1] - aim[1] if offer.way.torch_index else 0
    nearness = (minor >= 0, -abs(minor)) if built[0] == aim[0] else (False, built < aim, built[1:])
    return built[0] == aim[0], -abs(built[0] - aim[0]), nearness, offer.release.version


def aimed_version(platform: str, toolkit: tuple[int, ...]) -> tuple[int, ...]:
    """Return the CUDA or ROCm to look for a build of: the image's, or a later one that it runs."""
    usual = [parse_cuda(each) for each in load_data("cures")["usual"].get(platform, "").split()]
    if not toolkit:
        return usual[len(usual) // 2] if usual else ()
    return max([(*toolkit, 0)[:2], *(each for each in usual if each[0] == toolkit[0])])
