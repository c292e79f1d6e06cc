"""Infers from an image's own installs what it is meant for, where nothing else says."""

from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.images.model import Image
from labelcheck.knowledge.gpu_words import asks_for_gpus
from labelcheck.workers.model import Purpose


def installed_purposes(image: Image) -> Iterator[Purpose]:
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
