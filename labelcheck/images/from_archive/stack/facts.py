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
from labelcheck.images.from_archive.stack.dependents import Binaries
from labelcheck.images.from_archive.stack.entry import Startup, follow_entry
from labelcheck.images.from_archive.stack.environments import PythonEnvironment
from labelcheck.images.from_archive.stack.history import History, Locate
from labelcheck.images.from_archive.stack.packages import (
    framework_package,
    other_packages,
    system_of,
    system_packages,
)
from labelcheck.images.from_archive.stack.programs import (
    extension_components,
    opened_components,
    program_components,
)
from labelcheck.images.from_archive.stack.search import Process
from labelcheck.images.from_archive.stack.shortfalls import shortfalls_of
from labelcheck.images.from_archive.stack.system import SystemLibraries
from labelcheck.images.from_archive.stack.trials import TrialResult, Trials
from labelcheck.images.from_archive.stack.verdict import with_verdict
from labelcheck.knowledge.binaries import DRIVER, is_driver
from labelcheck.reasons import Assumed, Assumption


def facts_of(image: BuiltImage, locate: Locate) -> ImageFacts:
    """Return what an image holds. `locate` gives the places that the facts point at."""
    history, entry = History(image, locate), follow_entry(image)
    binaries = Binaries(image.files)
    results, environments = _trials(image, binaries, entry)
    judged = [_judged(each, history, entry) for each in results]
    frameworks = tuple(package for package, _ in judged)
    system = SystemLibraries(image.files, _machine(image, binaries), entry.cached_folders)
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
        entry_point=EntryPoint(words, image.workdir, history.entry_point()) if words else None,
    )
    return with_verdict(facts, runtime, entry, history, binaries)


def _trials(
    image: BuiltImage, binaries: Binaries, entry: Startup
) -> tuple[list[TrialResult], list[PythonEnvironment]]:
    """Try the frameworks, then other packages and programs. Return the environments too."""
    frameworks, environments = python_components(image.files, binaries, entry)
    extensions = extension_components(image.files, binaries, environments, bool(frameworks))
    trials = Trials(image, entry, frameworks)
    results = trials.of([*frameworks, *extensions])
    for each in environments:
        results += trials.of(opened_components(image.files, binaries, each, trials))
    has_work = any(
        each.loading.build.platform and not each.component.assumption for each in results
    )
    results += trials.of(program_components(image.files, binaries, entry, has_work))
    return [each for each in results if _is_of_interest(each)], environments


def _is_of_interest(result: TrialResult) -> bool:
    """Return whether something is for a GPU, or is a framework that could have been."""
    component = result.component
    is_spare = component.assumption and not component.environment
    return bool(result.loading.build.platform or (component.framework.name and not is_spare))


def _machine(image: BuiltImage, binaries: Binaries) -> Elf:
    """Return the kind of binary that an image is for. A folder does not state it."""
    stated = image.platform.split("/")[1:2]
    found = (elf.machine for _, elf in binaries.all.values() if elf.is_program)
    return Elf(next(iter(stated), None) or next(found, "amd64"))


def _judged(
    result: TrialResult, history: History, entry: Startup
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
    frameworks: Sequence[InstalledPackage], results: Sequence[TrialResult]
) -> Iterator[InstalledPackage]:
    """Yield the CPU builds. Beside a framework that uses the GPU, one is often a helper."""
    able = [
        each
        for each in frameworks
        if not each.assumption
        if each.kind == "gpu" or (each.platform and each.binary and each.binary.loads is not False)
    ]
    for each, result in zip(frameworks, results, strict=True):
        if each.kind == "cpu" and not any(other.framework == each.framework for other in able):
            if able and not result.component.masked:
                each = each._replace(assumption=Assumption(Assumed.CPU_BUILD_UNWANTED, each.name))
            yield each


def _driver_shadows(
    results: Sequence[TrialResult], processes: Sequence[Process], entry: Startup, history: History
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
