"""Finds a project's workloads, in every system."""

from collections.abc import Collection, Iterator, Mapping

from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge.file_names import is_compose_file
from labelcheck.knowledge.hardware_names import hardware_in_image_name
from labelcheck.source import Source, Span
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.model import Workload, Workloads


def find_workloads(
    index: ImageIndex,
    tree: Tree,
    workers: Collection[str],
    given: Mapping[str, Source],
    compose: ComposeReader,
) -> Workloads:
    """`workers` are Dockerfiles. `given` holds rendered templates, which must have a workload."""
    files = WorkloadFiles(tree, index.config, given)
    found = list(_read(files, compose))
    for path in given.keys() - {each.span.path for each in found}:
        raise InputError(Span(path), "holds no Kubernetes, AIR or BPS workload")
    if found:
        from labelcheck.workloads.software import software_of

        found = [each._replace(software=software_of(each, index)) for each in found]
    built = set(workers)
    if any(each.signs.only_builds for each in found):
        built.update(*map(index.sources, index.shipped_paths))
    served = {(each.group, each.image_key) for each in found if each.request or each.is_overlaid}

    def settled(each: Workload) -> Workload:
        if each.signs.only_builds and each.build and each.build.dockerfile in built:
            return each.excused("it only builds a worker or a base")
        if each.image and hardware_in_image_name(each.image.text) == "cpu":
            return each.excused("its image is named for CPUs")
        if (each.group, each.image_key) in served:
            return each.excused("its image has a GPU in another role")
        return each

    places = (
        span
        for each in found
        for span in (each.span, *each.places.values(), *(f.span for f in each.request_faults))
    )
    paths = {*(span.path for span in places), *(w.request.span.path for w in found if w.request)}
    # A Compose file that describes builds has had its fault reported already.
    reported: set[Span] = set()
    if index.may_have_images:
        reported.update(each.span for each in index.faults)
        reported.update(each.span for each in index.declared.blind_spots)
    return Workloads(
        items=sorted(map(settled, found), key=lambda each: each.span.start),
        blind_spots=[spot for spot in files.blind_spots if spot.span not in reported],
        ignores=list(files.ignores(sorted(paths))),
        unread=frozenset(files.unread),
        passed_over=frozenset(files.passed_over),
    )


def _read(files: WorkloadFiles, compose: ComposeReader) -> Iterator[Workload]:
    """A reader is imported only where there is something for it."""
    if files.of("compose") or any(map(is_compose_file, files.paths)):
        from labelcheck.workloads.compose import read_compose

        yield from read_compose(files, compose)
    if files.of("kubernetes"):
        from labelcheck.workloads.kubernetes.pods import read_kubernetes

        yield from read_kubernetes(files)
    if files.of("air"):
        from labelcheck.workloads.air import read_air

        yield from read_air(files)
    if files.of("bps"):
        from labelcheck.workloads.bps import read_bps

        yield from read_bps(files)
