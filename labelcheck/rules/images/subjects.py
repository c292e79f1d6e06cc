"""The subjects of the rules about what an image holds, and the form of their findings."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from labelcheck.findings import Note, Problem
from labelcheck.knowledge.hardware_names import is_for_arm
from labelcheck.rules.rule import shipped_images
from labelcheck.workers.shipping.model import ShippedImage

if TYPE_CHECKING:
    from labelcheck.images.from_dockerfile.model import InstalledPackage
    from labelcheck.project import Project


def gpu_images(project: "Project") -> Iterator[ShippedImage]:
    return (image for image in shipped_images(project) if image.purpose.hardware == "gpu")


def cpu_images(project: "Project") -> Iterator[ShippedImage]:
    return (image for image in shipped_images(project) if image.purpose.hardware == "cpu")


def is_amd64(image: ShippedImage) -> bool:
    """The tables of releases describe no other machine."""
    names = f"{image.path} {image.image.base} {image.image.build.target}"
    return not (image.is_for_other_machine or is_for_arm(names))


def describe(package: "InstalledPackage") -> str:
    """Its name and release, and whether that is only what an unpinned install gives today."""
    name, release = package.name.partition("[")[0], package.release
    if release is None:
        return package.framework or name
    return (
        f"{name} {release.version}"
        if release.is_pinned
        else f"{name} (unpinned, so {release.version})"
    )


def installs(packages: Iterable["InstalledPackage"]) -> tuple[Note, ...]:
    return tuple(dict.fromkeys(note for package in packages for note in package.notes))


def problem(
    image: ShippedImage, message: str, notes: Iterable[Note], effect: str, cure: str
) -> Problem:
    related = tuple(dict.fromkeys((*notes, *image.provenance)))
    cause = related[0].span if related else None
    return Problem(image.span, message, related, effect, cure, cause=cause)


def is_used(package: "InstalledPackage", image: ShippedImage) -> bool:
    """False only where the shipped code shows that it is beside the point."""
    from labelcheck.images.code.usage import is_unneeded_on_gpu

    code, contents = image.image.code, image.image.evidence.contents
    masks = package.kind == "cpu" and any(
        each.framework == package.framework and each.kind == "gpu" and not each.indirect
        for _, each in (contents.packages if contents else ())
    )
    return not (code and package.framework and is_unneeded_on_gpu(package, code, masks))
