"""Describes what an image's binaries and Python packages are, in the terms of `ImageFacts`."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.images.facts import Binary, InstalledPackage, Installer
from labelcheck.images.from_archive.model import File, ImageFiles
from labelcheck.images.from_archive.stack.environments import PythonEnvironment, distributions
from labelcheck.images.from_archive.stack.history import History
from labelcheck.images.from_archive.stack.search import Process, is_stub
from labelcheck.images.from_archive.stack.trials import TrialResult
from labelcheck.knowledge import catalogue
from labelcheck.knowledge.bases import BaseImage
from labelcheck.knowledge.binaries import major_cudas, platform_of, sonames_for
from labelcheck.knowledge.cuda import Supply, dotted, library_names, supplied_by
from labelcheck.knowledge.gpu_words import Kind

_RUNTIMES = {"nvidia": "libcudart.so.*", "amd": "libamdhip64.so.*"}
_IN_PACKAGE = re.compile(r"-packages/|/pkgs/|/\.cache/")
_RUNTIME_VERSION = re.compile(r"libcudart\.so\.(\d+)\.(\d+)\.\d+")


def framework_package(result: TrialResult, history: History) -> InstalledPackage:
    component, build = result.component, result.loading.build
    framework, environment = component.framework, component.environment
    kind: Kind = "either" if framework.serves_cpus else "gpu"
    if component.is_extension:
        kind = "gpu" if catalogue.is_only_for_gpus(component.name) else "either"
    file = build.file.file if build.file else component.roots[-1]
    flavour = f"{build.platform or 'CPU'} {dotted(build.cuda)}".strip()
    subject = f"{component.name} {component.version}".strip()
    meaning = f"{subject} is built for {flavour}: {file.path}"
    if component.lost:
        kind, meaning = "either", f"{subject} is recorded as installed, but its files are gone"
    elif not build.platform:
        kind = "cpu"
        if component.masked:
            meaning += f" is its file, and not that of {' or '.join(component.masked)}"
    note = history.note(file, meaning)
    return InstalledPackage(
        component.name,
        kind,
        note.span,
        note.message,
        framework.name,
        component.version,
        build.cuda or None,
        assumption=component.assumption,
        manager=component.manager,
        installer=_installer(history.image.files, environment, component.manager),
        platform=build.platform,
        lacks_dependencies=component.brings_libraries and bool(result.loading.missing),
        binary=Binary(file.path, component.site, tuple(map(str, build.code))),
    )


def _installer(files: ImageFiles, environment: PythonEnvironment | None, manager: str) -> Installer:
    if environment is None:
        return Installer("")
    if manager == "conda":
        return Installer("conda", (("-p", environment.prefix),), python=environment.version)
    is_venv = files.entry(f"{environment.prefix}/pyvenv.cfg")
    has_pip = any(files.entry(f"{site}/pip") for site in environment.sites)
    program = "uv pip" if is_venv and not has_pip else "pip"
    is_default = environment.prefix in ("", "/usr", "/usr/local") and program == "pip"
    return Installer(program, (), "" if is_default else environment.prefix, environment.version)


def other_packages(
    history: History, environments: Sequence[PythonEnvironment], known: Sequence[InstalledPackage]
) -> Iterator[InstalledPackage]:
    """Yield the other Python packages that bear on GPUs, such as NVIDIA's wheels."""
    files, seen = history.image.files, {(e.name, e.binary and e.binary.site) for e in known}
    for environment in environments:
        for name, version, folder in distributions(files, environment.sites):
            entry = catalogue.find("pip", name)
            if not (entry and (entry.build or entry.of)) or (name, folder.folder) in seen:
                continue
            seen.add((name, folder.folder))
            supply = supplied_by("pip", name, version) if entry.library else None
            place = posixpath.join(folder.folder, supply.folder) if supply else ""
            if entry.library and not (place and any(files.children(place, "lib*.so*"))):
                continue
            note = history.note(folder, f"{name} {version} is in {folder.folder}")
            is_part = (
                entry.library
                or entry.follows
                or any(e.framework == entry.of for e in known if entry.of)
            )
            yield InstalledPackage(
                name,
                "cpu" if entry.build == "cpu" else "gpu" if entry.build == "gpu" else "either",
                note.span,
                note.message,
                entry.of,
                version,
                indirect=bool(is_part),
                installer=_installer(files, environment, "pip"),
                supply=supply,
            )


def system_packages(history: History, process: Process) -> Iterator[InstalledPackage]:
    """Yield NVIDIA's libraries that any program would find, and cuda-compat. Advice uses them."""
    present = {each.name for each in history.image.files.find("lib[cn][uv]*.so.*")}
    found = {name for name in present if platform_of(name) and process.find(name)}
    cudnn = next((major for major in (9, 8, 7) if f"libcudnn.so.{major}" in found), None)
    for cuda in major_cudas():
        stems = library_names("toolkit cupti")
        held = {each for each in stems if not found.isdisjoint(sonames_for(each, cuda))}
        if "cublas" in held:
            nvcc = any(history.image.files.glob("/usr/local/cuda*/bin/nvcc"))
            libraries = frozenset(held | {"cudnn"} if cudnn else held)
            yield InstalledPackage(
                f"cuda-libraries-{cuda}",
                "gpu",
                history.locate(None),
                f"the loader finds the libraries of CUDA {cuda}",
                indirect=True,
                manager="system",
                supply=Supply(libraries, (cuda,), cudnn, nvcc, ""),
            )
    for file in list(history.image.files.glob("/usr/local/cuda*/compat/lib*"))[:1]:
        note = history.note(file, f"cuda-compat is in {file.folder}")
        yield InstalledPackage("cuda-compat", "either", *note, indirect=True, manager="system")


def system_of(history: History) -> tuple[BaseImage, Note | None]:
    """Return what an image holds outside Python's and conda's packages, and a note on it."""
    files = history.image.files
    runtimes = {
        vendor: found
        for vendor, pattern in _RUNTIMES.items()
        if (found := [each for each in files.find(pattern) if _is_of_system(each, files)])
    }
    if not runtimes:
        return BaseImage("cpu", "without GPU libraries", supplies=(), libraries=frozenset()), None
    first = next(iter(runtimes.values()))[0]
    matches = [_RUNTIME_VERSION.fullmatch(each.name) for each in runtimes.get("nvidia", ())]
    cudas = [(int(match[1]), int(match[2])) for match in matches if match]
    base = BaseImage("gpu", "with a GPU runtime", cuda=max(cudas, default=None))
    if len(runtimes) == 1:
        base = base._replace(vendor="nvidia" if "nvidia" in runtimes else "amd")
    return base, history.note(first, f"it has the runtime {first.path}")


def _is_of_system(file: File, files: ImageFiles) -> bool:
    if not file.elf or is_stub(file) or _IN_PACKAGE.search(file.path):
        return False
    prefix = re.sub(r"(/targets/[^/]+)?/lib(64)?$", "", file.folder)
    return files.entry(f"{prefix}/conda-meta") is None
