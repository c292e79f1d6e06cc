"""Works out which hardware an image is meant for, and whether that is known or assumed."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.formats.build import Build
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.images.model import Image
from labelcheck.knowledge import file_names
from labelcheck.knowledge.bases import classify
from labelcheck.knowledge.gpu_words import (
    asks_for_gpus,
    hardware_in,
    hardware_in_image_name,
    is_ambiguous,
)
from labelcheck.knowledge.routing import Queue
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import elided
from labelcheck.workers.built_purposes import purposes_from_binaries
from labelcheck.workers.model import Purpose, WorkerImage


def purpose_of(subject: WorkerImage, config: Config, deployed: Mapping[Build, Purpose]) -> Purpose:
    """Return what an image is meant for. `deployed` is what the workloads say of each recipe.

    The first source decides. If it only suggests the hardware, a later one may confirm it.
    """
    purposes = _purposes(subject, config, deployed)
    first = next(purposes, Purpose())
    agreeing = (each for each in purposes if each.hardware == first.hardware)
    return next((each for each in chain([first], agreeing) if not each.assumption), first)


def _purposes(
    subject: WorkerImage, config: Config, deployed: Mapping[Build, Purpose]
) -> Iterator[Purpose]:
    """Yield the purpose that each source gives, starting with the most authoritative."""
    image = subject.image
    if subject.is_worker and subject.label and subject.labelled:
        why = Note(subject.label.span, f"it is labelled for the {subject.labelled} queue")
        yield Purpose(subject.labelled, "label", why)
    if subject.row and subject.listed:
        why = Note(subject.row.places["queue"], f"the manifest says {subject.listed}")
        yield Purpose(subject.listed, "manifest", why)
    if hardware := image.build.hardware:
        why = Note(hardware.span, f"it is configured for a {hardware.text.upper()}")
        yield Purpose("gpu" if hardware.text == "gpu" else "cpu", "configuration", why)
    yield from _named_purposes(image)
    if image.build.recipe in deployed:
        yield deployed[image.build.recipe]
    base = classify(image.base, config.bases)
    if base.verdict == "gpu":
        why = Note(image.stage.base_span, f"{image.base} is {base.description}")
        yield Purpose("gpu", "base", why)
    if image.guessed:  # Only the Dockerfile shows what was asked for.
        yield from _installed_purposes(image._replace(facts=image.guessed))
        yield from purposes_from_binaries(image.facts, image.stage.span)
    else:
        yield from _installed_purposes(image)


def _named_purposes(image: Image) -> Iterator[Purpose]:
    build, stage = image.build, image.stage

    def named(kind: Queue, name: str, why: Note) -> Purpose:
        guess = Assumption(Assumed.PURPOSE_FROM_AMBIGUOUS_WORD, name, why.span, build.dockerfile)
        return Purpose(kind, "name", why, guess if is_ambiguous(name) else None)

    tags = {kind: tag for tag in reversed(build.tags) if (kind := hardware_in_image_name(tag.text))}
    if len(tags) == 1:
        [(kind, tag)] = tags.items()
        yield named(kind, elided(tag.text), Note(tag.span, f"it is tagged {elided(tag.text)}"))
    if kind := hardware_in(stage.name):
        yield named(kind, stage.name, Note(stage.span, f"its stage is called {stage.name}"))
    folder, file = posixpath.split(build.dockerfile)
    if kind := hardware_in(file_names.affix(file) or ""):
        yield named(kind, file, Note(stage.span, f"its file is called {file}"))
    folder = posixpath.basename(folder)
    if kind := hardware_in(folder, suffix_only=True):
        guess = Assumption(Assumed.PURPOSE_FROM_FOLDER, folder, stage.span, build.dockerfile)
        yield Purpose(kind, "name", Note(stage.span, f"its folder is called {folder}"), guess)


def with_sibling_purposes(images: Sequence[WorkerImage]) -> Iterator[WorkerImage]:
    """Yield the images. A plain Dockerfile on a CPU base, beside a GPU variant, is for CPUs."""
    variants = {
        file_names.folder_of(each.path): each
        for each in images
        if hardware_in(file_names.affix(each.path) or "") == "gpu" and each.verdict == "gpu"
    }
    for each in images:
        variant, purpose = variants.get(file_names.folder_of(each.path)), each.purpose
        if variant and not each.is_worker and file_names.affix(each.path) == "":
            is_plain = each.verdict != "gpu" and classify(each.image.base, {}).verdict == "cpu"
            if purpose.source == "install" and purpose.hardware == "gpu":
                purpose = Purpose()  # It may only share the variant's requirements.
            elif is_plain and not purpose.source:
                message = "this is the image for GPUs, so the plain one is for CPUs"
                guess = Assumption(Assumed.PURPOSE_FROM_SIBLING, variant.path, setting=each.path)
                purpose = Purpose("cpu", "sibling", Note(variant.span, message), guess)
        yield each._replace(purpose=purpose)


def _installed_purposes(image: Image) -> Iterator[Purpose]:
    """Yield what an image's own installs suggest that it is meant for."""
    facts = image.facts
    if not (facts.base_image and facts.base_image.verdict == "cpu"):
        return
    wheels = [each for each in facts.packages if each.certain and each.is_nvidia_wheel]
    if facts.verdict == "gpu":
        yield from (Purpose("gpu", "install", why) for why in _gpu_requests(image, wheels))
    elif wheels and not _expects_gpus(image):
        yield from (Purpose("cpu", "install", why) for why in _cpu_requests(facts, wheels))


def _gpu_requests(image: Image, wheels: list[InstalledPackage]) -> Iterator[Note]:
    """Yield the lines which show that the GPU stack was installed on purpose."""
    facts = image.facts
    builds = [each for each in facts.frameworks if each.kind != "cpu" and each.certain]
    if not builds:
        return
    for each in builds:
        if each.overridden_request and each.overridden_request.platform != "CPU":
            yield each.overridden_request.note
    rare = load_data("libraries")["only_in_frozen_lists"]
    frozen = {each.span.path for each in wheels if rare in each.name} - {image.build.dockerfile}
    for each in wheels:
        if each.span.path not in frozen and not each.indirect:
            yield Note(each.span, f"it asks for {each.name}")
    if wheels and facts.searches_wheels:
        place = facts.variables["LD_LIBRARY_PATH"].span
        yield Note(place, "it puts NVIDIA's wheels on the loader's path")


def _expects_gpus(image: Image) -> bool:
    """Return whether a setting shows that NVIDIA's wheels may be there on purpose."""
    variables = {name: each.value for name, each in image.facts.variables.items()}
    settings = dict(image.build.args) | variables
    return (
        image.facts.searches_wheels
        or "NVIDIA_VISIBLE_DEVICES" in settings
        or any(asks_for_gpus(f"{name}={value}") for name, value in settings.items())
    )


def _cpu_requests(facts: ImageFacts, wheels: list[InstalledPackage]) -> Iterator[Note]:
    """Yield the lines that ask for a CPU build, in an image that got NVIDIA's wheels anyway."""
    builds = [each for each in facts.frameworks if each.certain]
    yield from (each.overridden_request.note for each in builds if each.overridden_request)
    if facts.verdict == "cpu":  # Nothing in the image can use the wheels.
        yield from (each.overridden_request.note for each in wheels if each.overridden_request)
        for each in builds:
            if each.chosen and not each.is_preinstalled:
                yield Note(each.span, f"it asks for the CPU build of {each.name}")
