"""Which build of a package conda, mamba or micromamba installs."""

import re
from collections.abc import Sequence
from typing import NamedTuple, cast

from packaging.version import Version

from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.listing import Requirement
from labelcheck.images.from_dockerfile.environments import Site
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.builds import conda_builds
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.gpu_words import Kind, flavour_of
from labelcheck.knowledge.libraries import supplied_by
from labelcheck.source import Span

_FEEDSTOCKS = {"jax": "jaxlib"}
_TOOLKITS = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda-toolkit", "cuda")


class Solve(NamedTuple):
    site: Site
    libraries: Site  # for what is not a Python package
    span: Span
    channels: Sequence[str]  # the strongest first
    driver: str  # CONDA_OVERRIDE_CUDA: a build has no driver unless this pretends one
    dependencies: bool = True
    certain: bool = True


def install(state: StageState, requirements: Sequence[Requirement], run: Solve) -> None:
    toolkit = next((each for each in requirements if each.name in _TOOLKITS), None)
    best: dict[str, tuple[int, InstalledPackage]] = {}
    pending = [(each, "") for each in requirements]
    for requirement, bringer in pending:
        package = catalogue.find("conda", requirement.name)
        if package is None:
            package = Package(build="gpu")  # kept for its build string
        if package.brings and run.dependencies:
            names = ["pytorch" if name == "torch" else name for name in package.brings.split()]
            brought = requirement._replace(specifier="", build="", indirect=True)
            pending += [(brought._replace(name=name), requirement.name) for name in names]
        if package.build:
            installed = _build(requirement, package, bringer, toolkit, run)
            # A build string outranks a metapackage, and either outranks the solver's choice.
            rank = 2 * bool(flavour_of(requirement.build)) + (package.build != "solved")
            rank -= bool(bringer)
            if rank > best.get(installed.name, (-2,))[0]:
                best[installed.name] = rank, installed
    for rank, installed in best.values():
        old = run.site.packages(state).get(installed.name)
        if old and rank <= 0 and (old.manager == "conda" or old.kind == installed.kind):
            continue
        if old and old.kind != installed.kind and (not installed.certain or rank < 0):
            meaning = f"{installed.name} may be this build or the one from {old.span}"
            installed = installed._replace(kind="either", meaning=meaning, certain=False)
        is_library = installed.supplies and not installed.framework
        (run.libraries if is_library else run.site).add(state, state.announce(installed))


def _build(
    requirement: Requirement,
    package: Package,
    bringer: str,
    toolkit: Requirement | None,
    run: Solve,
) -> InstalledPackage:
    name = requirement.name
    cuda = _version(toolkit.specifier) if toolkit else None
    flavour = flavour_of(requirement.build)
    if flavour:
        kind, cuda = flavour.kind, flavour.cuda or cuda
        meaning = f"is {flavour}, by its build string {requirement.build}"
    elif package.build == "solved":
        kind, meaning = _solved(requirement, toolkit, run)
    else:
        kind = cast(Kind, package.build)
        meaning = "serves CPUs and GPUs alike" if kind == "either" else f"is a {kind.upper()} build"
        meaning = "holds GPU libraries" if package.library else meaning
    supplies = package.supplies or ("cuda cudnn" if package.of and kind != "cpu" else "")
    return InstalledPackage(
        package.alias or name,
        kind,
        requirement.span,
        f"conda's {name}{f', which {bringer} brings,' * bool(bringer)} {meaning}",
        package.of,
        "" if name in _TOOLKITS or name == "cpuonly" else versions.pinned(requirement.specifier),
        cuda if kind == "gpu" else None,
        supplies=frozenset(supplies.split()),
        certain=run.certain and requirement.certain,
        chosen=bool(flavour) or "cpu" in name,
        indirect=requirement.indirect,
        follows=package.follows,
        takes_plugins=package.plugins,
        manager="conda",
        command=run.span,
        specifier=requirement.specifier,
        platform=flavour.platform if flavour and kind == "gpu" else "",
        supply=supplied_by("conda", name, requirement.specifier),
        required_by=(bringer,) * bool(bringer),
    )


def _solved(requirement: Requirement, toolkit: Requirement | None, run: Solve) -> tuple[Kind, str]:
    named = [requirement.registry] if requirement.registry else run.channels
    channels = [channel.rstrip("/").rpartition("/")[2] for channel in named]
    if requirement.name == "pytorch" and any(each.startswith("pytorch") for each in channels):
        if "conda-forge" not in channels[:1]:
            return _from_pytorch_channel(requirement, toolkit)
        if not (toolkit and toolkit.name == "pytorch-cuda") or requirement.specifier:
            return "either", "may be a CPU or a CUDA build: nothing pins either"
    if run.driver:
        builds = conda_builds(
            "conda-forge", _FEEDSTOCKS.get(requirement.name, requirement.name), _pin(requirement)
        )
        driver = _version(f"=={run.driver}.0")
        is_capped = "<" in requirement.specifier or "*" in requirement.specifier
        if builds and driver and not is_capped and not builds.installable(driver):
            return "cpu", f"is a CPU build: it has none for CONDA_OVERRIDE_CUDA={run.driver}"
        return "gpu", "is a CUDA build, since CONDA_OVERRIDE_CUDA stands in for a driver"
    if next((c for c in channels if c in ("conda-forge", "defaults", "main")), "") == "conda-forge":
        return "cpu", "is a CPU build: conda finds no GPU driver during a build"
    return "either", "may be a CPU or a CUDA build: nothing pins either"


def _from_pytorch_channel(
    requirement: Requirement, toolkit: Requirement | None
) -> tuple[Kind, str]:
    if toolkit is None:
        return "either", "may be a CPU or a CUDA build: nothing pins either"
    builds, cuda = (
        conda_builds("pytorch", "pytorch", _pin(requirement)),
        _version(toolkit.specifier),
    )
    is_settled = _pin(requirement) or not re.search(
        "[<*=]", requirement.specifier.replace(">=", "")
    )
    if (
        toolkit.name == "pytorch-cuda"
        and builds
        and cuda
        and is_settled
        and cuda not in builds.cudas
    ):
        return "cpu", "is a CPU build: that release has none for pytorch-cuda {}.{}".format(*cuda)
    return "gpu", f"is a CUDA build, to go with {toolkit.name}"


def _pin(requirement: Requirement) -> Version | None:
    pin = versions.pinned(requirement.specifier.removesuffix(".*"))
    return Version(pin) if pin else None


def _version(specifier: str) -> tuple[int, int] | None:
    match = re.match(r"==(\d{1,2})\.(\d)", specifier)
    return (int(match[1]), int(match[2])) if match else None
