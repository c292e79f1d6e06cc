"""Models where things are installed: Python and conda environments, and native libraries."""

import posixpath
import re
from collections.abc import Container, Mapping
from typing import NamedTuple

from labelcheck.findings import Note
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.files.entries import (
    Folder,
    Link,
    Opaque,
    UnseenFile,
    as_folder,
)
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.nvidia_wheels import nvidia_wheels
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.knowledge import catalogue, releases
from labelcheck.knowledge.gpu_words import PLATFORMS, Kind
from labelcheck.source import Span

SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
VENV, CONDA = "pyvenv.cfg", "conda-meta"  # the entries that mark a folder as an environment
USUAL_CONDA_ROOT = "/opt/conda"
_LIBRARIES = "/usr/lib/x86_64-linux-gnu"
_TOOLKIT_VERSION = re.compile(r"(?<!\d)(\d\d?)-(\d)$")
_ROCM = re.compile(r"roc|hip|miopen|rccl|migraphx")
# Where a GPU stack has more files than are modelled, and where an unknown base has no GPU files.
_STACK_FOLDERS = ("/opt", "/usr/bin", "/usr/local/bin", _LIBRARIES, "/usr/lib64")
_TOOL_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/share", "/etc")


class Site(NamedTuple):
    """The folder that an installer fills."""

    folder: str
    shared: tuple[str, ...] = ()  # other folders, whose packages count as installed
    alternatives: tuple[str, ...] = ()  # where packages may really go, if `folder` is a guess
    holds_wheels: bool = False
    python: str = ""  # the Python version, if it is known

    def packages(self, state: StageState) -> dict[str, InstalledPackage]:
        folders = (as_folder(state.files.get(each)) for each in (*self.shared, self.folder))
        return {
            each.name: each
            for folder in folders
            for each in folder.entries.values()
            if isinstance(each, InstalledPackage) and each.is_wheel == self.holds_wheels
        }

    def add(self, state: StageState, package: InstalledPackage) -> None:
        """Put a package in the folder, in place of any package of the same name."""
        name = re.sub(r"\W+", "_", package.name).strip("_")
        path = posixpath.join(self.folder, f"{name}-*.whl" if self.holds_wheels else name)
        state.files.put(path, package._replace(is_wheel=self.holds_wheels))
        if package.kind != "cpu":
            for folder in self.alternatives:
                note = Note(package.span, f"{package.name} may have been installed in {folder}")
                state.files.scatter(folder, [Opaque(note, latent=True)])

    def uninstall(
        self, state: StageState, names: Container[str], span: Span | None, certain: bool = True
    ) -> None:
        unwanted = [each for name, each in self.packages(state).items() if name in names]
        state.uninstall(unwanted, (self.folder, *self.shared), span, certain)


def site_packages(prefix: str) -> str:
    # Debian's own Python calls it dist-packages.
    if prefix in SYSTEM_PREFIXES:
        return "/usr/local/lib/python3*/*-packages"
    return f"{prefix}/lib/python3*/site-packages"


def create(state: StageState, prefix: str, kind: str, is_new: bool = False) -> None:
    """Mark `prefix` as an environment. `is_new` says that the build makes it from nothing."""
    if prefix not in SYSTEM_PREFIXES and (is_new or not exists(state, prefix)):
        state.files.graft(prefix, Folder({kind: UnseenFile()}, is_new=is_new))
        if state.base.holds and not is_new:  # It comes with the base, and may hold the frameworks.
            state.settings.seeing_system |= {prefix}


def exists(state: StageState, prefix: str) -> bool:
    entries = as_folder(state.files.get(prefix)).entries
    return entries.get(VENV) is not None or entries.get(CONDA) is not None


def activation(state: StageState, env: Mapping[str, str], prefix: str, kind: str) -> dict[str, str]:
    """Return the variables that activating an environment sets, and record that it exists."""
    create(state, prefix, kind)
    own = {"VIRTUAL_ENV": prefix} if kind == VENV else {}
    return {"PATH": f"{prefix}/bin:{env.get('PATH', '')}", **own}


def add_library(state: StageState, package: InstalledPackage) -> None:
    """Install a package of the distribution where Debian and NVIDIA put its libraries."""
    files, name = state.files, package.name
    state.has_gpu_stack = True
    version = _TOOLKIT_VERSION.search(name)
    if version or name.startswith("cuda"):
        toolkit = f"/usr/local/cuda-{version[1]}.{version[2]}" if version else "/usr/local/cuda*"
        files.scatter(f"{toolkit}/targets/x86_64-linux/lib", [package])
        files.put(f"{toolkit}/lib64", Link("targets/x86_64-linux/lib"))
        if version:
            for alias in ("/usr/local/cuda", f"/usr/local/cuda-{version[1]}"):
                if files.get(alias, follow=False) is None:
                    files.put(alias, Link(toolkit))
    elif _ROCM.match(name):
        files.scatter("/opt/rocm*/lib", [package])
    else:
        stem = re.split(r"[^a-z]", name.removeprefix("lib"))[0]
        files.scatter(f"{_LIBRARIES}/lib{stem}*.so*", [package])
    if files.get("/lib") is None:
        files.put("/lib", Link("usr/lib"))
    note = Note(package.span, f"the files of {name} may be among those that are copied")
    folders = _STACK_FOLDERS if package.manager == "base" else (_LIBRARIES, "/usr/lib64")
    for folder in folders:
        files.scatter(folder, [Opaque(note, latent=True)])


def add_base(state: StageState, span: Span) -> None:
    """Add what an external base image is known to contain."""
    base = state.base
    message = state.base_note.message
    state.remark("either" if base.verdict == "unknown" else base.verdict, span, message)
    if base.verdict != "cpu":
        state.gap(span, message)
    if base.forge or base.has_conda:
        state.python = state.conda_root = USUAL_CONDA_ROOT
        create(state, USUAL_CONDA_ROOT, CONDA)
    if base.venv:
        state.python = base.venv
        create(state, base.venv, VENV)
    if base.verdict == "unknown":
        state.files.scatter("/", [Opaque(state.base_note, latent=True)])
        for folder in _TOOL_FOLDERS:
            state.files.graft(folder, Folder(is_new=True))
    elif base.verdict == "gpu":
        toolkit = "cuda-{}-{}".format(*base.cuda) if base.cuda else "cuda"
        libraries = {"rocm" if base.vendor == "amd" else toolkit: "cuda", "cudnn": "cudnn"}
        library = InstalledPackage("", "gpu", span, message, cuda=base.cuda, manager="base")
        for name, supplied in libraries.items():
            supplies = frozenset({supplied}.intersection(base.supplies))
            if supplies or supplied == "cuda":
                add_library(state, library._replace(name=name, supplies=supplies))
    kind: Kind = "gpu" if base.verdict == "gpu" else "cpu"
    for name in base.holds:
        framework = (catalogue.find("pip", name) or catalogue.Package()).of
        meaning = f"the base holds a {kind.upper()} build of {name}"
        package = InstalledPackage(
            name,
            kind,
            span,
            meaning,
            framework,
            version=base.held_version if name == base.holds[0] else "",
            cuda=base.cuda,
            chosen=True,
            is_preinstalled=True,
            platform=PLATFORMS.get(base.vendor, ""),
        )
        site = Site(site_packages(state.python), alternatives=(USUAL_CONDA_ROOT,))
        site.add(state, package)
        if base.has_wheels and base.cuda:
            release = releases.resolve(name, "=={}+cu{}{}".format(package.version, *base.cuda))
            for wheel in nvidia_wheels(package._replace(release=release)):
                Site(site.folder).add(state, wheel)


def prefix_of(program: str) -> str:
    """Return a program's environment, such as `/opt/venv` for `/opt/venv/bin/pip`."""
    return absolute(program, "../..")
