"""Looks up GPU models, and which prebuilt code exists for them."""

import re
from functools import cache
from typing import Any, Literal, NamedTuple

from packaging.version import Version

from labelcheck.data import load_data
from labelcheck.errors import nearest
from labelcheck.knowledge.cuda import CudaVersion, dotted, parse_cuda
from labelcheck.knowledge.pypi import specifiers

_ARCHITECTURE = re.compile(r"(?:sm_|compute_)?(\d{1,2}?)\.?(\d)([af]?)(\+ptx|-real|-virtual)?")
_PRODUCT_LINE = re.compile(r"^(rtx|gtx|quadro(?!rtx)|rx)")
CARD_ADVICE = "give a model's name, such as L4, A100 or MI300X"


class Gpu(NamedTuple):
    model: str
    capability: str
    first_cuda: tuple[int, ...]
    dropped_in: tuple[int, ...] | None
    platform: str = "CUDA"  # for ROCm, `capability` is a target such as `gfx942`


def find_gpu(text: str) -> Gpu | None:
    """Return the NVIDIA card that a spelling such as `RTX5090` or `A100-SXM4-80GB` names."""
    found = _cards("nvidia").get(_key(text))
    if found is None:
        return None
    model, family = found
    dropped_in = tuple(family["dropped_in"]) if "dropped_in" in family else None
    return Gpu(model, family["capability"], tuple(family["first_cuda"]), dropped_in)


def amd_target(text: str) -> str:
    """Return an AMD card's target, such as `gfx942` for `MI300X`, or "" for an unknown card."""
    found = _cards("amd").get(_key(text))
    return str(found[1]["target"]) if found else ""


def find_any_gpu(text: str) -> Gpu | None:
    """Return the card of either vendor that a spelling names."""
    found = _cards("amd").get(_key(text))
    return find_gpu(text) or (found and Gpu(found[0], found[1]["target"], (), None, "ROCm"))


def usual_cards() -> list[Gpu]:
    """Return the common cards that a report lists to show where some code runs."""
    return list(filter(None, map(find_any_gpu, load_data("accelerators")["usual"])))


def nearest_card(text: str) -> str | None:
    """Return the known model that an unknown name may be a misspelling of."""
    models = {
        key: found[0] for vendor in ("amd", "nvidia") for key, found in _cards(vendor).items()
    }
    return models.get(nearest(_key(text), models) or "")


def cuda_fault(cuda: CudaVersion, gpu: Gpu) -> Literal["", "predates", "has dropped"]:
    """Return why a CUDA does not target a card, or "". An unstated minor version always fits."""
    if cuda < gpu.first_cuda[: len(cuda)]:
        return "predates"
    return "has dropped" if gpu.dropped_in and (*cuda, 0) >= gpu.dropped_in else ""


def support(architectures: str, gpu: Gpu) -> Literal["native", "ptx", "none", "unknown"]:
    """Return how code that was compiled for a list such as `7.5;8.6+PTX` runs on a card.

    Machine code runs on later cards of the same major version, and PTX on every later card. A bare
    number is taken to ask for machine code alone.
    """
    words = re.findall(r"[^\s;,]+", architectures.lower())
    if gpu.platform != "CUDA":
        # Code for a generic target runs on a whole family, which the table does not describe.
        is_listed = words and all(re.fullmatch(r"gfx[0-9a-f]+", word) for word in words)
        return "native" if gpu.capability in words else "none" if is_listed else "unknown"
    matches = [match for word in words if (match := _ARCHITECTURE.fullmatch(word))]
    card = tuple(int(part) for part in gpu.capability.split("."))
    has_ptx = False
    for match in matches:
        major, minor, variant, form = match.groups()
        built = (int(major), int(minor))
        if built > card or (variant == "a" and built != card):
            continue
        is_virtual = form == "-virtual" or match[0].startswith("compute_")
        if built[0] == card[0] and not is_virtual:
            return "native"
        is_in_reach = not variant or built[0] == card[0]  # `f` stays within its family
        has_ptx |= is_in_reach and (is_virtual or form == "+ptx")
    if not words or len(matches) < len(words):
        return "unknown"
    return "ptx" if has_ptx else "none"


def _key(text: str) -> str:
    noise = load_data("accelerators")["noise"]
    words = re.findall(r"[a-z0-9]+", text.lower())
    key = "".join(word for word in words if not re.fullmatch(noise, word))
    return re.sub(r"(?<=\d)(ti|super|xtx?)+$", "", key)


@cache
def _cards(vendor: str) -> dict[str, tuple[str, dict[str, Any]]]:
    return {
        key: (model, family)
        for family in load_data("accelerators")[vendor]["families"]
        for model in family["models"].split(", ")
        for key in (_key(model), _PRODUCT_LINE.sub("", _key(model)))  # people also say `4090`
    }


def architectures(name: str, version: Version, cuda: CudaVersion) -> str:
    """Return a wheel's GPU architectures in the form that `support` reads, or ""."""
    entry = load_data("builds")["architectures"].get(name, {})
    built_for = dotted(cuda)
    for build in entry.get("builds", ()):
        releases = specifiers(build.get("versions", ""))
        if built_for in specifiers(build["cuda"]) and releases.contains(version, prereleases=True):
            return str(build["holds"])
    return ""


def conda_cudas(
    channel: str, name: str, version: Version | None = None, driver: CudaVersion = (0,)
) -> list[CudaVersion] | None:
    """Return the CUDA builds of a conda release that suit a driver, or None if they are not known.

    The default release is the newest that has any.
    """
    entry = load_data("builds")["conda"].get(channel, {}).get(name, {})
    for release in reversed(entry.get("releases", ())):
        if Version(release["from"]) <= version if version else release["cuda"]:
            cudas = map(parse_cuda, release["cuda"].split())
            return [cuda for cuda in cudas if not entry["needs_driver"] or cuda[0] <= driver[0]]
    return None
