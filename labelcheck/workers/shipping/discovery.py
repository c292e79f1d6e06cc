"""Finds the images that a project ships."""

from collections.abc import Mapping

from labelcheck.errors import InputError
from labelcheck.files import globs
from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Build
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge import file_names
from labelcheck.workers.discovery import bases_of
from labelcheck.workers.model import Fleet
from labelcheck.workers.shipping.model import Shipment, ShippedImage
from labelcheck.workers.shipping.purposes import purpose_of, with_counterparts


def find_shipment(index: ImageIndex, fleet: Fleet, requests: Mapping[Build, Note]) -> Shipment:
    """A fault in a file that no worker needs is only a blind spot."""
    config, workers = index.config, {worker.path for worker in fleet.workers}
    paths = [
        path
        for path in dict.fromkeys((*index.paths, *(build.dockerfile for build in index.declared)))
        if path not in workers
        and not file_names.is_test_image(path)
        and not globs.matches_any(path, config.exclude)
    ]
    others, faults = [], list(index.faults)
    for build in (build for path in paths for build in index.builds(path)):
        try:
            others.append(index.image(build))
        except InputError as error:
            faults.append(error)
    bases = bases_of(index, [*workers, *paths])
    images = [
        ShippedImage(each.image, purpose_of(each.image, each, config, requests), worker=each)
        for each in fleet.images()
    ]
    images += (
        ShippedImage(
            image,
            purpose_of(image, None, config, requests),
            is_base=image.build.dockerfile in bases,
        )
        for image in others
    )
    images = [
        each._replace(is_for_other_machine=_is_for_other_machine(each.image.build, index))
        for each in with_counterparts(images)
    ]
    reported = {fault.span for fault in fleet.faults}
    spots = [
        BlindSpot(f.span, f"not checked: {f.cause}", is_unread=True)
        for f in faults
        if f.span not in reported
    ]
    return Shipment(sorted(images, key=lambda image: image.path), spots)


def _is_for_other_machine(build: Build, index: ImageIndex) -> bool:
    """With no platform, a build is for its host. What is pushed under its name shows which."""
    pushed = [
        other
        for other in index.declared.of(build.dockerfile)
        if other.is_pushed and not set(other.images).isdisjoint(build.images)
    ]
    return bool(build.platform) or (bool(pushed) and all(other.platform for other in pushed))
