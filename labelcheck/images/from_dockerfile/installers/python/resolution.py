"""Works out the dependencies of the packages that an install names, and each one's release."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.listing import Requirement
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.installers.python.indexes import Sources
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.releases import Release
from labelcheck.source import Span


class Wanted(NamedTuple):
    requirement: Requirement
    package: Package
    required_by: tuple[str, ...]  # the nearest first
    narrowed: str  # its specifier, with the bounds that the other packages set


class Install(NamedTuple):
    """One run of an installer."""

    site: Site
    span: Span
    manager: str
    sources: Sources
    constraints: Mapping[str, Requirement]
    upgrades: bool = False
    forces: bool = False
    follows_dependencies: bool = True
    resolved: bool = False  # the requirements come from a lock file
    certain: bool = True


class Resolver:
    def __init__(self, run: Install, installed: Mapping[str, InstalledPackage]) -> None:
        self.run = run
        self.python = run.site.python
        self.index_name = run.sources.torch_index
        self.kept = {} if run.forces or run.upgrades else installed  # while they satisfy a request

    def wanted(self, requirements: Sequence[Requirement]) -> list[Wanted]:
        """Return the requirements, followed by those of their dependencies that the tables list."""
        named = {each.name for each in requirements}
        bounds: dict[str, list[str]] = {}
        found: list[tuple[Requirement, tuple[str, ...]]] = [(each, ()) for each in requirements]
        for at, (requirement, required_by) in enumerate(found):
            found[at] = (requirement := self._constrained(requirement)), required_by
            for brought in self._dependencies(requirement, bounds.get(requirement.name, ())):
                bounds.setdefault(brought.name, []).append(brought.specifier)
                if brought.name not in named or brought.extras or "+" in brought.specifier:
                    if all(brought != earlier for earlier, _ in found):
                        found.append((brought, (requirement.name, *required_by)))
                    named.add(brought.name)
        return [
            Wanted(
                requirement=each,
                package=catalogue.find("pip", each.name) or Package(),
                required_by=required_by,
                narrowed=self._narrowed(each, bounds.get(each.name, ())),
            )
            for each, required_by in found
        ]

    def _constrained(self, requirement: Requirement) -> Requirement:
        constraint = self.run.constraints.get(requirement.name)
        if constraint is None or versions.pinned(requirement.specifier):
            return requirement
        return requirement._replace(
            specifier=constraint.specifier or requirement.specifier,
            registry=requirement.registry or constraint.registry,
        )

    def _narrowed(self, requirement: Requirement, bounds: Sequence[str]) -> str:
        """Return a specifier with the bounds that other packages set on it.

        A bound that nothing fits is skipped, since the installer would pick an older dependent.
        """
        specifier = requirement.specifier
        if versions.pinned(specifier):
            return specifier
        for bound in filter(None, bounds):
            both = f"{specifier},{bound}".lstrip(",")
            if releases.resolve(requirement.name, both, self.python):
                specifier = both
        return specifier

    def _dependencies(self, parent: Requirement, bounds: Sequence[str]) -> Iterator[Requirement]:
        if not self.run.follows_dependencies or (self._stays(parent) and not parent.extras):
            return
        brought = Requirement(
            name="",
            span=parent.span,
            indirect=True,
            certain=parent.certain,
            is_from_snapshot=parent.is_snapshot or parent.is_from_snapshot,
        )
        package = catalogue.find("pip", parent.name) or Package()
        if parent.is_checkout and package.build == "gpu":
            return  # a source build uses the installed framework, and not the wheel's pins
        specifier = parent.tagged_release or self._narrowed(parent, bounds)
        if release := releases.resolve(parent.name, specifier, self.python, self.index_name):
            for each in release.dependencies(parent.extras):
                yield brought._replace(
                    name=catalogue.normalise(each.name),
                    extras=tuple(sorted(each.extras)),
                    specifier="" if brought.is_from_snapshot else str(each.specifier),
                    certain=parent.certain and each.marker is None,
                )
            return
        for entry in (package, *(e for _, e in catalogue.with_extras(package, parent.extras))):
            yield from (brought._replace(name=name) for name in entry.brings.split())

    def _stays(self, requirement: Requirement) -> bool:
        """Return whether an installed package satisfies a requirement.

        A base image with torch is assumed to have torch's companions too.
        """
        old, torch = self.kept.get(requirement.name), self.kept.get("torch")
        if old is None and torch and not torch.command and releases.is_companion(requirement.name):
            return not versions.pinned(requirement.specifier)
        if old is None or not requirement.specifier:
            return old is not None
        return versions.allows(requirement.specifier, version_of(old))


def version_of(package: InstalledPackage) -> str:
    return package.version or (str(package.release.version) if package.release else "")


def release_of(wanted: Wanted, python: str, index: str = "") -> Release | None:
    """Return the release that is picked, or None if its needs depend on an unknown Python."""
    name, specifier = wanted.requirement.name, wanted.narrowed
    release = releases.resolve(name, specifier, python, index)
    if release is None or python or release.is_pinned:
        return release
    others = (releases.resolve(name, specifier, each, index) for each in versions.LIKELY_PYTHONS)
    return release if all(_needs(other) == _needs(release) for other in others if other) else None


def _needs(release: Release) -> tuple[int | None, int | None]:
    return release.cuda.version[0] if release.cuda else None, release.cudnn
