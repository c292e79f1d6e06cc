"""What pip, uv or Poetry puts in an environment, and whether it replaces what is there."""

from collections.abc import Collection, Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.listing import Requirement
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.installers.compilers import compiler_cuda
from labelcheck.images.from_dockerfile.installers.python.distributions import (
    Install,
    builds_of,
    nvidia_wheels,
)
from labelcheck.images.from_dockerfile.installers.python.resolution import (
    Resolver,
    Wanted,
    release_of,
    version_of,
)
from labelcheck.images.from_dockerfile.model import InstalledPackage, Intent
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.gpu_words import backend_switch, flavour_of, mentions_gpus
from labelcheck.knowledge.releases import Release
from labelcheck.source import Span
from labelcheck.unknowns import is_known


def install(state: StageState, requirements: Sequence[Requirement], run: Install) -> None:
    resolver = Resolver(
        python=run.site.python,
        index_name=run.sources.torch_index,
        constraints=run.constraints,
        kept={} if run.forces or run.upgrades else run.site.packages(state),
        follows_dependencies=run.dependencies and not run.resolved,
    )
    wanted = _resolved(state, resolver, requirements, run)
    arriving = [(each.requirement, new) for each in wanted for new in builds_of(each, run)]
    compiled = {each.requirement.name for each in wanted if each.package.compiled}
    # A frozen list names the libraries that plain torch pulls in; they say no more than it does.
    frozen = {new.span.path for _, new in arriving if new.kind == "either" and new.supplies}
    # Where two packages share their files, the CPU one is taken to come last.
    for requirement, new in sorted(arriving, key=lambda pair: pair[1].kind == "cpu"):
        if not new.framework and new.span.path in frozen - {run.span.path}:
            new = new._replace(indirect=bool(new.supplies) or new.indirect)
        if new.kind == "gpu" and new.platform == "CUDA" and new.name in compiled and not new.cuda:
            new = new._replace(cuda=compiler_cuda(state))
        if state.has_unseen_packages and new.indirect and not (run.forces or new.version):
            new = new._replace(release=None)  # an unseen package may have brought any release
        new = _with_intent(state, new)
        has_arrived = _settle(state, requirement, new, run)
        if resolver.follows_dependencies:
            # One that stays gets the dependencies that it lacks, as after `--no-deps`.
            present = run.site.packages(state)
            for wheel in nvidia_wheels(new if has_arrived else present.get(new.name, new)):
                if has_arrived or (new.name in present and wheel.name not in present):
                    run.site.add(state, wheel)
    is_explained = any(new.is_evidence for _, new in arriving)
    _list_unread(state, requirements, run, is_explained)
    switch = backend_switch(run.sources.build_flags)
    if switch and not any(each.package.compiled for each in wanted):
        state.unread(run.span, f"what {switch[0]} compiles is not known", True)


def _with_intent(state: StageState, new: InstalledPackage) -> InstalledPackage:
    """Remember a CPU build that is asked for, and mark a default build that comes after one."""
    if new.kind == "cpu" and new.chosen and new.certain and new.framework:
        note = Note(new.span, f"it asks for the CPU build of {new.name}")
        state.cpu_choices[new.name] = Intent("CPU", note)
    elif new.kind == "either" and not new.chosen:
        return new._replace(overridden_request=state.cpu_choices.get(new.name))
    return new


def uninstall(
    state: StageState, site: Site, names: Collection[str], span: Span, certain: bool
) -> None:
    """The NVIDIA wheels that a framework brought stay behind, and are marked as unwanted."""
    present = site.packages(state).values()
    owners = [e for e in present if e.name in names and e.release and e.release.ships == "wheels"]
    site.uninstall(state, names, span, certain)
    if owners and certain:
        intent = Intent("CPU", Note(span, f"it removes {owners[0].name}, and keeps no GPU build"))
        left = [each for each in present if each.supply and each.indirect]
        state.files.rewrite(
            lambda _, each: (
                each._replace(overridden_request=intent)
                if isinstance(each, InstalledPackage) and each in left
                else each
            )
        )


def _resolved(
    state: StageState, resolver: Resolver, requirements: Sequence[Requirement], run: Install
) -> list[Wanted]:
    wanted = resolver.wanted(requirements)
    pages = {} if run.resolved else dict(_extras_out_of_reach(wanted, run))
    if not pages:
        return wanted
    for each in requirements:
        if each.name in pages:
            why = f"the CUDA builds are listed only in {pages[each.name]}, so pip drops this extra"
            state.remark("note", each.span, why)
    return resolver.wanted(
        [each._replace(extras=()) if each.name in pages else each for each in requirements]
    )


def _extras_out_of_reach(wanted: Sequence[Wanted], run: Install) -> Iterator[tuple[str, str]]:
    """Each package whose extra needs a page of links that is not given, with that page.

    pip then goes back to a release that lacks the extra. Where a specifier forbids that, it fails.
    """
    urls = " ".join(url for _, url in run.sources.options)
    free = {each.requirement.name for each in wanted if not each.requirement.specifier}
    for each in wanted:
        if each.required_by and "+" in each.requirement.specifier and each.required_by[0] in free:
            release = release_of(each, run.site.python)
            if release and release.find_links not in urls and is_known(urls):
                yield each.required_by[0], release.find_links


def _list_unread(
    state: StageState, requirements: Sequence[Requirement], run: Install, is_explained: bool
) -> None:
    for each in requirements:
        package = catalogue.find("pip", each.name)
        if package is None or not (package.of or package.build):
            known = {*dict(catalogue.with_extras(package or Package(), each.extras))}
            known.update(release.extras if (release := releases.resolve(each.name)) else ())
            extras = [extra for extra in each.extras if extra not in known]
            if each.url and package is None and release is None:
                mention = mentions_gpus(" ".join((each.url, *extras)))
                state.unread(each.span, f"{each.url} is not in the project", mention)
                state.has_unseen_packages = True
                state.has_unnamed_wheels |= "*.whl" in each.url
            elif mentions_gpus(" ".join(extras)) and not (release and _has_gpu_extras(release)):
                what = f"the extras of {each.name}[{','.join(extras)}] cannot be followed"
                state.unread(each.span, what, True)
    for _, url in () if is_explained or _holds_builds(state, run.site) else run.sources.options:
        if (flavour := flavour_of(url)) and flavour.kind == "gpu":
            state.unread(run.span, f"what comes from {url} is not known", True)
    for each in requirements:
        if each.url:
            state.gap(each.span, f"{each.name} comes from a URL or a file, which is not read")
    for option, url in run.sources.options:
        if option == "--find-links" and "://" in url and not flavour_of(url):
            state.gap(run.span, "the wheels that --find-links offers are not read")


def _has_gpu_extras(release: Release) -> bool:
    """The table then lists them all, so any other does not exist."""
    return mentions_gpus(" ".join(release.extras))


def _holds_builds(state: StageState, site: Site) -> bool:
    return any(each.is_evidence for each in site.packages(state).values())


def _settle(
    state: StageState, requirement: Requirement, new: InstalledPackage, run: Install
) -> bool:
    """Install a package, unless the one there stays. Returns whether this very one arrived."""

    def add(package: InstalledPackage) -> None:
        run.site.uninstall(state, {package.name}, None)
        run.site.add(state, state.announce(package))

    present = run.site.packages(state)
    old = present.get(new.name)
    if old is None:
        # A package that only asks for a framework is content with any build of it.
        others = [each for each in present.values() if each.framework == new.framework != ""]
        if new.indirect and new.kind == "either" and others and not run.resolved:
            return False
        add(new)
        return True
    if old.supply and new.supply and old.required_by:  # it also models torch's other wheels
        libraries = old.supply.libraries | new.supply.libraries
        supply = new.supply._replace(libraries=libraries)
        new = new._replace(supply=supply, supplies=old.supplies, required_by=old.required_by)
    replaces = _replaces(old, new, requirement, run)
    if replaces is False and old.indirect and old.kind == new.kind == "cpu" and not new.indirect:
        add(new._replace(release=old.release, certain=old.certain))  # now it is asked for
        return False
    if replaces is False and old.kind == "either" and old.supplies and new.supplies and new.chosen:
        add(new._replace(cuda=None, release=old.release, platform=old.platform))  # now it is meant
    elif replaces is False and (old.certain or old.kind == new.kind or old.command == run.span):
        if old.command != run.span and not requirement.indirect and old.kind != new.kind:
            state.remark("note", new.span, f"{new.name} is already installed, and stays")
    elif (replaces and new.certain) or old.kind == new.kind:
        add(new._replace(certain=new.certain or old.certain))
        return True
    elif not (replaces is False and old.kind == "cpu" and new.kind == "either"):
        meaning = f"{new.name} may be this build or the one from {old.span}"
        add(new._replace(kind="either", meaning=meaning, certain=False, release=None, platform=""))
    return False


def _replaces(
    old: InstalledPackage, new: InstalledPackage, requirement: Requirement, run: Install
) -> bool | None:
    """pip keeps a version that satisfies the request. None if that turns on release dates."""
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
    if not any(sign in requirement.specifier for sign in ("<", "~=", "==")):
        return False
    # What is there is the latest release, which a bound such as `<3` still allows.
    series = (catalogue.find("pip", requirement.name) or Package()).series
    return False if series and versions.allows(requirement.specifier, f"{series}.999") else None
