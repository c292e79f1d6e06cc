"""Finds the images that a project ships, and which hardware each is meant for."""

from collections.abc import Mapping
from typing import NamedTuple

from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge.cards import find_gpu
from labelcheck.knowledge.hosts import Hosts
from labelcheck.workers.discovery import bases_of
from labelcheck.workers.manifest.accelerators import catalogue
from labelcheck.workers.model import Fleet, Purpose, WorkerImage
from labelcheck.workers.purposes import purpose_of, with_sibling_purposes


class Shipment(NamedTuple):
    images: list[WorkerImage]  # by path, each with its purpose
    blind_spots: list[BlindSpot]

    @property
    def others(self) -> list[WorkerImage]:
        """The images that are not workers."""
        return [image for image in self.images if not image.is_worker]

    @property
    def checked(self) -> list[WorkerImage]:
        """The images that the rules look at. A base is checked as a part of its users."""
        return [e for e in self.images if (e.is_settled if e.is_worker else not e.is_base)]


def find_shipment(index: ImageIndex, fleet: Fleet, deployed: Mapping[Build, Purpose]) -> Shipment:
    """Return every image, worker or not. A fault in a file that no worker needs is a blind spot."""
    config, workers = index.config, [worker.path for worker in fleet.workers]
    paths = sorted(set(index.shipped_paths).difference(workers))
    bases = bases_of(index, [*workers, *paths])
    images, faults = list(fleet.images()), list(index.faults)
    for path in paths:
        for build in index.builds(path):
            try:
                image = index.image(build)
                images.append(
                    WorkerImage(image, config.label, is_worker=False, is_base=path in bases)
                )
            except InputError as error:
                faults.append(error)
    images = [
        each._replace(
            purpose=purpose_of(each, config, deployed),
            hosts=_hosts_of(each, config),
            is_for_other_machine=_is_for_other_machine(each.image.build, index),
        )
        for each in images
    ]
    reported = {fault.span for fault in fleet.faults}
    spots = [
        BlindSpot(fault.span, f"not checked: {fault.cause}", is_unread=True)
        for fault in faults
        if fault.span not in reported
    ]
    images = _with_code(list(with_sibling_purposes(images)), index)
    return Shipment(sorted(images, key=lambda image: image.path), spots)


def _with_code(subjects: list[WorkerImage], index: ImageIndex) -> list[WorkerImage]:
    """Add the facts about each image's code, except where no rule reads them."""
    keys = [
        (each.image.build, each.purpose.hardware)
        if each.purpose.source and not each.is_base
        else None
        for each in subjects
    ]
    index.prepare("code", list(filter(None, keys)))
    return [
        each._replace(code=index.code(key)) if key else each
        for each, key in zip(subjects, keys, strict=True)
    ]


def _hosts_of(subject: WorkerImage, config: Config) -> Hosts:
    """Return the driver and the cards that an image is meant to run on."""
    names = [card.text for card in subject.image.build.cards]
    cards = [find_gpu(name) for name in (names if subject.names_own_card else config.hosts.gpu)]
    if subject.row and subject.row.accelerator:
        accelerator = catalogue(config).get(subject.row.accelerator)
        cards.append(accelerator.gpu if accelerator else None)
    return Hosts(config.hosts.driver, tuple(filter(None, cards)))


def _is_for_other_machine(build: Build, index: ImageIndex) -> bool:
    """Return whether an image is built, or published, only for a machine other than amd64.

    A build with no platform is for its host. The builds pushed under its name show which that is.
    """
    pushed = [
        other
        for other in index.builds(build.dockerfile)
        if other.is_pushed and not set(other.images).isdisjoint(build.images)
    ]
    return bool(build.platform) or (bool(pushed) and all(other.platform for other in pushed))
