"""Joins each workload to the image that it runs."""

import posixpath
from collections.abc import Collection, Sequence

from labelcheck.errors import InputError
from labelcheck.findings import Note
from labelcheck.formats.build import Build, Written
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import (
    Hardware,
    classify,
    configured_as,
    is_gpu_server,
    service_hardware,
)
from labelcheck.knowledge.gpu_words import PLATFORMS, hardware_in, hardware_in_image_name, vendor_in
from labelcheck.knowledge.references import Reference
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.unknowns import is_known, show
from labelcheck.workloads.model import Software, Workload, Workloads
from labelcheck.workloads.needs import with_needs

_IMAGE_DESCRIPTIONS = {
    "gpu": "is built for a GPU",
    "either": "uses a GPU if it has one",
    "cpu": "has no GPU stack",
}


def join_workloads(
    files: Workloads, charts: Workloads | None, index: ImageIndex, workers: Collection[str]
) -> Workloads:
    """Return all workloads, each with what it runs. `workers` are paths of Dockerfiles."""
    charts = charts or Workloads([], [], [], frozenset(), frozenset())
    found = [e._replace(software=_software_of(e, index)) for e in files.items + charts.items]
    built = set(workers)
    if any(each.signs.only_builds for each in found):
        built.update(*map(index.sources, index.shipped_paths))
    found = [_exempted_by_image(each, built) for each in found]
    paths = {path for each in found for path in each.paths}
    spots = files.blind_spots + charts.blind_spots
    # A Compose file that describes builds has had its fault reported already.
    reported: set[Span] = set()
    if index.may_have_images:
        reported.update(each.span for each in index.faults)
        reported.update(each.span for each in index.declared.blind_spots)
    ignores = dict.fromkeys([*files.ignores, *charts.ignores])
    return Workloads(
        items=sorted(with_needs(found, index), key=lambda each: each.span.start),
        blind_spots=[spot for spot in dict.fromkeys(spots) if spot.span not in reported],
        ignores=[ignore for ignore in ignores if ignore.span.path in paths],
        unread=files.unread | charts.unread,
        passed_over=files.passed_over | (charts.unread - paths),
    )


def _exempted_by_image(workload: Workload, workers_and_bases: Collection[str]) -> Workload:
    build, image = workload.build, workload.image
    if workload.signs.only_builds and build and build.dockerfile in workers_and_bases:
        return workload.exempted(Why.BUILDS_WORKER_OR_BASE)
    if image and hardware_in_image_name(image.text) == "cpu":
        return workload.exempted(Why.IMAGE_NAMED_FOR_CPUS)
    return workload


def _software_of(workload: Workload, index: ImageIndex) -> Software:
    """Join a workload's image to the project's builds, or judge it by the tables."""
    build, image = workload.build, workload.image
    if build:
        builds = index.declared.like(build) or [build]
    else:
        builds = _builds_of(image.text, index) if image and index.may_have_images else []
    if builds:
        try:
            return _built_software([index.image(each) for each in builds])
        except InputError:  # The fault is reported for the Dockerfile.
            return Software()
    return _public_software(image, workload, index) if image else workload.software


def _builds_of(name: str, index: ImageIndex) -> list[Build]:
    """Return the builds of an image. Another tag will do, since scripts may build `latest`."""
    wanted = Reference.parse(name)
    named = index.declared.by_name.get(wanted.short_name) or [
        each for each in index.built_as if each[0].short_name == wanted.short_name
    ]
    if service_hardware(name, index.config.bases) != "unknown":
        # `$REGISTRY/redis` would fit `redis`, but a guess must not override a fact.
        named = [(given, build) for given, build in named if given.name == wanted.name]
    # A partly unknown tag matches `:gpu` only if its known part names GPUs too.
    named = [each for each in named if hardware_in(each[0].tag) == hardware_in(wanted.tag)]
    exact = [build for given, build in named if given.is_same_image(wanted)]
    other_tags = [
        build
        for given, build in named
        if given._replace(tag="").is_same_image(wanted._replace(tag=""))
    ]
    return list(dict.fromkeys(exact or other_tags))


def _built_software(images: Sequence[Image]) -> Software:
    kinds, first = set(map(_hardware, images)), images[0]
    build, base = first.build, first.facts.base_image
    words = f"{file_names.affix(build.dockerfile) or ''} {build.target or ''}"
    return Software(
        hardware=kinds.pop() if len(kinds) == 1 else "unknown",
        reasons=first.facts.reasons[:2],
        platform=PLATFORMS.get((base and base.vendor) or vendor_in(words), ""),
        builds=tuple(image.build for image in images),
        evidence=tuple(image.facts for image in images),
        named_for=hardware_in(words) if len(images) == 1 else None,
        is_declared=bool(build.hardware and build.hardware.text == "gpu"),
    )


def _hardware(image: Image) -> Hardware:
    facts = image.facts
    is_cpu_by_choice = facts.cpu_builds or any(each.chosen for each in facts.frameworks)
    if facts.verdict == "cpu" and facts.has_unread and not is_cpu_by_choice:
        return "unknown"  # The part that could not be read may install a GPU stack.
    if facts.is_gpu_by_accident:
        return "either"
    is_capable = service_hardware(image.base, {}) == "either" or any(
        each.kind != "cpu" and each.certain for each in facts.frameworks
    )
    return "either" if facts.verdict == "unknown" and is_capable else facts.verdict


def _public_software(image: Written, workload: Workload, index: ImageIndex) -> Software:
    name = image.text
    hardware, base = service_hardware(name, index.config.bases), classify(name, index.config.bases)
    if hardware == "cpu" and workload.signs.has_command and base.recognised:
        hardware = "unknown"  # The command may run whatever is mounted.
    named_for = hardware_in_image_name(name) if is_known(posixpath.basename(name)[:1]) else None
    what = _IMAGE_DESCRIPTIONS.get(hardware, "is named for a GPU" if named_for == "gpu" else "")
    return Software(
        hardware=hardware,
        reasons=(Note(image.span, f"{show(name)} {what}"),) if what else (),
        platform=PLATFORMS.get(vendor_in(Reference.parse(name).tag) or base.vendor, ""),
        named_for=named_for,
        is_declared=hardware == "gpu" and configured_as(name, index.config.bases) is not None,
        is_gpu_server=is_gpu_server(name),
    )
