"""The rule about whether an image's CUDA code runs on the card that it is meant for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note, Problem
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge.cards import Gpu, cuda_fault, find_gpu, support
from labelcheck.knowledge.cuda import dotted
from labelcheck.knowledge.hosts import Hosts
from labelcheck.reasons import Assumption
from labelcheck.rules.images.advice.hosts import rebuilding_advice
from labelcheck.rules.images.subjects import machine_assumption, nvidia_images, problem
from labelcheck.rules.rule import rule
from labelcheck.source import Span
from labelcheck.workers.manifest.accelerators import catalogue
from labelcheck.workers.model import WorkerImage
from labelcheck.workloads.model import Workload, workload_of

if TYPE_CHECKING:  # `inspect` runs rules without loading the readers of a project
    from labelcheck.project import Project


class Placement(NamedTuple):
    """An image, or a list of packages, and a card that it is meant to run on."""

    image: WorkerImage | None  # None for a workload's own list of packages
    facts: ImageFacts
    gpu: Gpu
    span: Span  # where the card is named
    is_choice: bool  # the card is a type in the catalogue, so that another could be named
    is_of_hosts: bool = False  # the card is under `[hosts]`, and so is not this image's own


def _placements(project: "Project") -> Iterator[Placement]:
    own = list(_own_placements(project))
    yield from own
    placed = {each.image.image.build.recipe for each in own if each.image}
    for name in project.config.hosts.gpu:
        place, gpu = project.config.locate("hosts", "gpu", name), find_gpu(name)
        for image in nvidia_images(project):
            if gpu and not (image.names_own_card or image.image.build.recipe in placed):
                yield Placement(image, image.facts, gpu, place, is_choice=False, is_of_hosts=True)


def _own_placements(project: "Project") -> Iterator[Placement]:
    shipped = {image.image.build.recipe: image for image in project.shipment.images}
    for image in project.shipment.images:
        if image.row:
            yield from _placements_of(workload_of(image.row), image, project)
        for card in image.image.build.cards:
            if gpu := find_gpu(card.text):
                yield Placement(image, image.facts, gpu, card.span, is_choice=False)
    for workload in project.workloads.items:
        builds = workload.software.builds
        for each in [shipped.get(b.recipe) for b in builds] if builds else [None]:
            yield from _placements_of(workload, each, project)


def _placements_of(
    workload: Workload, image: WorkerImage | None, project: "Project"
) -> Iterator[Placement]:
    name, card = workload.accelerator, workload.card
    accelerator = catalogue(project.config).get(name) if name else None
    gpu = accelerator.gpu if accelerator else find_gpu(card.text) if card else None
    if gpu:
        is_choice = not (image and name) or name in load_data("accelerators")["types"]
        place = card.span if card else workload.span_of("accelerator")
        for facts in [image.facts] if image else workload.software.evidence:
            yield Placement(image, facts, gpu, place, is_choice)


@rule("warning", over=_placements)
def cuda_unfit_for_accelerator(placement: Placement) -> Iterator[Problem]:
    """The image's CUDA version or compiled code does not support its card.

    This is a warning, because an older build may still run through PTX.

    It must know the card, from a manifest row, a workload, `[[builds]]` or else `[hosts]`. An
    assumed purpose or release, or an image that is not for amd64, gives a hint.

    Bad:

    ```dockerfile title="workers/train/Dockerfile"
    FROM nvidia/cuda:12.1.0-runtime-ubuntu22.04
    LABEL isGPUWorker="true"
    ```

    ```text title="workers.tsv"
    name   queue  accelerator
    train  gpu    GPU_8xB300
    ```

    Good:

    ```dockerfile title="workers/train/Dockerfile"
    FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
    LABEL isGPUWorker="true"
    ```
    """
    faults = [*_kernels_missing(placement), *_cuda_too_old_or_new(placement)]
    faults = [each for each in faults if not each.assumption] or faults
    # Where another card can be named, point at the card; otherwise point at the image.
    yield from faults[-1:] if placement.is_choice else faults[:1]


def _problem(
    placement: Placement,
    message: str,
    notes: tuple[Note, ...],
    cure: str,
    assumption: Assumption | None,
    effect: str = "its kernels will fail to load",
) -> Problem:
    """Return a problem that points at the image, or at the card if there is no image."""
    if not (image := placement.image):
        return Problem(placement.span, message, notes, effect, cure, assumption=assumption)
    notes = (*notes, Note(placement.span, "it is meant for this card"))
    found = problem(image, message, notes, effect, cure, [placement.gpu.model], assumption)
    # A card that is named for this very image settles its purpose.
    return found if placement.is_of_hosts else found._replace(assumption=assumption)


def _card(gpu: Gpu) -> str:
    kind = "compute capability " if gpu.platform == "CUDA" else ""
    return f"the {gpu.model} ({kind}{gpu.capability})"


def _cure(placement: Placement, changes_base: bool, needed: str) -> str:
    """Return advice that suits all of an image's cards, or else `needed`, which suits this one."""
    hosts = placement.image.hosts if placement.image else Hosts()
    hosts = hosts._replace(cards=(*hosts.cards, placement.gpu))
    return (placement.image and rebuilding_advice(placement.facts, hosts, changes_base)) or needed


def _assumption(placement: Placement, package: InstalledPackage) -> Assumption | None:
    return (machine_assumption(placement.image) if placement.image else None) or package.assumption


def _kernels_missing(placement: Placement) -> Iterator[Problem]:
    facts, gpu = placement.facts, placement.gpu
    for each in facts.frameworks:
        if each.platform in ("", gpu.platform) and support(each.architectures, gpu) == "none":
            built = f"{each.platform} {dotted(each.built_for)}".strip()
            message = f"{each.title} for {built} has no code for {_card(gpu)}"
            held = (Note(each.span, f"it has {each.architectures}"),) if each.binary else ()
            notes, cure = (*each.notes, *held), _code_cure(placement, each)
            yield _problem(placement, message, notes, cure, _assumption(placement, each))
    for compiled in facts.compilations:
        name, listed = compiled.architectures or ("", "")
        if support(listed, gpu) == "none":
            number = gpu.capability if name.startswith("TORCH") else gpu.capability.replace(".", "")
            cure = f"add {number} to {name}"
            if compiled.nvcc and cuda_fault(compiled.nvcc, gpu):
                cure += f", and compile with {_fitting_cuda(compiled.nvcc, gpu)}"
            notes = (Note(compiled.span, "compiled here"),)
            yield _problem(placement, f"{name} leaves out {_card(gpu)}", notes, cure, None)


def _code_cure(placement: Placement, package: InstalledPackage) -> str:
    """Return how to get a build of a package that has code for the card."""
    gpu, cuda = placement.gpu, package.built_for
    if gpu.platform != "CUDA":
        return f"install a build for that card, or compile with `--offload-arch={gpu.capability}`"
    if package.is_program:
        number = gpu.capability.replace(".", "")
        toolkit = f", with {_fitting_cuda(cuda, gpu)}" if cuda and cuda_fault(cuda, gpu) else ""
        return f"compile it with `-gencode arch=compute_{number},code=sm_{number}` too{toolkit}"
    needed = (
        f"install a build for CUDA {dotted(gpu.first_cuda)} or later"
        if cuda < gpu.first_cuda
        else "pin an earlier release, or a build for an earlier CUDA"
    )
    return _cure(placement, False, needed)


def _fitting_cuda(cuda: tuple[int, ...], gpu: Gpu) -> str:
    if gpu.dropped_in and cuda_fault(cuda, gpu) == "has dropped":
        return f"a CUDA before {dotted(gpu.dropped_in)}"
    return f"CUDA {dotted(gpu.first_cuda)} or later"


def _cuda_too_old_or_new(placement: Placement) -> Iterator[Problem]:
    gpu, facts = placement.gpu, placement.facts
    if any(each.binary and each.architectures for each in facts.frameworks):
        return  # The code itself shows which cards it runs on.
    if not (facts.cuda and (fault := cuda_fault(facts.cuda, gpu))):
        return
    effect = "kernels will fail to load"
    if fault == "predates":
        effect = "kernels will be compiled at each start, or fail to load"
    message = f"the image's CUDA {dotted(facts.cuda)} {fault} {_card(gpu)}"
    reasons = (facts.cuda_reason,) if facts.cuda_reason else ()
    own = (each for each in facts.frameworks if each.note in reasons and not each.is_preinstalled)
    package = next(own, None)
    cure = _cure(placement, package is None, f"build on {_fitting_cuda(facts.cuda, gpu)}")
    assumption = package.build_assumption if package else None
    if placement.is_of_hosts:
        yield _problem(placement, message, reasons, cure, assumption, effect)
    else:
        yield Problem(placement.span, message, reasons, effect, cure, assumption=assumption)
