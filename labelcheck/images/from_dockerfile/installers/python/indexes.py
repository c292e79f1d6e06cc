"""Works out which build of a package an installer's suffixes, flags and indexes choose."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.requirements import Requirement
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.cuda import cuda_or_major_in
from labelcheck.knowledge.gpu_words import Flavour, backend_switch, flavour_of
from labelcheck.source import Span
from labelcheck.unknowns import is_known

_FLAVOURED_FOLDER = re.compile(r"/(cpu|cu\d{2,3}|rocm[\d.]+|xpu)(?:/|$)")


class Choice(NamedTuple):
    flavour: Flavour | None  # None if it cannot be known
    why: str
    certain: bool = True
    index_name: str = ""  # as the table of releases names it, such as cu124
    losing_index: str = ""  # another vendor's index, when PyPI has a later release than it


class Sources(NamedTuple):
    """Where one run of an installer gets its packages, and how it builds them."""

    options: Sequence[tuple[str, str]] = ()  # index options
    in_order: bool = False  # the first index with the package wins, as in uv; pip takes the best
    backend: str = ""  # uv's --torch-backend
    has_driver: bool = False  # uv was told to assume a driver
    build_flags: Sequence[str] = ()

    @property
    def torch_index(self) -> str:
        """The name of the index that serves PyTorch, such as `cu124`, or "" for PyPI."""
        torch = catalogue.find("pip", "torch") or Package()
        choice = self.choose(Requirement("torch", Span("")), torch)
        return choice.index_name if choice else ""

    def choose(self, requirement: Requirement, package: Package, python: str = "") -> Choice | None:
        """Return the build that these sources choose, or None for the default build on PyPI."""
        local = requirement.specifier.partition("+")[2]
        if flavour := flavour_of(local):
            return Choice(flavour, f"by its +{local} suffix")
        if not is_known(local or requirement.specifier) and package.indexed:
            return Choice(None, "its version is left to the environment")
        if (url := requirement.url).endswith(".whl"):
            flavour = flavour_of(url) if "://" in url else None
            has_builds = package.indexed or package.cpu_before
            # A vendor may also publish a GPU build under the name of a CPU package.
            is_vendors = package.of and package.build == "cpu" and flavour and flavour.kind == "gpu"
            if flavour and (has_builds or is_vendors):
                return Choice(flavour, "by its URL")
            if has_builds and "pythonhosted" not in url:
                return Choice(None, "it is a wheel from elsewhere")
        if package.compiled and (switch := backend_switch(self.build_flags)):
            return Choice(Flavour(switch[1]), f"compiled with {switch[0]}")
        if package.compiled and not is_known("".join(self.build_flags)):
            return Choice(None, "its flags are left to the environment")
        if not package.indexed:
            return None
        if self.backend and package.of == "PyTorch":
            return self._by_backend()
        return self._from_indexes(requirement, package, python)

    def has_other_builds(self, requirement: Requirement, package: Package) -> bool:
        """Return whether the maker's own index may have the same version for another CUDA."""
        own = (catalogue.framework_of_index(url) == package.of for url in self._urls(requirement))
        suffix = requirement.specifier.partition("+")[2]
        names_its_build = cuda_or_major_in(f"{requirement.name} {suffix}")
        return bool(package.of) and not (package.indexed or names_its_build) and any(own)

    def switch_among(self, names: Sequence[str]) -> str:
        """Return the flag that turns one of these build options on, or ""."""
        flags = _setting_of(names).findall(" ".join(self.build_flags)) if names else []
        switch = backend_switch(sorted(flags, key=lambda flag: not flag.startswith("-D")))
        return switch[0] if switch else ""

    def without(self, names: Sequence[str]) -> "Sources":
        """Return these sources without the named build options."""
        flags = [_setting_of(names).sub("", each) for each in self.build_flags if names]
        return self._replace(build_flags=flags) if names else self

    def _by_backend(self) -> Choice:
        if self.backend != "auto":
            why = f"by uv's torch backend, {self.backend}"
            return Choice(flavour_of(self.backend), why, index_name=self.backend)
        if self.has_driver:
            return Choice(Flavour("CUDA"), "since UV_CUDA_DRIVER_VERSION stands in for a driver")
        why = "since uv finds no GPU driver during a build"
        return Choice(Flavour("CPU"), why, index_name="cpu")

    def _urls(self, requirement: Requirement) -> list[str]:
        main = [url for name, url in self.options if name == "--index-url"][-1:] or ["PyPI"]
        others = [url for name, url in self.options if name not in ("--index-url", "--no-index")]
        urls = [*others, *([] if ("--no-index", "") in self.options else main)]
        return [requirement.registry] if requirement.registry else urls

    def _from_indexes(
        self, requirement: Requirement, package: Package, python: str
    ) -> Choice | None:
        urls = self._urls(requirement)
        serving = [url for url in urls if catalogue.framework_of_index(url) == package.of]
        flavoured = [(url, flavour) for url in serving if (flavour := flavour_of(url))]
        if not flavoured:
            is_unknown = not is_known("".join(urls)) or ("--no-index", "") in self.options
            return Choice(None, "its index cannot be known") if is_unknown else None
        url, flavour = flavoured[0]
        if len(urls) == 1 or (self.in_order and url == urls[0]):
            return Choice(flavour, f"from {url}", index_name=_index_of(url))
        if self.in_order and "pypi" in urls[0].partition("//")[2].partition("/")[0]:
            return None
        # The latest version anywhere wins. At one version, the suffix that sorts last does.
        url, flavour = max(flavoured, key=lambda each: _rank(requirement, each[0], python))
        best, plain = _rank(requirement, url, python), _rank(requirement, "", python)
        is_older = bool(_index_of(url)) and best[0] < plain[0]
        is_other_vendor = all(each.platform == flavour.platform != "CUDA" for _, each in flavoured)
        loses = is_older and any(map(is_default_index, urls))
        loses = loses and bool(best[0] or _is_absent(requirement, url, python))
        if flavour.kind == "gpu" and is_other_vendor and loses and package.build:
            later = f"the default index has a later release than {url}"
            why = f"since {later}" if best[0] else f"since {url} lacks that release"
            return Choice(Flavour("CUDA"), why, losing_index=url)
        pin = versions.pinned(requirement.specifier)
        if flavour.kind == "gpu" and (is_older or not (best[0] or pin)):
            return Choice(flavour._replace(cuda=None), f"with {url} among its indexes")
        if is_older:
            return None
        if flavour.kind == "gpu" or pin:
            return Choice(flavour, f"from {url}", index_name=_index_of(url))
        why = f"from {url}, unless another index has a later version"
        return Choice(flavour, why, certain=False, index_name=_index_of(url))


def _setting_of(names: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"(?:-D|\b)(?:{'|'.join(names)})(?::BOOL)?=\w+")


def is_default_index(url: str) -> bool:
    host = url.partition("//")[2].partition("/")[0]
    return url == "PyPI" or (host.startswith("pypi.") and host.endswith(".org"))


def _index_of(url: str) -> str:
    """Return an index's name, such as `cu124`, or "" for nightly and test indexes."""
    match = _FLAVOURED_FOLDER.search(url)
    return match[1] if match and not re.search("nightly|/test/", url) else ""


def _is_absent(requirement: Requirement, url: str, python: str) -> bool:
    """Return whether the table shows that PyTorch's own index has no release that fits."""
    release = releases.resolve(requirement.name, requirement.specifier, python)
    is_listed = "pytorch.org/" in url and _index_of(url) in releases.indexes(requirement.name)
    return is_listed and release is not None and not release.is_assumed


def _rank(requirement: Requirement, url: str, python: str) -> tuple[tuple[int, ...], str]:
    index = _index_of(url)
    release = releases.resolve(requirement.name, requirement.specifier, python, index)
    return release.version.release if release else (), index
