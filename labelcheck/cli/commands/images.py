"""`labelcheck images`."""

from typing import Any

from labelcheck.cli import console, options
from labelcheck.cli.results import show_listing
from labelcheck.fix.questions import unknown_bases
from labelcheck.reasons import Why
from labelcheck.report.images import build_fields, purpose_fields, purpose_words, unjudged_images
from labelcheck.unknowns import is_known
from labelcheck.workers.model import WorkerImage

_HEADER = ("DOCKERFILE", "BUILD", "EVIDENCE", "MEANT FOR", "WHY")


def images(where: options.ProjectOptions, format: options.Format = "text") -> int:
    """List each image, and the hardware that it is meant for."""
    project = where.open()
    shipment = project.shipment
    document = {"images": list(map(_fields, shipment.images))}
    table = _HEADER, dict.fromkeys(map(_cells, shipment.images))
    faults = (*project.fleet.faults, *shipment.blind_spots)
    show_listing(format, document, [table], unjudged_images(shipment.others), faults)
    if not shipment.images:
        console.tell("No images.")
    elif any(not image.purpose.source and image.verdict != "cpu" for image in shipment.others):
        console.tell("To say what an image is meant for, give it `hardware` under [[builds]].")
    if unknown_bases((each.image for each in shipment.images), project.config):
        console.tell("To say what a base holds, list it under [bases].")
    if any(e.doubt and e.doubt.why is Why.PACKAGE_SUITS_EITHER for e in shipment.others):
        console.tell("To settle what a package is for, install its CPU or GPU build explicitly.")
    return 0


def _fields(shipped: WorkerImage) -> dict[str, Any]:
    return {
        "path": shipped.path,
        "kind": "worker" if shipped.is_worker else "base" if shipped.is_base else "image",
        "build": build_fields(shipped.image),
        **purpose_fields(shipped.purpose),
        "verdict": shipped.verdict,
    }


def _cells(shipped: WorkerImage) -> tuple[str, ...]:
    build, purpose = shipped.image.build, shipped.purpose
    return (
        f"{shipped.path} (base)" if shipped.is_base else shipped.path,
        next(filter(is_known, build.images), None) or (*build.images, build.target or "-")[0],
        shipped.verdict,
        purpose.hardware,
        purpose_words(purpose),
    )
