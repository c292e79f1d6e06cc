"""The subjects of the rules about what an image holds, and the form of their findings."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from labelcheck.findings import Note, Problem
from labelcheck.knowledge.gpu_words import PLATFORMS, is_for_arm, vendor_in
from labelcheck.reasons import Assumed, Assumption
from labelcheck.workers.model import WorkerImage

if TYPE_CHECKING:  # `inspect` runs rules without loading the readers of a project
    from labelcheck.project import Project


def gpu_images(project: "Project") -> Iterator[WorkerImage]:
    return (image for image in project.shipment.checked if image.purpose.hardware == "gpu")


def nvidia_images(project: "Project") -> Iterator[WorkerImage]:
    """Yield the images that are meant for a GPU, except those for another vendor's."""
    return (image for image in gpu_images(project) if gpu_platform(image) in ("", "CUDA"))


def cpu_images(project: "Project") -> Iterator[WorkerImage]:
    return (image for image in project.shipment.checked if image.purpose.hardware == "cpu")


def machine_assumption(image: WorkerImage) -> Assumption | None:
    """Return an assumption unless the image is for amd64, which the tables describe."""
    if any(each.binary for each in image.facts.frameworks):
        return None  # The binaries themselves were read.
    names = f"{image.path} {image.image.base} {image.image.build.target}"
    return (
        Assumption(Assumed.OTHER_MACHINE)
        if image.is_for_other_machine or is_for_arm(names)
        else None
    )


def gpu_platform(image: WorkerImage) -> str:
    """Return the kind of GPU that an image's base, names or package index are for, or ""."""
    if image.platform:
        return image.platform
    base, build = image.facts.base_image, image.image.build
    folder, _, file = image.path.rpartition("/")
    words = " ".join([file, build.target or "", *build.images])
    # As for the hardware, only the last word of the folder's name counts.
    last_word = re.split(r"[-_./]", folder)[-1]
    for vendor in ((base and base.vendor) or vendor_in(words), vendor_in(last_word)):
        if vendor in PLATFORMS:
            return PLATFORMS[vendor]
    builds = image.facts.frameworks if base and base.verdict == "cpu" else ()
    wanted = (each.overridden_request.platform for each in builds if each.overridden_request)
    return next((each for each in wanted if each != "CPU"), "")


def problem(
    image: WorkerImage,
    message: str,
    notes: Iterable[Note],
    consequence: str,
    cure: str,
    about: Iterable[str] = (),
    assumption: Assumption | None = None,
) -> Problem:
    """Return a problem that points at an image. The first of its notes is the line to change."""
    related = tuple(dict.fromkeys((*notes, *image.provenance)))
    cause = related[0].span if related else None
    return Problem(
        image.span,
        message,
        related,
        consequence,
        cure,
        cause=cause,
        assumption=image.purpose.assumption or assumption,
        about=(*about,),
    )
