"""Reads each workload file as a unit, and joins the results with each other and with images."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, partial
from importlib import import_module
from pkgutil import walk_packages

from labelcheck.errors import InputError
from labelcheck.findings import BlindSpot
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge.hardware_names import hardware_in_image_name
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.workloads import kinds
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.model import Workload, Workloads
from labelcheck.workloads.software import software_of
from labelcheck.workloads.source import WorkloadFile, WorkloadSource


@cache
def all_sources() -> list[type[WorkloadSource]]:
    """Return each source that a module under `kinds/` defines."""
    return [
        value
        for module in walk_packages(kinds.__path__, f"{kinds.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, WorkloadSource)
        if value.__module__ == module.name
    ]


def read_workload_files(
    files: WorkloadFiles,
    run_unit: Callable[[Hashable, Callable[[], list[WorkloadFile]]], list[WorkloadFile]],
) -> list[WorkloadFile]:
    """Read each file as a unit, unless an earlier file includes it.

    Raises InputError if a rendered file has a fault, or no workload.
    """
    results, included = [], set[str]()
    for path in dict.fromkeys((*files.paths, *files.rendered)):
        rendered = files.rendered.get(path)
        if rendered or path not in included:
            for file in run_unit((path, rendered and rendered.text), partial(_read, files, path)):
                results.append(file)
                included |= file.included
    for file in results:
        if file.path in files.rendered and file.faults:
            raise InputError(*file.faults[0])
    found = {each.span.path for file in results for each in file.workloads}
    for path in files.rendered.keys() - found:
        raise InputError(Span(path), "holds no Kubernetes, AIR or BPS workload")
    return results


def _read(files: WorkloadFiles, path: str) -> list[WorkloadFile]:
    is_file = files.tree.is_file(path)
    data = files.glance(path) if is_file else b""
    return [
        source(files, path).read()
        for source in all_sources()
        if source.is_named(path)
        or source.has_marks(data)
        or (source.reads_rendered and path in files.rendered)
        or (is_file and not data)  # Reading it shows why it cannot be read, unless it is empty.
    ]


def join_workloads(
    files: Sequence[WorkloadFile], index: ImageIndex, workers: Collection[str]
) -> Workloads:
    """Return all workloads, each with what it runs. `workers` are paths of Dockerfiles."""
    included = {path for file in files for path in file.included - {file.path}}
    outermost = [file for file in files if file.path not in included]
    found = [
        each._replace(software=software_of(each, index))
        for source in all_sources()
        for each in source.join([f for f in outermost if f.kind == source.kind.name], index.config)
    ]
    built = set(workers)
    if any(each.signs.only_builds for each in found):
        built.update(*map(index.sources, index.shipped_paths))
    paths = {path for each in found for path in each.paths}
    faults = [fault for file in files for fault in file.faults]
    spots = [BlindSpot(span, f"its workloads are not read: {why}", True) for span, why in faults]
    spots += [spot for file in outermost for spot in file.blind_spots]
    # A Compose file that describes builds has had its fault reported already.
    reported: set[Span] = set()
    if index.may_have_images:
        reported.update(each.span for each in index.faults)
        reported.update(each.span for each in index.declared.blind_spots)
    ignores = dict.fromkeys(ignore for file in outermost for ignore in file.ignores)
    return Workloads(
        items=sorted((_with_image_doubt(w, built) for w in found), key=lambda w: w.span.start),
        blind_spots=[spot for spot in dict.fromkeys(spots) if spot.span not in reported],
        ignores=[ignore for ignore in ignores if ignore.span.path in paths],
        unread=frozenset(fault.span.path for fault in faults),
        passed_over=frozenset(path for file in files for path in file.passed_over),
    )


def _with_image_doubt(workload: Workload, workers_and_bases: Collection[str]) -> Workload:
    build, image = workload.build, workload.image
    if workload.signs.only_builds and build and build.dockerfile in workers_and_bases:
        return workload.excused(Why.BUILDS_WORKER_OR_BASE)
    if image and hardware_in_image_name(image.text) == "cpu":
        return workload.excused(Why.IMAGE_NAMED_FOR_CPUS)
    return workload
