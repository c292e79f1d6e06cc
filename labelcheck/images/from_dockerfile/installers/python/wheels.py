"""Puts the wheels of one install into an environment, keeping or replacing what is there."""

from collections.abc import Collection, Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.requirements import Requirement
from labelcheck.images.facts import InstalledPackage, Intent
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.files.entries import as_folder
from labelcheck.images.from_dockerfile.installers.compilers import compiler_cuda, may_have_nvcc
from labelcheck.images.from_dockerfile.installers.python.indexes import is_default_index
from labelcheck.images.from_dockerfile.installers.python.resolution import (
    Install,
    Resolver,
    Wanted,
    builds_of,
    release_of,
    version_of,
)
from labelcheck.images.from_dockerfile.nvidia_wheels import nvidia_wheels
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.gpu_words import backend_switch, flavour_of, mentions_gpus
from labelcheck.reasons import Assumed, Assumption
from labelcheck.source import Span
from labelcheck.unknowns import is_known


def install(state: StageState, requirements: Sequence[Requirement], run: Install) -> None:
    wanted = _resolve(state, requirements, run)
    arriving = [(each, new) for each in wanted for new in builds_of(each, run)]
    compiled = {each.requirement.name for each in wanted if each.package.compiled}
    # A frozen list also names the libraries that plain torch needs. Those are no further evidence.
    frozen = {new.span.path for _, new in arriving if new.kind == "either" and new.supplies}
    # Where two packages share their files, the CPU one is taken to come last.
    for each, new in sorted(arriving, key=lambda pair: pair[1].kind == "cpu"):
        if not new.framework and new.span.path in frozen - {run.span.path}:
            new = new._replace(indirect=bool(new.supplies) or new.indirect)
        if new.kind == "gpu" and new.platform == "CUDA" and new.name in compiled and not new.cuda:
            new = new._replace(cuda=compiler_cuda(state))
        if new.name in compiled and not may_have_nvcc(state):
            new = new._replace(installer=new.installer._replace(lacks_nvcc=True))
        if state.has_unseen_packages and new.indirect and not (run.forces or new.version):
            new = new._replace(release=None)  # an unseen package may have brought any release
        new = _with_intent(state, _replacing_by_cap(state, each, new, run))
        if _comes_with_base(state, each.requirement, run):
            new = new._replace(kind="cpu", framework="", indirect=True, cuda=None, platform="")
        has_arrived = _install_one(state, each.requirement, new, run)
        if run.follows_dependencies:
            # A package that is kept still gets its missing dependencies, as after `--no-deps`.
            present = run.site.packages(state)
            for wheel in nvidia_wheels(new if has_arrived else present.get(new.name, new)):
                if has_arrived or (new.name in present and wheel.name not in present):
                    run.site.add(state, wheel)
    has_evidence = any(new.is_evidence for _, new in arriving)
    _record_unread(state, requirements, run, has_evidence)
    switch = backend_switch(run.sources.build_flags)
    if switch and not any(each.package.compiled for each in wanted):
        state.unread(run.span, f"what {switch[0]} compiles is not known", True)


def _comes_with_base(state: StageState, requirement: Requirement, run: Install) -> bool:
    """Return whether a companion of the base's torch is taken to be there already, and to stay."""
    if run.forces or run.upgrades or "+" in requirement.specifier or requirement.url:
        return False
    if not (state.base.holds and releases.is_companion(requirement.name)):
        return False
    torch = run.site.packages(state).get("torch")
    return torch is not None and torch.is_preinstalled


def _replacing_by_cap(
    state: StageState, wanted: Wanted, new: InstalledPackage, run: Install
) -> InstalledPackage:
    """Return `new`, with an assumption if only an unsettled cap rules out the installed build."""
    if not (wanted.cap and new.indirect and new.certain) or run.forces:
        return new
    old = run.site.packages(state).get(new.name)
    if old is None or (wanted.uncapped and not versions.allows(wanted.uncapped, version_of(old))):
        return new
    is_cap = wanted.cap.kind == Assumed.CAP_PICKS_RELEASE
    replacing = wanted.cap._replace(kind=Assumed.CAP_REPLACES_BUILD) if is_cap else wanted.cap
    return new._replace(assumption=replacing)


def _with_intent(state: StageState, new: InstalledPackage) -> InstalledPackage:
    """Remember a requested CPU build, and mark a later default build as overriding it."""
    if new.kind == "cpu" and new.chosen and new.certain and new.framework:
        note = Note(new.span, f"it asks for the CPU build of {new.name}")
        state.cpu_choices[new.name] = Intent("CPU", note)
    elif new.kind == "either" and not new.chosen:
        return new._replace(overridden_request=state.cpu_choices.get(new.name))
    return new


def doubt_missing_dependencies(state: StageState, site: Site) -> None:
    """Record that an install may bring what an earlier `--no-deps` left out."""
    for each in site.packages(state).values():
        if each.lacks_dependencies and not each.assumption:
            assumption = Assumption(Assumed.DEPENDENCIES_STAY_OUT, each.name, each.span)
            site.add(state, each._replace(assumption=assumption))


def uninstall(
    state: StageState, site: Site, names: Collection[str], span: Span, certain: bool
) -> None:
    """Remove packages, and mark the NVIDIA wheels that a framework leaves behind as unwanted."""
    present = site.packages(state).values()
    owners = [e for e in present if e.name in names and e.release and e.release.ships == "wheels"]
    site.uninstall(state, names, span, certain)
    if owners and certain:
        intent = Intent("CPU", Note(span, f"it removes {owners[0].name}, and keeps no GPU build"))
        left = [each for each in present if each.supply and each.indirect]
        state.files.rewrite_packages(
            lambda _, each: each._replace(overridden_request=intent) if each in left else each
        )


def _resolve(state: StageState, requirements: Sequence[Requirement], run: Install) -> list[Wanted]:
    resolver = Resolver(run, run.site.packages(state))
    wanted = resolver.wanted(requirements)
    pages = {} if run.resolved else dict(_unreachable_extras(wanted, run))
    if not pages:
        return wanted
    for each in requirements:
        if each.name in pages:
            why = f"the CUDA builds are listed only in {pages[each.name]}, so pip drops this extra"
            state.remark("note", each.span, why)
    return resolver.wanted(
        [each._replace(extras=()) if each.name in pages else each for each in requirements]
    )


def _unreachable_extras(wanted: Sequence[Wanted], run: Install) -> Iterator[tuple[str, str]]:
    """Yield each package whose extra needs a page of links that is not given, with that page.

    pip then falls back to a release without the extra, or fails if a specifier forbids that.
    """
    urls = " ".join(url for _, url in run.sources.options)
    free = {each.requirement.name for each in wanted if not each.requirement.specifier}
    for each in wanted:
        if each.required_by and "+" in each.requirement.specifier and each.required_by[0] in free:
            release = release_of(each, run.site.python)
            if release and release.find_links not in urls and is_known(urls):
                yield each.required_by[0], release.find_links


def _record_unread(
    state: StageState, requirements: Sequence[Requirement], run: Install, has_evidence: bool
) -> None:
    for each in requirements:
        package = catalogue.find("pip", each.name)
        if package is None or not (package.of or package.build):
            # Where the table lists a release's GPU extras, it lists them all.
            listed = release.extras if (release := releases.resolve(each.name)) else {}
            known = {*dict(catalogue.with_extras(package or Package(), each.extras)), *listed}
            extras = [extra for extra in each.extras if extra not in known]
            if each.url and package is None and release is None:
                is_suspect = mentions_gpus(" ".join((each.url, *extras)))
                state.unread(each.span, f"{each.url} is not in the project", is_suspect)
                state.has_unseen_packages = True
                state.has_unnamed_wheels |= "*.whl" in each.url
            elif mentions_gpus(" ".join(extras)) and not mentions_gpus(" ".join(listed)):
                what = f"the extras of {each.name}[{','.join(extras)}] cannot be followed"
                state.unread(each.span, what, True)
        if each.url:
            state.gap(each.span, f"{each.name} comes from a URL or a file, which is not read")
    has_evidence |= any(each.is_evidence for each in run.site.packages(state).values())
    for option, url in run.sources.options:
        if (flavour := flavour_of(url)) and flavour.kind == "gpu" and not has_evidence:
            state.unread(run.span, f"what comes from {url} is not known", True)
        elif url.startswith("/") and not as_folder(state.files.get(url)).project:
            continue  # The build has made these wheels itself.
        elif not (flavour or is_default_index(url) or option == "--no-index"):
            state.gap(run.span, f"the packages that {option} offers are not read")


def _install_one(
    state: StageState, requirement: Requirement, new: InstalledPackage, run: Install
) -> bool:
    """Install a package unless the installed one is kept. Return whether `new` was installed."""

    def add(package: InstalledPackage) -> None:
        run.site.uninstall(state, {package.name}, None)
        run.site.add(state, state.announce(package))

    present = run.site.packages(state)
    old = present.get(new.name)
    if old is None:
        # A dependency on a framework is satisfied by any build of that framework.
        others = [each for each in present.values() if each.framework == new.framework != ""]
        if new.indirect and new.kind == "either" and others and not run.resolved:
            return False
        add(new)
        return True
    if old.supply and new.supply and old.required_by:  # `old` stands for several of torch's wheels
        libraries = old.supply.libraries | new.supply.libraries
        supply = new.supply._replace(libraries=libraries)
        new = new._replace(supply=supply, supplies=old.supplies, required_by=old.required_by)
    replaces = _replaces(old, new, requirement, run)
    if replaces is False and old.indirect and old.kind == new.kind == "cpu" and not new.indirect:
        add(new._replace(release=old.release, assumption=old.assumption))  # now a direct request
        return False
    if replaces is False and old.kind == "either" and old.supplies and new.supplies and new.chosen:
        kept = new._replace(cuda=None, release=old.release, platform=old.platform)
        add(kept._replace(assumption=old.assumption) if old.certain else kept)  # now deliberate
    elif replaces is False and (old.certain or old.kind == new.kind or old.command == run.span):
        if old.command != run.span and not requirement.indirect and old.kind != new.kind:
            state.remark("note", new.span, f"{new.name} is already installed, and stays")
            if old.kind == "cpu" and new.kind == "gpu" and new.chosen and new.certain:
                _mark_as_unwanted(state, old, new)
    elif (replaces and new.certain) or old.kind == new.kind:
        add(new if new.certain else new._replace(assumption=old.assumption))
        return True
    elif not (replaces is False and old.kind == "cpu" and new.kind == "either"):
        meaning = f"{new.name} may be this build or the one from {old.span}"
        add(new._replace(kind="either", meaning=meaning, release=None, platform="").doubted())
    return False


def _mark_as_unwanted(state: StageState, old: InstalledPackage, new: InstalledPackage) -> None:
    """Record that a CPU build stays, although a later install asks for a GPU build."""
    note = Note(
        new.span, f"this asks for a {new.platform} build, but the installed one satisfies it"
    )
    marked = old._replace(overridden_request=Intent(new.platform, note))
    state.files.rewrite_packages(lambda _, each: marked if each == old else each)


def _replaces(
    old: InstalledPackage, new: InstalledPackage, requirement: Requirement, run: Install
) -> bool | None:
    """Return whether `new` replaces `old`, or None if that depends on release dates."""
    if run.forces or (requirement.url and not requirement.indirect):
        return True
    if "+" in new.version:
        return old.version != new.version
    if run.upgrades and not requirement.indirect:
        is_same = version_of(new) and version_of(new) == version_of(old).partition("+")[0]
        return not is_same or new.kind == "gpu"
    if not requirement.specifier or new.version == old.version.partition("+")[0] != "":
        return False
    if version := version_of(old):
        return not versions.allows(requirement.specifier, version)
    if new.version:
        return None if requirement.indirect else True
    if not versions.has_upper_bound(requirement.specifier):
        return False
    # The installed package is the latest release, which a bound such as `<3` still allows.
    series = (catalogue.find("pip", requirement.name) or Package()).series
    return False if series and versions.allows(requirement.specifier, f"{series}.999") else None
