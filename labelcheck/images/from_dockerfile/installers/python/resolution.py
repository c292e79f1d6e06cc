"""Works out what an install gives: the dependencies, and the release and build of each package."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from labelcheck.findings import Note
from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.requirements import Requirement
from labelcheck.images.facts import InstalledPackage, Installer, Intent, unchecked_release
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.installers.python.indexes import Choice, Sources
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.cuda import cuda_in, supplied_by
from labelcheck.knowledge.gpu_words import Kind, flavour_of, mentions_gpus
from labelcheck.knowledge.pypi import normalise
from labelcheck.knowledge.releases import Release
from labelcheck.reasons import Assumed, Assumption
from labelcheck.source import Span


class Wanted(NamedTuple):
    requirement: Requirement
    package: Package
    required_by: tuple[str, ...]  # the nearest first
    narrowed: str  # its specifier, with the bounds that the other packages set
    assumption: Assumption | None = None  # on which its presence or its release rests
    cap: Assumption | None = None  # on which some of its upper bounds rest
    uncapped: str = ""  # `narrowed` without those bounds


class _Demand(NamedTuple):
    """What the release of one package asks of another package."""

    specifier: str
    presence: Assumption | None  # on which it rests that the other is asked for at all
    cap: Assumption | None  # on which the upper bound rests


class Install(NamedTuple):
    """One run of an installer."""

    site: Site
    span: Span
    manager: str
    sources: Sources
    constraints: Mapping[str, Requirement]
    installer: Installer = Installer()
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
        demands: dict[str, list[_Demand]] = defaultdict(list)
        found: list[tuple[Requirement, tuple[str, ...]]] = [(each, ()) for each in requirements]
        for at, (requirement, required_by) in enumerate(found):
            found[at] = (requirement := self._constrained(requirement)), required_by
            parent = self._wanted(requirement, required_by, demands[requirement.name])
            for brought, demand in self._dependencies(parent):
                demands[brought.name].append(demand)
                if brought.name not in named or brought.extras or "+" in brought.specifier:
                    if all(brought != earlier for earlier, _ in found):
                        found.append((brought, (requirement.name, *required_by)))
                    named.add(brought.name)
        return [self._wanted(each, required_by, demands[each.name]) for each, required_by in found]

    def _wanted(
        self, requirement: Requirement, required_by: tuple[str, ...], demands: Sequence[_Demand]
    ) -> Wanted:
        name = requirement.name
        narrowed = self._narrowed(requirement, [each.specifier for each in demands])
        wanted = Wanted(
            requirement, catalogue.find("pip", name) or Package(), required_by, narrowed
        )
        if required_by and all(each.presence for each in demands):
            return wanted._replace(assumption=demands[0].presence)
        cap = next((each.cap for each in demands if each.cap), None)
        if cap is None:
            return wanted
        own = self._constrained(requirement._replace(specifier="")) if required_by else requirement
        firm = [releases.lower_bounds(e.specifier) if e.cap else e.specifier for e in demands]
        uncapped = self._narrowed(own, firm)
        picked = (self._release(name, each) for each in (narrowed, uncapped))
        is_decisive = len({each and each.version for each in picked}) > 1
        return wanted._replace(assumption=cap if is_decisive else None, cap=cap, uncapped=uncapped)

    def _release(self, name: str, specifier: str) -> Release | None:
        return releases.resolve(name, specifier, self.python, self.index_name)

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

    def _dependencies(self, wanted: Wanted) -> Iterator[tuple[Requirement, _Demand]]:
        parent, package = wanted.requirement, wanted.package
        if not self.run.follows_dependencies or (self._stays(parent) and not parent.extras):
            return
        brought = Requirement(
            name="",
            span=parent.span,
            indirect=True,
            certain=parent.certain,
            is_from_snapshot=parent.is_snapshot or parent.is_from_snapshot,
        )
        if parent.is_checkout and package.build == "gpu":
            return  # a source build uses the installed framework, and not the wheel's pins
        release = self._release(parent.name, parent.tagged_release or wanted.narrowed)
        is_capped = wanted.assumption == wanted.cap
        presence = (None if is_capped else wanted.assumption) or _unchecked(wanted, release)
        if release:
            cap = wanted.assumption or presence or _cap_of(release, parent.span)
            for each in release.dependencies(parent.extras):
                if (applies := versions.applies(str(each.marker or ""), self.python)) is False:
                    continue
                needed = brought._replace(
                    name=normalise(each.name),
                    extras=tuple(sorted(each.extras)),
                    specifier="" if brought.is_from_snapshot else str(each.specifier),
                    certain=parent.certain and applies is True,
                )
                has_cap = versions.has_upper_bound(needed.specifier)
                yield needed, _Demand(needed.specifier, presence, cap if has_cap else None)
            return
        for entry in (package, *(e for _, e in catalogue.with_extras(package, parent.extras))):
            for name in entry.brings.split():
                yield brought._replace(name=name), _Demand("", presence, None)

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


def _unchecked(wanted: Wanted, release: Release | None) -> Assumption | None:
    """Return an assumption if a requirement asks for a release that the tables do not cover."""
    name, span = wanted.requirement.name, wanted.requirement.span
    if wanted.package.covers(wanted.narrowed) and not (release and release.is_assumed):
        return None
    return unchecked_release(name, wanted.narrowed, (release or wanted.package).checked, span)


def _cap_of(release: Release, span: Span) -> Assumption | None:
    """Return an assumption if a later release, with other caps, may take this one's place."""
    pin = f"{release.name}=={release.number}"
    assumption = Assumption(Assumed.CAP_PICKS_RELEASE, release.name, span, pin)
    return assumption if release.is_newest else None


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


def builds_of(wanted: Wanted, run: Install) -> Iterator[InstalledPackage]:
    """Yield the build that an install gives for one requirement, after any GPU extras of it."""
    requirement, package, name = wanted.requirement, wanted.package, wanted.requirement.name
    is_compiled = package.compiled and not (requirement.url or requirement.is_checkout)
    python = run.site.python
    source = release_of(wanted, python) if is_compiled else None
    ignored = source and run.sources.switch_among(source.ignored_flags)
    sources = run.sources.without(source.ignored_flags) if source else run.sources
    choice = sources.choose(requirement, package, python)
    if source and (refused := sources.switch_among(source.refused_flags)).startswith("-D"):
        choice = Choice(None, f"its release {source.version} refuses to compile with {refused}")
    if choice and choice.losing_index:  # another package may pin a release that both indexes have
        narrowed = requirement._replace(specifier=wanted.narrowed)
        held = run.sources.choose(narrowed, package, python)
        choice = held if held and held.index_name else choice
    release = release_of(wanted, python, choice.index_name if choice else "")
    is_from_index = not (requirement.url or requirement.is_checkout or requirement.is_from_snapshot)
    is_traced = is_from_index and (choice is None or choice.flavour is not None)
    traced = release if is_traced and not sources.has_other_builds(requirement, package) else None
    version = versions.pinned(requirement.specifier)
    # A name, an index or a suffix that says `cpu` says so for every release.
    is_stated = "cpu" in name or bool(choice and choice.flavour and choice.flavour.kind == "cpu")
    lacks_wheels = not (run.follows_dependencies or run.resolved or run.site.holds_wheels)
    plain = InstalledPackage(
        name=name,
        kind=cast(Kind, package.build or "either"),
        span=requirement.span,
        meaning="",
        framework=package.of,
        version=version,
        cuda=cuda_in(name),
        needs=frozenset(package.needs.split()),
        supplies=frozenset(package.supplies.split()),
        assumption=wanted.assumption or (None if is_stated else _unchecked(wanted, release)),
        chosen="cpu" in name or "cpu" in requirement.extras,
        indirect=requirement.indirect,
        follows=package.follows,
        takes_plugins=package.plugins,
        manager=run.manager,
        installer=run.installer,
        command=run.span,
        specifier=requirement.specifier,
        release=traced,
        platform="CUDA" if traced and traced.cuda else "",
        supply=supplied_by("pip", name, version or (str(release.version) if release else "")),
        required_by=wanted.required_by,
        lacks_dependencies=lacks_wheels and traced is not None and traced.ships == "wheels",
    ).doubted(unless=run.certain and requirement.certain)
    yield from _from_extras(plain, wanted)
    if build := _build(plain, package, choice):
        missing = [e for e in requirement.extras if release and e not in release.extras]
        if release and build.kind == "cpu" and mentions_gpus(" ".join(missing)):
            why = f"its release {release.version} has no extra `{missing[0]}`"
            build = build._replace(meaning=f"{build.meaning}: {why}")
        if source and ignored and choice is None:
            why = f"its release {source.version} ignores {ignored}"
            build = build._replace(meaning=f"{name} is a CPU build: {why}")
        yield build
    elif releases.is_listed(name) or package.brings:
        # The package is no evidence, but a later install finds it, and code may import it.
        yield plain._replace(kind="cpu", framework="", indirect=True, follows=False)


def _from_extras(plain: InstalledPackage, wanted: Wanted) -> Iterator[InstalledPackage]:
    """Yield a package for each GPU extra. Installers skip an extra that the release lacks."""
    name, specifier = plain.name, wanted.narrowed
    release = plain.release or releases.resolve(name, specifier)
    for extra, entry in catalogue.with_extras(wanted.package, wanted.requirement.extras):
        if not entry.brings and (release is None or extra in release.extras):
            yield plain._replace(
                name=f"{name}[{extra}]",
                kind="gpu",
                meaning=f"{name}[{extra}] {_meaning(entry)}",
                framework=entry.of if entry.build else "",
                needs=frozenset(entry.needs.split()),
                supplies=frozenset(entry.supplies.split()),
                release=plain.release if plain.release and plain.release.cuda else None,
            )


def _build(
    plain: InstalledPackage, package: Package, choice: Choice | None
) -> InstalledPackage | None:
    subject = plain.name + "".join(f", which {each} brings," for each in plain.required_by[:1])
    if choice and (flavour := choice.flavour):
        hedge = "" if choice.certain else "most likely "
        is_cuda = flavour.platform == "CUDA"
        needs = frozenset(["cuda"]) if package.compiled else plain.needs
        lost = flavour_of(choice.losing_index)
        request = Note(plain.command or plain.span, f"it is given {choice.losing_index}")
        return plain._replace(
            kind=flavour.kind,
            # A companion's CPU build, such as torchvision's, does not make the framework one.
            framework=package.of if package.build or flavour.kind == "gpu" else "",
            meaning=f"{subject} is {hedge}{flavour}, {choice.why}",
            cuda=flavour.cuda,
            needs=needs if is_cuda else frozenset(),
            supplies=plain.supplies if is_cuda else frozenset(),
            chosen=True,
            release=plain.release if _is_built_for(plain.release, flavour.cuda) else None,
            platform=flavour.platform if flavour.kind == "gpu" else "",
            overridden_request=lost and Intent(lost.platform, request),
        ).doubted(unless=choice.certain)
    if not package.build:
        return None
    if choice:
        meaning = f"{subject} may be any build: {choice.why}"
        return plain._replace(kind="either", meaning=meaning).doubted()
    is_early = package.cpu_before and versions.is_below(plain.specifier, package.cpu_before)
    if is_early and plain.platform != "CUDA":
        meaning = f"{subject} is a CPU build before version {package.cpu_before}"
        return plain._replace(kind="cpu", meaning=meaning, needs=frozenset())
    return plain._replace(meaning=f"{subject} {_meaning(package)}")


def _is_built_for(release: Release | None, cuda: tuple[int, int] | None) -> bool:
    """Return whether the table's build is for this CUDA. A URL or nightly index may differ."""
    built = release.cuda.version if release and release.cuda else None
    return cuda is None or built is None or built == cuda[: len(built)]


def _meaning(package: Package) -> str:
    needs = " and ".join(package.needs.replace("cuda", "CUDA").replace("cudnn", "cuDNN").split())
    if package.library or not package.build:
        return "holds GPU libraries"
    if package.build == "cpu":
        return "is a CPU build" + (", without a GPU flag or index" if package.compiled else "")
    if package.build == "gpu":
        return f"is a GPU build, which needs {needs}" if needs else "is a GPU build"
    if package.supplies:
        return "is its default build, which has CUDA but is also used on CPUs"
    return f"can use a GPU, given {needs}" if needs else "serves CPUs and GPUs alike"
