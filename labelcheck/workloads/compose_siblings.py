"""Which Compose services need no request, because of another file in their folder."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.formats.build import Build
from labelcheck.formats.compose.values import Setting
from labelcheck.knowledge.file_names import affix, folder_of
from labelcheck.knowledge.hardware_names import hardware_in
from labelcheck.knowledge.services import service_hardware
from labelcheck.source import Span
from labelcheck.workloads.model import Workload

_SHARED_KEYS = 0.75


class Declared(NamedTuple):
    """A service, as one file leaves it."""

    workload: Workload
    settings: Mapping[str, Setting]

    @property
    def path(self) -> str:
        return self.workload.group[-1]


def with_excuses(services: Sequence[Declared], bases: Mapping[str, str]) -> Iterator[Workload]:
    served: dict[tuple[str, str], list[Declared]] = defaultdict(list)
    gpu_variants = set()
    for each in services:
        if each.workload.request:
            for path in each.workload.group:
                served[folder_of(path), each.workload.name].append(each)
            if each.workload.build and each.workload.signs.expectation:
                gpu_variants.add((folder_of(each.path), each.workload.build.recipe))
    for each in services:
        workload, folder = each.workload, folder_of(each.path)
        # Any file of a folder can be laid over another with `-f`, whatever its name.
        namesakes = served.get((folder, workload.name), ())
        overlays = [other for other in namesakes if not _is_faulty_copy(each, other, bases)]
        if overlays and not _is_in_gpu_file(workload):
            keeps_image = any(o.workload.image_key in (None, workload.image_key) for o in overlays)
            yield workload.excused("another file gives it one")._replace(is_overlaid=keeps_image)
        elif (folder, _plain_build(workload)) in gpu_variants:
            yield workload.excused("it is the CPU twin of a service that is named for GPUs")
        else:
            yield workload


def _plain_build(workload: Workload) -> Build | None:
    """Its build, unless its own settings or the build's names speak of GPUs."""
    build = workload.build
    if build is None or workload.signs.expectation or workload.signs.demand:
        return None
    words = f"{affix(build.dockerfile) or ''} {build.target or ''}"
    return None if hardware_in(words) == "gpu" else build.recipe


def _is_in_gpu_file(workload: Workload) -> bool:
    """Whether its file's own name says so. No overlay is then expected."""
    expectation = workload.signs.expectation
    return expectation is not None and expectation.span == Span(expectation.span.path)


def _is_faulty_copy(service: Declared, other: Declared, bases: Mapping[str, str]) -> bool:
    """Whether it is an alternative to the other, less a request that it cannot run without."""
    own, theirs = service.workload, other.workload
    if not (own.image and theirs.image) or _is_in_gpu_file(theirs):
        return False
    is_gpu_only = not own.build and service_hardware(own.image.text, bases) == "gpu"
    return (
        (is_gpu_only or own.signs.demand is not None)
        and len(own.group) == len(theirs.group) == 1
        and _is_copy(service.settings, other.settings)
    )


def _is_copy(first: Mapping[str, Setting], second: Mapping[str, Setting]) -> bool:
    """An overlay holds only what differs. A copy has most of the keys, and repeats some values."""
    request_keys = load_data("workloads")["compose"]["request_keys"]
    keys = {*first, *second}.difference(request_keys)
    shared = [key for key in keys if key in first and key in second]
    repeated = [key for key in shared if _words(first[key]) == _words(second[key]) != [""]]
    return len(shared) >= _SHARED_KEYS * len(keys) and len(repeated) > 1


def _words(value: Setting) -> list[str]:
    return [each.text for each in value.items or (value,)]
