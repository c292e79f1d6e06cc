"""Looks up which prebuilt GPU code exists, in `data/builds.toml`."""

from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import CudaVersion, parse_cuda


class CondaBuilds(NamedTuple):
    cudas: tuple[CudaVersion, ...]
    needs_driver: bool

    def installable(self, override: CudaVersion | None) -> tuple[CudaVersion, ...]:
        """Return the CUDA builds that the solver may pick, given CONDA_OVERRIDE_CUDA."""
        if not self.needs_driver:
            return self.cudas
        return tuple(cuda for cuda in self.cudas if override and cuda[0] <= override[0])


def architectures(name: str, version: Version, cuda: CudaVersion) -> str:
    """Return a wheel's GPU architectures in the form that `cards.support` reads, or ""."""
    entry = load_data("builds")["architectures"].get(name, {})
    built_for = ".".join(map(str, cuda))
    for build in entry.get("builds", ()):
        releases = SpecifierSet(build.get("versions", ""), prereleases=True)
        if built_for in SpecifierSet(build["cuda"]) and version in releases:
            return str(build["holds"])
    return ""


def conda_builds(channel: str, name: str, version: Version | None = None) -> CondaBuilds | None:
    """Return the CUDA builds of a release, by default of the newest release that has any."""
    entry = load_data("builds")["conda"].get(channel, {}).get(name, {})
    for release in reversed(entry.get("releases", ())):
        if Version(release["from"]) <= version if version else release["cuda"]:
            cudas = tuple(map(parse_cuda, release["cuda"].split()))
            return CondaBuilds(cudas, entry["needs_driver"])
    return None
