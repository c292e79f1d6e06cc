"""Rules about whether the shipped code and its image agree on the device."""

from collections.abc import Iterator

from labelcheck.findings import Note, Problem
from labelcheck.rules.images.subjects import cpu_images, gpu_images
from labelcheck.rules.rule import rule
from labelcheck.workers.model import WorkerImage

_CHOICE = '"cuda" if torch.cuda.is_available() else "cpu"'


def _shipped_in(image: WorkerImage) -> tuple[Note, ...]:
    meant = f"shipped in this image, which is meant for a {image.purpose.hardware.upper()}"
    return (Note(image.span, meant), *image.provenance)


@rule("warning", over=cpu_images)
def code_needs_gpu(image: WorkerImage) -> Iterator[Problem]:
    """A CPU image's code requires a GPU unconditionally.

    It uses a `cuda` device or an argument such as `gpu=True`, outside any `try` or device check.

    It must know that the entry point reaches that code. If the image's purpose is only assumed,
    this is a hint.

    Bad:

    ```dockerfile title="workers/a/Dockerfile"
    FROM python:3.12-slim
    COPY run.py /
    CMD ["python3", "/run.py"]
    LABEL isGPUWorker="false"
    ```

    ```python title="workers/a/run.py"
    import torch

    net = torch.nn.Linear(8, 2).to("cuda")
    ```

    Good:

    ```python title="workers/a/run.py"
    import torch

    net = torch.nn.Linear(8, 2).to("cuda" if torch.cuda.is_available() else "cpu")
    ```
    """
    if image.code.gpu_demand:
        place, *callers = image.code.gpu_demand
        yield Problem(
            place,
            "this demands a GPU, in an image that is meant for a CPU",
            (*(Note(each, "reached from here") for each in callers), *_shipped_in(image)),
            "jobs will fail here, or fall back to the CPU",
            "build and route the image for a GPU; or, if the CPU will do, ask for a GPU only "
            f"where there is one, as in {_CHOICE}",
            cause=place,
            assumption=image.purpose.assumption,
        )


@rule("warning", over=gpu_images)
def code_ignores_gpu(image: WorkerImage) -> Iterator[Problem]:
    """A GPU image's code can only choose the CPU, or never calls its GPU check.

    Moving data to the CPU does not count. Code that mentions GPUs, or imports a framework that uses
    one automatically, is exempt.

    It must know all the code that the entry point imports. If the image's purpose is only assumed,
    this is a hint.

    Bad:

    ```dockerfile title="workers/a/Dockerfile"
    FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime
    COPY run.py /
    CMD ["python3", "/run.py"]
    LABEL isGPUWorker="true"
    ```

    ```python title="workers/a/run.py"
    import torch

    net = torch.nn.Linear(8, 2, device="cpu")
    ```

    Good:

    ```python title="workers/a/run.py"
    import torch

    net = torch.nn.Linear(8, 2).to("cuda" if torch.cuda.is_available() else "cpu")
    ```
    """
    for place in image.code.uncalled_tests:
        yield Problem(
            place,
            "`is_available` is never called, so this test is always true",
            _shipped_in(image),
            "the code cannot tell whether it has a GPU",
            "write `is_available()`",
        )
    if only := image.code.cpu_only_choice:
        yield Problem(
            only,
            "the CPU is the only device that the shipped code can pick",
            _shipped_in(image),
            "jobs will hold a GPU, and compute on the CPU",
            f"choose the device with {_CHOICE}, or build and route the image for a CPU",
            assumption=image.purpose.assumption,
        )
