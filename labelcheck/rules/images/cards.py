"""The rule about whether an image's CUDA code runs on the card that it is meant for."""

from collections.abc import Iterator
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note, Problem
from labelcheck.images.facts import ImageFacts
from labelcheck.knowledge.cards import Gpu, architectures, find_gpu, support
from labelcheck.project import Project
from labelcheck.reasons import Assumption
from labelcheck.rules.images.subjects import machine_assumption, problem
from labelcheck.rules.rule import rule
from labelcheck.source import Span
from labelcheck.workers.manifest.accelerators import catalogue
from labelcheck.workers.model import WorkerImage
from labelcheck.workloads.model import Workload, workload_of


class Placement(NamedTuple):
    """An image, or a list of packages, and a card that it is meant to run on."""

    image: WorkerImage | None  # None for a workload's own list of packages
    facts: ImageFacts
    gpu: Gpu
    span: Span  # where the card is named
    is_choice: bool  # the card is a type in the catalogue, so that another could be named


def _placements(project: Project) -> Iterator[Placement]:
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
    workload: Workload, image: WorkerImage | None, project: Project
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
    """The image's CUDA predates its card or has dropped it, or its compiled code leaves it out.

    The version is that of the image's own framework build, or else of its base. An older build
    may still run through PTX, which is why this is a warning. The card comes from the
    accelerator of a manifest row or an AIR run, a pod's node selector, or `gpu` under `[[builds]]`.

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
) -> Problem:
    effect, card = "its kernels will fail to load", (placement.gpu.model,)
    if placement.image:
        named = Note(placement.span, "it is meant for this card")
        return problem(placement.image, message, (*notes, named), effect, cure, card, assumption)
    return Problem(placement.span, message, notes, effect, cure, assumption=assumption)


def _card(gpu: Gpu) -> str:
    return f"the {gpu.model} (compute capability {gpu.capability})"


def _kernels_missing(placement: Placement) -> Iterator[Problem]:
    image, facts, gpu = placement.image, placement.facts, placement.gpu
    for each in facts.frameworks:
        release = each.release
        if release and release.cuda and each.platform == "CUDA":
            held = architectures(release.name, release.version, release.cuda.version)
            if support(held, gpu) == "none":
                is_old = release.cuda.version < gpu.first_cuda
                cure = (
                    f"install a build for CUDA {_version(gpu.first_cuda)} or later"
                    if is_old
                    else "pin an earlier release, or a build for an earlier CUDA"
                )
                build = f"{each.title} for CUDA {_version(release.cuda.version)}"
                message = f"{build} has no code for {_card(gpu)}"
                assumption = (machine_assumption(image) if image else None) or each.assumption
                yield _problem(placement, message, each.notes, cure, assumption)
    for compiled in facts.compilations:
        name, listed = compiled.architectures or ("", "")
        if support(listed, gpu) == "none":
            number = gpu.capability if name.startswith("TORCH") else gpu.capability.replace(".", "")
            message = f"{name} leaves out {_card(gpu)}"
            notes = (Note(compiled.span, "compiled here"),)
            yield _problem(placement, message, notes, f"add {number} to it", assumption=None)


def _cuda_too_old_or_new(placement: Placement) -> Iterator[Problem]:
    gpu, facts = placement.gpu, placement.facts
    if facts.cuda and facts.cuda < gpu.first_cuda:
        fault, effect = "predates", "kernels will be compiled at each start, or fail to load"
        cure = f"build on CUDA {_version(gpu.first_cuda)} or later"
    elif facts.cuda and gpu.dropped_in and facts.cuda >= gpu.dropped_in:
        fault, effect = "has dropped", "kernels will fail to load"
        cure = f"build on a CUDA before {_version(gpu.dropped_in)}"
    else:
        return
    message = f"the image's CUDA {_version(facts.cuda)} {fault} {_card(gpu)}"
    reasons = (facts.cuda_reason,) if facts.cuda_reason else ()
    yield Problem(placement.span, message, reasons, effect, cure)


def _version(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))
