"""What an image's own installs show that it is meant for, where nothing else says."""

from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.images.from_dockerfile.model import InstalledPackage
from labelcheck.images.index import Image
from labelcheck.knowledge.gpu_words import asks_for_gpus
from labelcheck.workers.shipping.model import Purpose


def installed_purposes(image: Image) -> Iterator[Purpose]:
    evidence = image.evidence
    if not (evidence.contents and evidence.base_image and evidence.base_image.verdict == "cpu"):
        return
    packages = [each for _, each in evidence.contents.packages if each.certain]
    wheels = [each for each in packages if each.supply and each.supply.folder]
    if evidence.verdict == "gpu":
        yield from (Purpose("gpu", "install", why) for why in _for_gpus(image, wheels))
    elif wheels and not _expects_gpus(image):
        yield from (Purpose("cpu", "install", why) for why in _for_cpus(image, wheels))


def _for_gpus(image: Image, wheels: list[InstalledPackage]) -> Iterator[Note]:
    evidence = image.evidence
    builds = [each for each in evidence.frameworks if each.kind != "cpu" and each.certain]
    yield from (
        e.overridden_request.note
        for e in builds
        if e.overridden_request and e.overridden_request.platform != "CPU"
    )
    if not builds:
        return
    rare = load_data("libraries")["only_in_frozen_lists"]
    frozen = {each.span.path for each in wheels if rare in each.name}
    for each in wheels:
        is_by_hand = each.span.path not in frozen or each.span.path == image.build.dockerfile
        if is_by_hand and not each.indirect:
            yield Note(each.span, f"it asks for {each.name}")
    if wheels and evidence.contents and evidence.contents.searches_wheels:
        place = evidence.contents.setting("LD_LIBRARY_PATH")
        yield Note(place, "it puts NVIDIA's wheels on the loader's path")


def _expects_gpus(image: Image) -> bool:
    """Whether a setting shows that the wheels may be there on purpose."""
    contents = image.evidence.contents
    settings = {**dict(image.build.args), **(contents.env if contents else {})}
    return (
        bool(contents and contents.searches_wheels)
        or "NVIDIA_VISIBLE_DEVICES" in settings
        or any(asks_for_gpus(f"{name}={value}") for name, value in settings.items())
    )


def _for_cpus(image: Image, wheels: list[InstalledPackage]) -> Iterator[Note]:
    builds = [each for each in image.evidence.frameworks if each.certain]
    yield from (each.overridden_request.note for each in builds if each.overridden_request)
    if image.evidence.verdict == "cpu":  # so nothing in it can use the wheels
        yield from (each.overridden_request.note for each in wheels if each.overridden_request)
        chosen = (each for each in builds if each.chosen and each.command)
        yield from (Note(e.span, f"it asks for the CPU build of {e.name}") for e in chosen)
