"""Rules about the routing label: that it is there, and that it fits the image."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from labelcheck.errors import clipped
from labelcheck.findings import Fix, Note, Problem
from labelcheck.knowledge.reasons import placed_words_for
from labelcheck.knowledge.routing import GRANT, GRANT_LABEL, QUEUES, STANDARD, STANDARD_KEY
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.rule import rule, whole_project, worker_images
from labelcheck.workers.model import WorkerImage, is_misspelling

if TYPE_CHECKING:  # `inspect` runs rules without loading the readers of a project
    from labelcheck.project import Project
STARTS_WITHOUT_GPU = "its container will start on a GPU host with no GPU inside"
_FALLS_BACK = "jobs will fall back to the gpu queue, with a warning at each dispatch"


def _setting(project: "Project", image: WorkerImage, place: str = "") -> str:
    """Return the label to write, with both values unless the manifest or the image settles it."""
    doubt = project.cpu_doubt(image) if image.verdict == "cpu" and not image.listed else None
    named = [queue for queue in QUEUES if queue in (image.listed, image.verdict)]
    queues = named if named and not doubt else QUEUES
    words = (f'"{image.vocabulary.word_for(queue)}"' for queue in queues)
    setting = f"{image.key}={' or '.join(words)}{place}"
    if "gpu" in queues and image.missing_grant:
        setting += f", with {GRANT}" + (" if it is for a GPU" if "cpu" in queues else "")
    return f"{setting}; no GPU stack is seen, but {placed_words_for(doubt)}" if doubt else setting


def _likely_causes(image: WorkerImage) -> Iterator[tuple[str, Note]]:
    for key, label in image.image.labels.items():
        if is_misspelling(key, image.key):
            yield f"; `{key}` is misspelt", Note(label.span, "keys are exact, and case-sensitive")
    for key, (_, span) in image.image.written_labels:
        if key == image.key:
            yield (
                "; it is set in a stage that is discarded",
                Note(span, "this stage is not part of the final image"),
            )


def _uses_labels(project: "Project") -> bool:
    """Return whether anything but a folder's name shows that the project routes by a label."""
    config = project.config
    if project.manifest_path or config.workers or config.templates or config.label != STANDARD_KEY:
        return True
    return any(each.label or any(_likely_causes(each)) for each in project.fleet.images())


def _worker_assumption(project: "Project", image: WorkerImage) -> Assumption | None:
    """Return an assumption, unless the image lies in `workers/NAME/` and is run by no service."""
    top, *below = image.path.split("/")
    is_run = any(
        build.dockerfile == image.path and not workload.signs.only_builds
        for workload in project.workloads.items
        for build in workload.software.builds
    )
    if top == "workers" and len(below) > 1 and not is_run:
        return None
    return Assumption(Assumed.WORKER_FROM_FOLDER, setting=image.path.rpartition("/")[0])


@rule("error", over=whole_project)
def missing_label(project: "Project") -> Iterator[Problem]:
    """The final image has no routing label.

    The dispatcher then uses the gpu queue. A label in a discarded build stage does not count.

    It must know that the project routes by label: from another label, a manifest, the `workers`
    key, or a top-level `workers/NAME/` that no service runs. Otherwise this is a hint.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM golang:1.23 AS build
    LABEL isGPUWorker="false"
    FROM debian:12
    COPY --from=build /crop /crop
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM golang:1.23 AS build
    FROM debian:12
    COPY --from=build /crop /crop
    LABEL isGPUWorker="false"
    ```
    """
    uses_labels = _uses_labels(project)
    for image in worker_images(project):
        if image.label:
            continue
        misses = list(_likely_causes(image))[:1]
        yield Problem(
            image.span,
            f"the final image has no {image.key} label" + "".join(why for why, _ in misses),
            (*(note for _, note in misses), *image.provenance),
            _FALLS_BACK,
            f"add LABEL {_setting(project, image, ' to this stage')}",
            assumption=None if uses_labels else _worker_assumption(project, image),
        )


@rule("error", over=whole_project)
def invalid_label(project: "Project") -> Iterator[Problem]:
    """The dispatcher does not recognise the label's value.

    It accepts `true`, `1`, `yes`, `false`, `0` and `no`, in any case, and uses the gpu queue for
    anything else. Declare other values in `label_values`.

    It must know the label's value.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="cpu"
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```
    """
    for image in worker_images(project):
        if image.value is None or image.labelled:
            continue
        message = f'the dispatcher does not recognise {image.key}="{clipped(image.value)}"'
        cure = f"write {_setting(project, image)}"
        if image.key != STANDARD_KEY and image.vocabulary == STANDARD:
            cure += "; or, if your dispatcher uses other values, declare them in `label_values`"
        yield Problem(
            image.span,
            message,
            image.provenance,
            _FALLS_BACK,
            cure,
            cause=image.label and image.label.span,
            about=(image.value,),
        )


@rule("warning", over=worker_images)
def nonstandard_label(image: WorkerImage) -> Iterator[Problem]:
    """The label is valid, but is not spelt `true` or `false`.

    Tools that compare the text, such as `docker image ls --filter`, miss it.

    It must know the label's value.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker=No
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```
    """
    if image.labelled and image.value != (standard := image.vocabulary.word_for(image.labelled)):
        yield Problem(
            image.span,
            f'{image.key}="{clipped(image.value or "")}" is an unusual way to write "{standard}"',
            image.provenance,
            "jobs are routed as meant, but filters that compare the text will miss this image",
            f'write {image.key}="{standard}"',
            cause=image.label and image.label.span,
        )


@rule("error", over=worker_images)
def gpu_image_on_cpu_queue(image: WorkerImage) -> Iterator[Problem]:
    """An image built for a GPU is labelled for the cpu queue.

    Its jobs silently fall back to the CPU, even if the manifest agrees with the label.

    It must know that the [evidence](evidence.md) is `gpu`.

    Bad:

    ```dockerfile title="workers/deblur/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="false"
    ```

    Good:

    ```dockerfile title="workers/deblur/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true"
    ```
    """
    if image.claimed == "cpu" and image.verdict == "gpu":
        related = image.facts.reasons + image.provenance
        if image.row and image.listed == "cpu":
            related += (Note(image.row.places["queue"], "the manifest says cpu too"),)
        yield Problem(
            image.span,
            f"this image is built for a GPU, but is {image.claim}",
            related,
            "jobs will run on the cpu queue, with no GPU",
            f"{image.steps_to('gpu')}, or take the GPU stack out of the image",
            cause=related[0].span if related else None,
        )


@rule("warning", over=worker_images)
def cpu_image_on_gpu_queue(image: WorkerImage) -> Iterator[Problem]:
    """An image with no GPU software is labelled for the gpu queue.

    Its jobs hold GPUs while GPU work waits. This is only a warning, because a worker may load GPU
    code at run time.

    It must know that the [evidence](evidence.md) is `cpu`.

    Bad:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="true"
    ```

    Good:

    ```dockerfile title="workers/crop/Dockerfile"
    FROM python:3.12-slim
    LABEL isGPUWorker="false"
    ```
    """
    if image.claimed == "gpu" and image.verdict == "cpu":
        cure = f"{image.steps_to('cpu')}, or install the GPU build that it is meant to use"
        if image.gpu_sign:
            sign = placed_words_for(image.gpu_sign)
            cure = f"first make sure that it uses no GPU, since {sign}; then {cure}"
        yield Problem(
            image.span,
            f"this image has no GPU stack, but is {image.claim}",
            image.facts.reasons + image.provenance,
            "jobs will hold a GPU that they never use",
            cure,
            cause=image.label and image.label.span,
        )


@rule("warning", over=worker_images)
def gpu_not_granted(image: WorkerImage) -> Iterator[Problem]:
    """A GPU worker lacks the label that makes the runtime give it a GPU.

    The routing label only selects the queue. `fix --unsafe` adds the grant label.

    It must know that other workers use that label.

    Bad:

    ```dockerfile title="workers/segment/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true" com.nvidia.volumes.needed="nvidia_driver"
    ```

    ```dockerfile title="workers/deblur/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true"
    ```

    Good:

    ```dockerfile title="workers/deblur/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    LABEL isGPUWorker="true" com.nvidia.volumes.needed="nvidia_driver"
    ```
    """
    if image.missing_grant and image.labelled == "gpu":
        yield Problem(
            image.span,
            "this worker is routed to the gpu queue, but is not granted a GPU",
            (Note(image.missing_grant, "other workers request a GPU with this label"),),
            STARTS_WITHOUT_GPU,
            f"add LABEL {GRANT}",
            fix=None if GRANT_LABEL in image.image.labels else _grant_fix(image),
        )


def _grant_fix(image: WorkerImage) -> Fix | None:
    edit = image.image.stage.grant_edit
    doubt = "only the other workers suggest that this is how GPUs are granted"
    return edit and Fix((edit,), f"add LABEL {GRANT}", doubt)
