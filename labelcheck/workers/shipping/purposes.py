"""What a build is meant for."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.config import Config
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.images.index import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.hardware_names import hardware_in, hardware_in_image_name
from labelcheck.workers.model import WorkerImage
from labelcheck.workers.shipping.installs import installed_purposes
from labelcheck.workers.shipping.model import Purpose, ShippedImage


def purpose_of(
    image: Image, worker: WorkerImage | None, config: Config, requests: Mapping[Build, Note]
) -> Purpose:
    """`requests` are the places where a workload asks for a GPU for a build."""
    return next(_claims(image, worker, config, requests), Purpose())


def _claims(
    image: Image, worker: WorkerImage | None, config: Config, requests: Mapping[Build, Note]
) -> Iterator[Purpose]:
    """In order of authority."""
    if worker and worker.label and worker.labelled:
        why = Note(worker.label.span, f"it is labelled for the {worker.labelled} queue")
        yield Purpose(worker.labelled, "label", why)
    if worker and worker.row and worker.listed:
        why = Note(worker.row.places["queue"], f"the manifest says {worker.listed}")
        yield Purpose(worker.listed, "manifest", why)
    if hardware := image.build.hardware:
        why = Note(hardware.span, f"it is meant for a {hardware.text.upper()}")
        yield Purpose("gpu" if hardware.text == "gpu" else "cpu", "configuration", why)
    yield from named_purposes(image)
    if request := requests.get(image.build.recipe):
        yield Purpose("gpu", "workload", request)
    base = classify(image.base, config.bases)
    if base.verdict == "gpu":
        why = Note(image.stage.ancestry[0].span, f"{image.base} is {base.description}")
        yield Purpose("gpu", "base", why)
    yield from installed_purposes(image)


def named_purposes(image: Image) -> Iterator[Purpose]:
    build, stage = image.build, image.stage
    tags = {kind: tag for tag in reversed(build.tags) if (kind := hardware_in_image_name(tag.text))}
    if len(tags) == 1:
        [(kind, tag)] = tags.items()
        yield Purpose(kind, "name", Note(tag.span, f"it is tagged {tag.text}"))
    target = stage.syntax.name or ""
    if kind := hardware_in(target):
        yield Purpose(kind, "name", Note(stage.span, f"its stage is called {target}"))
    folder, file = posixpath.split(build.dockerfile)
    if kind := hardware_in(file_names.affix(file) or ""):
        yield Purpose(kind, "name", Note(stage.span, f"its file is called {file}"))
    folder = posixpath.basename(folder)
    if kind := hardware_in(folder, suffix_only=True):
        yield Purpose(kind, "name", Note(stage.span, f"its folder is called {folder}"))


def with_counterparts(images: Sequence[ShippedImage]) -> list[ShippedImage]:
    """A plain Dockerfile on a CPU base, beside a variant that is named for GPUs, is for CPUs."""
    variants = {
        file_names.folder_of(each.path): each
        for each in images
        if hardware_in(file_names.affix(each.path) or "") == "gpu" and each.verdict == "gpu"
    }

    def completed(each: ShippedImage) -> ShippedImage:
        variant = variants.get(file_names.folder_of(each.path))
        if each.worker or not variant or file_names.affix(each.path) != "":
            return each
        if each.purpose.witness == "install" and each.purpose.hardware == "gpu":
            return each._replace(purpose=Purpose())  # it may only share the variant's requirements
        if each.purpose.witness:
            return each
        if each.verdict == "gpu" or classify(each.image.base, {}).verdict != "cpu":
            return each
        why = Note(variant.span, "this is the image for GPUs, so the plain one is for CPUs")
        return each._replace(purpose=Purpose("cpu", "sibling", why))

    return list(map(completed, images))
