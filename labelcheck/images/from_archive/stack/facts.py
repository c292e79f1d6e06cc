"""Turns a built image into `ImageFacts`, the same that its Dockerfile would give."""

import posixpath
from collections.abc import Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.images.facts import (
    DriverShadow,
    EntryPoint,
    ImageFacts,
    InstalledPackage,
    PlacedValue,
    Shortfall,
)
from labelcheck.images.from_archive.model import BuiltImage, Elf
from labelcheck.images.from_archive.stack.components import python_components
from labelcheck.images.from_archive.stack.entry import Entry, follow_entry
from labelcheck.images.from_archive.stack.history import History, Locate
from labelcheck.images.from_archive.stack.packages import (
    framework_package,
    other_packages,
    system_of,
    system_packages,
)
from labelcheck.images.from_archive.stack.programs import program_components
from labelcheck.images.from_archive.stack.search import Process
from labelcheck.images.from_archive.stack.shortfalls import shortfalls_of
from labelcheck.images.from_archive.stack.system import SystemLibraries
from labelcheck.images.from_archive.stack.trials import Result, Trial
from labelcheck.images.from_archive.stack.verdict import with_verdict
from labelcheck.knowledge.binaries import DRIVER, is_driver
from labelcheck.reasons import Assumed, Assumption


def facts_of(image: BuiltImage, locate: Locate) -> ImageFacts:
    """Return what an image holds. `locate` gives the places that the facts point at."""
    history, entry = History(image, locate), follow_entry(image)
    components, environments = python_components(image.files, entry)
    results = [Trial(image, entry, each, components).result() for each in components]
    has_gpu_build = any(each.loading.build.platform for each in results)
    for program in program_components(image.files, entry, has_gpu_build):
        result = Trial(image, entry, program, ()).result()
        if result.loading.build.platform or (program.framework.name and not program.assumption):
            results.append(result)
    judged = [_judged(each, history, entry) for each in results]
    frameworks = tuple(package for package, _ in judged)
    system = SystemLibraries(image.files, _machine(image), entry.cached_folders)
    processes = [Process(system, each) for each in entry.last.settings]
    base, runtime = system_of(history)
    main = next((each for each in frameworks if each.cuda), None)
    words = (*image.entry_point, *image.command)
    facts = ImageFacts(
        verdict="unknown",
        cuda=main.cuda if main else base.cuda,
        cuda_reason=main.note if main else runtime,
        packages=(
            *frameworks,
            *other_packages(history, environments, frameworks),
            *system_packages(history, processes[0]),
        ),
        frameworks=frameworks,
        cpu_builds=tuple(_cpu_builds(frameworks, results)),
        shortfalls=tuple(each for _, shortfalls in judged for each in shortfalls),
        driver_shadows=tuple(dict.fromkeys(_driver_shadows(results, processes, entry, history))),
        base_image=base,
        variables={
            name: PlacedValue(value, history.setting("ENV", name))
            for name, value in image.variables.items()
        },
        entry_point=EntryPoint(words, image.workdir, history.setting("(?:ENTRYPOINT|CMD)"))
        if words
        else None,
    )
    return with_verdict(facts, runtime, entry, history)


def _machine(image: BuiltImage) -> Elf:
    """Return the kind of binary that an image is for. A folder does not state it."""
    stated = image.platform.split("/")[1:2]
    found = (
        each.elf.machine for each in image.files.binaries() if each.elf and each.elf.is_program
    )
    return Elf(next(iter(stated), None) or next(found, "amd64"))


def _judged(
    result: Result, history: History, entry: Entry
) -> tuple[InstalledPackage, list[Shortfall]]:
    """Return a framework with whether it loads, and its shortfalls."""
    package, missing = framework_package(result, history), result.loading.missing
    found = list(shortfalls_of(result, package, history, entry.path_setter))
    doubts = [result.assumption or result.path_assumption for e in missing if is_driver(e.name)]
    doubts += (
        result.assumption or (result.path_assumption if each.fault == "path" else None)
        for each in found
    )
    loads = False if None in doubts else None if doubts or not result.is_judged else True
    names = (*(each.name for each in missing), *(name for each in found for name in each.lacks))
    if package.binary:
        doubt = None if loads is not None else next(filter(None, doubts), result.assumption)
        binary = package.binary._replace(
            loads=loads, missing=tuple(dict.fromkeys(names)), doubt=doubt
        )
        package = package._replace(binary=binary)
    return package, [each._replace(package=package) for each in found if package.kind != "cpu"]


def _cpu_builds(
    frameworks: Sequence[InstalledPackage], results: Sequence[Result]
) -> Iterator[InstalledPackage]:
    """Yield the CPU builds. Beside a framework that uses the GPU, one is often a helper."""
    able = [
        each
        for each in frameworks
        if each.kind == "gpu"
        or (each.kind == "either" and each.binary and each.binary.loads is not False)
    ]
    for each, result in zip(frameworks, results, strict=True):
        if each.kind == "cpu" and not any(other.framework == each.framework for other in able):
            if able and not result.component.masked:
                each = each._replace(assumption=Assumption(Assumed.CPU_BUILD_UNWANTED, each.name))
            yield each


def _driver_shadows(
    results: Sequence[Result], processes: Sequence[Process], entry: Entry, history: History
) -> Iterator[DriverShadow]:
    """Yield each copy of the driver, or stub of it, that the loader finds before the host's."""
    files, place = history.image.files, history.setting("ENV", "LD_LIBRARY_PATH")
    paths = [
        (e.stub, r.assumption or r.path_assumption)
        for r in results
        for e in r.loading.missing
        if e.stub and is_driver(e.name)
    ]
    found = [each.find(DRIVER) for each in processes]
    if all(found):  # A script that picks cuda-compat on some hosts only may well be right.
        paths += ((each[0], entry.steering) for each in found if each)
    for path, assumption in dict(paths).items():
        if file := files.resolve(path):
            notes = [history.note(file, f"{path} is not the host's driver")]
            folder = posixpath.dirname(path)
            if folder in history.image.variables.get("LD_LIBRARY_PATH", ""):
                notes.insert(0, Note(place, "LD_LIBRARY_PATH is set here"))
            yield DriverShadow(folder, tuple(notes), assumption)
