"""Finds the Compose services that may need no request, because of another service or file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.config import Config
from labelcheck.formats.build import Build
from labelcheck.knowledge.file_names import affix, folder_of
from labelcheck.knowledge.hardware_names import hardware_in
from labelcheck.knowledge.services import service_hardware
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.workloads.model import Workload
from labelcheck.workloads.source import WorkloadFile

_SHARED_KEYS = 0.75  # the share of their keys that two copies of a service have in common


def join_siblings(files: Sequence[WorkloadFile], config: Config) -> Iterator[Workload]:
    """Yield the services of all files, with the doubts that they raise about each other."""
    services = [each for file in files for each in file.workloads]
    borrowed = {each for file in files for each in file.borrowed}
    asking = [each for each in services if each.request]
    gpu_variants = {
        (_folder(each), each.build.recipe)
        for each in asking
        if each.build and each.signs.expectation
    }
    served_images = {(each.group, each.image_key) for each in asking}
    overlaid = set()
    for service, overlay in _overlays(services, config.bases):
        overlaid.add((service.group, service.name))
        if overlay.image_key in (None, service.image_key):
            served_images.add((service.group, service.image_key))
    for each in services:
        if (each.group, each.name) in overlaid:
            each = each.excused(Why.GPU_FROM_OVERLAY)
        elif (_folder(each), _plain_build(each)) in gpu_variants:
            each = each.excused(Why.CPU_TWIN)
        elif (each.group[-1], each.name) in borrowed:
            each = each.excused(Why.INCLUDED_OR_EXTENDED)
        elif (each.group, each.image_key) in served_images:
            each = each.excused(Why.GPU_IN_ANOTHER_ROLE)
        if each.image or each.build or each.request or each.request_faults:
            yield each


def _folder(service: Workload) -> str:
    return folder_of(service.group[-1])


def _overlays(
    services: Sequence[Workload], bases: Mapping[str, str]
) -> Iterator[tuple[Workload, Workload]]:
    """Pair each service with the namesakes that give it a GPU when `-f` adds their file."""
    asking: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for service in services:
        if service.request:
            for path in service.group:
                asking[folder_of(path), service.name].append(service)
    for service in services:
        for other in asking[_folder(service), service.name]:
            if not (_is_in_gpu_file(service) or _is_faulty_copy(service, other, bases)):
                yield service, other


def _plain_build(service: Workload) -> Build | None:
    """Return a service's build, unless its own settings or the build's names mention GPUs."""
    build = service.build
    if build is None or service.signs.expectation or service.signs.demand:
        return None
    words = f"{affix(build.dockerfile) or ''} {build.target or ''}"
    return None if hardware_in(words) == "gpu" else build.recipe


def _is_in_gpu_file(service: Workload) -> bool:
    """Return whether a service's file is named for GPUs, so that no overlay is expected."""
    expectation = service.signs.expectation
    return expectation is not None and expectation.span == Span(expectation.span.path)


def _is_faulty_copy(service: Workload, other: Workload, bases: Mapping[str, str]) -> bool:
    """Return whether a service is an alternative to `other` that lacks the request it needs.

    An overlay holds only what differs. A copy has most of the keys, and repeats some values.
    """
    if not (service.image and other.image) or _is_in_gpu_file(other):
        return False
    is_gpu_only = not service.build and service_hardware(service.image.text, bases) == "gpu"
    own, theirs = service.settings, other.settings
    shared = own.keys() & theirs.keys()
    return (
        (is_gpu_only or service.signs.demand is not None)
        and len(service.group) == len(other.group) == 1
        and len(shared) >= _SHARED_KEYS * len({*own, *theirs})
        and sum(own[key] == theirs[key] != [""] for key in shared) > 1
    )
