"""The rule about whether an image's CUDA code runs on the card that it is meant for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import Note, Problem
from labelcheck.knowledge.cards import Gpu, find_gpu, support
from labelcheck.rules.images.subjects import describe, is_amd64, problem
from labelcheck.rules.rule import rule
from labelcheck.source import Span
from labelcheck.workers.manifest.accelerators import catalogue
from labelcheck.workers.shipping.model import ShippedImage
from labelcheck.workloads.model import Workload
from labelcheck.workloads.rows import workload_of

if TYPE_CHECKING:
    from labelcheck.images.from_dockerfile.model import Evidence
    from labelcheck.project import Project


class Placement(NamedTuple):
    image: ShippedImage | None  # None for a workload's own list of packages
    evidence: "Evidence"
    gpu: Gpu
    span: Span  # where the card is named
    is_choice: bool  # a type of the catalogue, where another could be named; else the team's own


def _placements(project: "Project") -> Iterator[Placement]:
    shipped = {image.image.build.recipe: image for image in project.shipment.images}
    for image in project.shipment.images:
        if image.worker and image.worker.row:
            yield from _chosen(workload_of(image.worker.row), image, project)
        for card in image.image.build.cards:
            if gpu := find_gpu(card.text):
                yield Placement(image, image.image.evidence, gpu, card.span, is_choice=False)
    for workload in project.workloads.items:
        builds = workload.software.builds
        for each in [shipped.get(b.recipe) for b in builds] if builds else [None]:
            yield from _chosen(workload, each, project)


def _chosen(
    workload: Workload, image: ShippedImage | None, project: "Project"
) -> Iterator[Placement]:
    name, card = workload.accelerator, workload.card
    accelerator = catalogue(project.config).get(name) if name else None
    gpu = accelerator.gpu if accelerator else find_gpu(card.text) if card else None
    if gpu:
        is_choice = not (image and name) or name in load_data("accelerators")["types"]
        place = card.span if card else workload.span_of("accelerator")
        for evidence in [image.image.evidence] if image else workload.software.evidence:
            yield Placement(image, evidence, gpu, place, is_choice)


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
    faults = [*_compiled_without(placement), *_of_another_age(placement)]
    yield from faults[-1:] if placement.is_choice else faults[:1]


def _problem(
    placement: Placement, message: str, notes: tuple[Note, ...], effect: str, cure: str
) -> Problem:
    if placement.image:
        return problem(placement.image, message, notes, effect, cure)
    return Problem(placement.span, message, notes[:-1], effect, cure)


def _card(gpu: Gpu) -> str:
    return f"the {gpu.model} (compute capability {gpu.capability})"


def _compiled_without(placement: Placement) -> Iterator[Problem]:
    from labelcheck.knowledge.builds import architectures

    image, gpu = placement.image, placement.gpu
    evidence, named = placement.evidence, Note(placement.span, "it is meant for this card")
    effect = "its kernels will fail to load"
    for each in evidence.frameworks if image is None or is_amd64(image) else ():
        release = each.release
        if release and release.cuda and each.platform == "CUDA" and each.certain:
            held = architectures(release.name, release.version, release.cuda.version)
            if support(held, gpu) == "none":
                is_old = release.cuda.version < gpu.first_cuda
                cure = (
                    f"install a build for CUDA {_version(gpu.first_cuda)} or later"
                    if is_old
                    else "pin an earlier release, or a build for an earlier CUDA"
                )
                build = f"{describe(each)} for CUDA {_version(release.cuda.version)}"
                message = f"{build} has no code for {_card(gpu)}"
                yield _problem(placement, message, (*each.notes, named), effect, cure)
    for compiled in evidence.compilations:
        name, listed = compiled.architectures or ("", "")
        if support(listed, gpu) == "none":
            number = gpu.capability if name.startswith("TORCH") else gpu.capability.replace(".", "")
            notes = (Note(compiled.span, "compiled here"), named)
            yield _problem(
                placement, f"{name} leaves out {_card(gpu)}", notes, effect, f"add {number} to it"
            )


def _of_another_age(placement: Placement) -> Iterator[Problem]:
    gpu, evidence = placement.gpu, placement.evidence
    if evidence.cuda and evidence.cuda < gpu.first_cuda:
        fault, effect = "predates", "kernels will be compiled at each start, or fail to load"
        cure = f"build on CUDA {_version(gpu.first_cuda)} or later"
    elif evidence.cuda and gpu.dropped_in and evidence.cuda >= gpu.dropped_in:
        fault, effect = "has dropped", "kernels will fail to load"
        cure = f"build on a CUDA before {_version(gpu.dropped_in)}"
    else:
        return
    message = f"the image's CUDA {_version(evidence.cuda)} {fault} {_card(gpu)}"
    reasons = (evidence.cuda_reason,) if evidence.cuda_reason else ()
    yield Problem(placement.span, message, reasons, effect, cure)


def _version(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))
