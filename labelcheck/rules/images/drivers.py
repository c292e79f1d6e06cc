"""The rule about whether the hosts' driver runs an image's CUDA."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note, Problem
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge import drivers
from labelcheck.knowledge.cards import support
from labelcheck.knowledge.cuda import CudaVersion, dotted, parse_cuda
from labelcheck.knowledge.hosts import Hosts
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.images.advice.hosts import rebuilding_advice
from labelcheck.rules.images.subjects import machine_assumption, nvidia_images, problem
from labelcheck.rules.rule import rule
from labelcheck.source import Span
from labelcheck.workers.model import WorkerImage

if TYPE_CHECKING:  # `inspect` runs rules without loading the readers of a project
    from labelcheck.project import Project
_REQUIRED_CUDA = re.compile(r"(?<!\S)cuda>=(\d{1,2}\.\d{1,2})(?![\d,])")


class DriverNeed(NamedTuple):
    """A part of an image that needs a newer driver than the hosts have."""

    subject: str
    cuda: CudaVersion
    driver: str  # the oldest that would do
    notes: tuple[Note, ...]
    package: InstalledPackage | None = None  # None for the base, or the image's own libraries
    assumption: Assumption | None = None


def unmet_needs(facts: ImageFacts, hosts: Hosts) -> Iterator[DriverNeed]:
    """Yield the parts of an image that the hosts' driver is too old for."""
    if hosts.driver is None:
        return
    required = _required_cuda(facts)
    for need in _needs(facts, required):
        if not drivers.runs(hosts.driver, need.cuda):
            compat = _compat_assumption(facts, hosts, need.cuda)
            yield need._replace(assumption=need.assumption or compat)
    yield from _uncompiled(facts, hosts.driver, hosts)
    if required and drivers.runs(hosts.driver, required.cuda):
        yield from _refusal(required, hosts.driver, hosts)


def oldest_driver(facts: ImageFacts) -> str:
    """Return the oldest driver that runs all of an image, or "" if that is not known."""
    needed = (each.driver for each in _needs(facts, _required_cuda(facts)) if not each.assumption)
    return max(filter(None, needed), key=parse_cuda, default="")


def _uncompiled(facts: ImageFacts, driver: drivers.Driver, hosts: Hosts) -> Iterator[DriverNeed]:
    """Yield the code that a card runs only as PTX, which needs a driver as new as its toolkit."""
    for each in facts.frameworks:
        branch = drivers.branch_of(each.built_for) if each.binary else None
        cards = [card for card in hosts.cards if support(each.architectures, card) == "ptx"]
        if branch and cards and driver[0] < branch and drivers.runs(driver, each.built_for):
            subject = f"{each.title}, which has only PTX for the {cards[0].model},"
            assumption = each.assumption or _compat_assumption(facts, hosts, each.built_for)
            yield DriverNeed(subject, each.built_for, str(branch), each.notes, each, assumption)


def _needs(facts: ImageFacts, required: DriverNeed | None) -> Iterator[DriverNeed]:
    """Yield the CUDA of each framework, and then that of the image around them."""
    builds = facts.own_cuda_builds
    for each in builds:
        yield _need(each.title, each.built_for, each.notes)._replace(
            package=each, assumption=each.assumption
        )
    if required:
        yield required
    elif facts.cuda and facts.cuda_reason and not builds:
        yield _need("this image", facts.cuda, (facts.cuda_reason,))


def _need(subject: str, cuda: CudaVersion, notes: tuple[Note, ...]) -> DriverNeed:
    return DriverNeed(subject, cuda, drivers.minimum_driver(cuda), notes)


def _required_cuda(facts: ImageFacts) -> DriverNeed | None:
    """Return the CUDA that NVIDIA's runtime requires of the driver before it starts the image."""
    if facts.value_of("NVIDIA_DISABLE_REQUIRE").lower() in ("1", "t", "true"):
        return None
    if setting := facts.variables.get("NVIDIA_REQUIRE_CUDA"):
        match = _REQUIRED_CUDA.search(setting.value)
        note = Note(setting.span, "NVIDIA_REQUIRE_CUDA is set here")
        return _need("this image", parse_cuda(match[1]), (note,)) if match else None
    base = facts.base_image
    if base and base.cuda and base.requires_its_cuda and facts.base:
        return _need("this image", base.cuda, (facts.base,))
    return None


def _compat_assumption(facts: ImageFacts, hosts: Hosts, cuda: CudaVersion) -> Assumption | None:
    """Return an assumption if the image's cuda-compat may stand in for the driver on each card."""
    base = facts.base_image
    has_compat = any(each.name.startswith("cuda-compat") for each in facts.packages) or bool(
        base and base.requires_its_cuda and base.cuda and base.cuda[0] >= cuda[0]
    )
    suits_cards = hosts.cards and not any(map(drivers.is_geforce, hosts.cards))
    if has_compat and suits_cards and drivers.runs_with_compat(hosts.driver or (0,), cuda):
        return Assumption(Assumed.COMPAT_UNUSED)
    return None


def _refusal(required: DriverNeed, driver: drivers.Driver, hosts: Hosts) -> Iterator[DriverNeed]:
    """Yield the need of an image that would run, but that the runtime refuses on GeForce cards."""
    branch = drivers.branch_of(required.cuda)
    is_strict = required.cuda >= parse_cuda(load_data("drivers")["no_geforce_exception_from"])
    if is_strict and branch and driver[0] < branch:
        need = required._replace(driver=str(branch))
        if not hosts.cards:
            yield need._replace(assumption=Assumption(Assumed.GEFORCE_HOST))
        elif any(map(drivers.is_geforce, hosts.cards)):
            yield need


def _images_with_driver(project: "Project") -> Iterator[tuple[WorkerImage, Span]]:
    """Yield the images for NVIDIA's GPUs, each with the place that names the hosts' driver."""
    if project.config.hosts.driver:
        place = project.config.locate("hosts", "driver")
        yield from ((image, place) for image in nvidia_images(project))


@rule("warning", over=_images_with_driver)
def driver_too_old(subject: tuple[WorkerImage, Span]) -> Iterator[Problem]:
    """The image's CUDA needs a newer NVIDIA driver than the hosts have.

    CUDA 11 needs 450.80.02, CUDA 12 needs 525.60.13, and CUDA 13 needs 580. On GeForce cards,
    `nvidia/cuda` 12.5 and later need a driver as new as their own release. The CUDA in a
    framework's wheel counts too.

    It must know `driver` under `[hosts]`. It is a hint if `cuda-compat` may help, or if only a
    GeForce would fail and no card is named.

    Bad:

    ```toml title="labelcheck.toml"
    [hosts]
    driver = "550.54"
    ```

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
    ```

    Good:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    ```
    """
    image, place = subject
    unmet = unmet_needs(image.facts, image.hosts)
    needs = [each for each in unmet if each.package not in image.code.unused]
    if needs:
        need = min(needs, key=lambda each: bool(each.assumption))
        changes_base = any(each.package is None for each in needs)
        rebuild = rebuilding_advice(image.facts, image.hosts, changes_base)
        yield problem(
            image,
            f"{need.subject} is built for CUDA {dotted(need.cuda)}, which needs driver "
            f"{need.driver}, but the hosts have {image.hosts.driver_name}",
            (*need.notes, Note(place, "the hosts' driver")),
            "the container will not start, or its work will fail or fall back to the CPU",
            f"upgrade the hosts' driver to {need.driver} or later"
            + (rebuild and f", or {rebuild}"),
            assumption=machine_assumption(image) or need.assumption,
        )
