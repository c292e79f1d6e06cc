"""Works out which build of each package conda, mamba, micromamba or pixi installs."""

import posixpath
import re
from typing import cast

from packaging.version import Version

from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.conda import Environment
from labelcheck.formats.dependencies.requirements import Requirement
from labelcheck.images.facts import InstalledPackage, Installer, unchecked_release
from labelcheck.images.from_dockerfile.environments import USUAL_CONDA_ROOT, Site
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.cards import conda_cudas
from labelcheck.knowledge.catalogue import Package
from labelcheck.knowledge.cuda import supplied_by
from labelcheck.knowledge.gpu_words import Kind, flavour_of

_UNDECIDED: tuple[Kind, str] = ("either", "may be a CPU or a CUDA build: nothing pins either")
_MEANINGS = {
    "cpu": "is a CPU build",
    "gpu": "is a GPU build",
    "either": "serves CPUs and GPUs alike",
}
_FEEDSTOCKS = {"jax": "jaxlib"}
_TOOLKITS = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda-toolkit", "cuda")


class Solver:
    """Chooses the builds for one install. The environment's channels come in order of priority."""

    def __init__(self, call: Invocation, environment: Environment) -> None:
        self.call = call
        self.environment = environment
        # A build has no GPU driver, unless one of these tells the solver to assume one.
        self.driver = environment.driver or call.env.get("CONDA_OVERRIDE_CUDA", "")
        self.toolkit = next((each for each in environment.packages if each.name in _TOOLKITS), None)

    def install(self, prefix: str, site: Site) -> None:
        """Put the Python packages in `site`, and native libraries under `prefix`."""
        state, libraries = self.call.state, Site(f"{prefix}/lib", alternatives=site.alternatives)
        installer = self._installer(prefix, site.python)
        for rank, new in self._ranked_builds():
            new = new._replace(installer=installer)
            old = site.packages(state).get(new.name)
            if old and rank <= 0 and (old.manager == "conda" or old.kind == new.kind):
                continue
            if old and old.kind != new.kind and (not new.certain or rank < 0):
                meaning = f"{new.name} may be this build or the one from {old.span}"
                new = new._replace(kind="either", meaning=meaning).doubted()
            is_library = new.supplies and not new.framework
            (libraries if is_library else site).add(state, state.announce(new))

    def _installer(self, prefix: str, python: str) -> Installer:
        """Return how to install more into an environment."""
        program, (folder, name) = self.call.words[0], posixpath.split(prefix)
        if self.call.command.program in ("pixi", "conda-lock"):
            return Installer(self.call.command.program, python=python, reads_project=True)
        option = ("-n", name) if folder.endswith("/envs") else ("-p", prefix)
        if prefix == (self.call.state.conda_root or USUAL_CONDA_ROOT):
            option = ("-n", "base")
        return Installer(program, (option,), python=python)

    def _ranked_builds(self) -> list[tuple[int, InstalledPackage]]:
        """Return the build of each package, with a rank for how firmly that build was requested."""
        best: dict[str, tuple[int, InstalledPackage]] = {}
        pending = [(each, "") for each in self.environment.packages]
        for requirement, parent in pending:
            # A package that the table lacks was only kept for its GPU build string.
            package = catalogue.find("conda", requirement.name) or Package(build="gpu")
            if not self.environment.resolved:
                names = ["pytorch" if name == "torch" else name for name in package.brings.split()]
                brought = requirement._replace(specifier="", build="", indirect=True)
                pending += [(brought._replace(name=name), requirement.name) for name in names]
            if package.build:
                build = self._build(requirement, package, parent)
                # A build string outranks a metapackage, and either outranks the solver's choice.
                rank = (2 if flavour_of(requirement.build) else 0) + (package.build != "solved")
                if parent:
                    rank -= 1
                if rank > best.get(build.name, (-2,))[0]:
                    best[build.name] = rank, build
        return list(best.values())

    def _build(self, requirement: Requirement, package: Package, parent: str) -> InstalledPackage:
        name, specifier = requirement.name, requirement.specifier
        if name == "cpuonly":  # It only picks the build of the pytorch that is asked for beside it.
            beside = (each for each in self.environment.packages if each.name == "pytorch")
            specifier = next(beside, requirement).specifier
        cuda = _version(self.toolkit.specifier) if self.toolkit else None
        if flavour := flavour_of(requirement.build):
            kind, cuda = flavour.kind, flavour.cuda or cuda
            meaning = f"is {flavour}, by its build string {requirement.build}"
        elif package.build == "solved":
            kind, meaning = self._solve(requirement)
        else:
            kind = cast(Kind, package.build)
            meaning = "holds GPU libraries" if package.library else _MEANINGS[kind]
        subject = f"{name}, which {parent} brings," if parent else name
        supplies = package.supplies or ("cuda cudnn" if package.of and kind != "cpu" else "")
        unchecked = unchecked_release(name, specifier, package.checked, requirement.span)
        return InstalledPackage(
            name=package.alias or name,
            kind=kind,
            span=requirement.span,
            meaning=f"conda's {subject} {meaning}",
            framework=package.of,
            version="" if name in (*_TOOLKITS, "cpuonly") else versions.pinned(specifier),
            cuda=cuda if kind == "gpu" else None,
            supplies=frozenset(supplies.split()),
            assumption=None if flavour or package.covers(specifier) else unchecked,
            chosen=bool(flavour) or "cpu" in name,
            indirect=requirement.indirect,
            follows=package.follows,
            takes_plugins=package.plugins,
            manager="conda",
            command=self.call.span,
            specifier=specifier,
            platform=flavour.platform if flavour and kind == "gpu" else "",
            supply=supplied_by("conda", name, specifier),
            required_by=(parent,) if parent else (),
        ).doubted(unless=self.call.command.certain and requirement.certain)

    def _solve(self, requirement: Requirement) -> tuple[Kind, str]:
        """Return the kind of build that the solver picks by itself, and the reason in words."""
        name, toolkit = requirement.name, self.toolkit
        named = [requirement.registry] if requirement.registry else self.environment.channels
        channels = [channel.rstrip("/").rpartition("/")[2] for channel in named]
        if name == "pytorch" and any(each.startswith("pytorch") for each in channels):
            if "conda-forge" not in channels[:1]:
                return _from_pytorch_channel(requirement, toolkit) if toolkit else _UNDECIDED
            if not (toolkit and toolkit.name == "pytorch-cuda") or requirement.specifier:
                return _UNDECIDED
        if self.driver:
            driver, feedstock = _version(f"=={self.driver}.0"), _FEEDSTOCKS.get(name, name)
            cudas = driver and conda_cudas("conda-forge", feedstock, _pin(requirement), driver)
            is_capped = "<" in requirement.specifier or "*" in requirement.specifier
            if cudas == [] and not is_capped:
                return "cpu", f"is a CPU build: it has none for CONDA_OVERRIDE_CUDA={self.driver}"
            return "gpu", "is a CUDA build, since CONDA_OVERRIDE_CUDA stands in for a driver"
        general = [each for each in channels if each in ("conda-forge", "defaults", "main")]
        if general[:1] == ["conda-forge"]:
            return "cpu", "is a CPU build: conda finds no GPU driver during a build"
        return _UNDECIDED


def _from_pytorch_channel(requirement: Requirement, toolkit: Requirement) -> tuple[Kind, str]:
    pin, cuda = _pin(requirement), _version(toolkit.specifier)
    is_settled = pin or not re.search("[<*=]", requirement.specifier.replace(">=", ""))
    cudas = conda_cudas("pytorch", "pytorch", pin) if is_settled else None
    if toolkit.name == "pytorch-cuda" and cudas is not None and cuda and cuda not in cudas:
        return "cpu", "is a CPU build: that release has none for pytorch-cuda {}.{}".format(*cuda)
    return "gpu", f"is a CUDA build, to go with {toolkit.name}"


def _pin(requirement: Requirement) -> Version | None:
    pin = versions.pinned(requirement.specifier.removesuffix(".*"))
    return Version(pin) if pin else None


def _version(specifier: str) -> tuple[int, int] | None:
    match = re.match(r"==(\d{1,2})\.(\d)", specifier)
    return (int(match[1]), int(match[2])) if match else None
