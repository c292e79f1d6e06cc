"""Rules about which build of a framework an image holds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from labelcheck.data import load_data
from labelcheck.findings import Problem
from labelcheck.knowledge.hardware_names import hardware_in_image_name
from labelcheck.rules.images.advice import cpu_build_advice, gpu_build_commands
from labelcheck.rules.images.subjects import (
    cpu_images,
    describe,
    gpu_images,
    installs,
    is_amd64,
    is_used,
    problem,
)
from labelcheck.rules.rule import rule
from labelcheck.workers.shipping.model import ShippedImage

if TYPE_CHECKING:
    from labelcheck.images.from_dockerfile.model import InstalledPackage


def _is_helper(package: "InstalledPackage", image: ShippedImage) -> bool:
    """Whether it is a light or optional framework beside the one that has the GPU."""
    from labelcheck.images.code.usage import is_optional

    evidence, code, table = image.image.evidence, image.image.code, load_data("code")
    if not (code and evidence.contents and any(e.kind != "cpu" for e in evidence.frameworks)):
        return False
    builds = (each for _, each in evidence.contents.packages if each.kind != "cpu")
    if any(each.framework == package.framework for each in builds):
        return False
    if package.framework in table["helpers"] and not image.worker:
        return not code.mentions(table["gpu_calls"][package.framework])
    return is_optional(package, code)


@rule("warning", over=gpu_images)
def cpu_framework_in_gpu_image(image: ShippedImage) -> Iterator[Problem]:
    """An image is meant for a GPU, and its framework is a CPU build.

    Each job holds a GPU, and computes on the CPU without any error. The usual causes are bare `jax`
    or `onnxruntime`, PyTorch's cpu index, and conda-forge, which picks the CPU build because a
    `docker build` has no GPU driver.

    A CPU build that is asked for by name, such as `tensorflow-cpu`, or that comes with another
    package, is not reported where another framework does use the GPU. Nor is one that the shipped
    code has no use for, can run without, or keeps on the CPU on purpose.

    Bad:

    ```dockerfile title="workers/fold/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    RUN pip install jax
    LABEL isGPUWorker="true"
    ```

    Good:

    ```dockerfile title="workers/fold/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    RUN pip install "jax[cuda12]"
    LABEL isGPUWorker="true"
    ```
    """
    if image.is_for_other_machine:  # markers and `uname` are read as on amd64, and so is the cure
        return
    # Where the whole image is for CPUs, the rule about its label, tag or workload says so.
    is_tagged = any(hardware_in_image_name(name) == "gpu" for name in image.image.build.images)
    if image.verdict == "cpu" and (
        image.worker or is_tagged or image.purpose.witness == "workload"
    ):
        return
    builds = [each for each in image.image.evidence.cpu_builds if is_used(each, image)]
    builds = [each for each in builds if not _is_helper(each, image)]
    if names := list(dict.fromkeys(each.framework for each in builds)):
        verb = "is a CPU build" if len(names) == 1 else "are CPU builds"
        subject = "this is a GPU worker" if image.worker else "this image is meant for a GPU"
        commands = gpu_build_commands(image, builds, image.platform or "CUDA")
        yield problem(
            image,
            f"{subject}, but its {' and '.join(names)} {verb}",
            installs(builds),
            "jobs will hold a GPU, and compute on the CPU",
            "install the GPU build in its place" + ":" * bool(commands) + commands,
        )


@rule("warning", over=gpu_images)
def wrong_vendor_build(image: ShippedImage) -> Iterator[Problem]:
    """A ROCm or Intel image holds a CUDA build, or the reverse.

    The build finds no GPU of its kind, and falls back to the CPU. It is often an accident: a later
    install asks for a newer torch than the base has, and pip takes PyPI's, which is for CUDA.

    Bad:

    ```dockerfile title="Dockerfile"
    FROM rocm/pytorch:rocm6.4_ubuntu24.04_py3.12_pytorch_release_2.6.0
    RUN pip install "torch>=2.8"
    ```

    Good:

    ```dockerfile title="Dockerfile"
    FROM rocm/pytorch:rocm6.4_ubuntu24.04_py3.12_pytorch_release_2.6.0
    RUN pip install "torch>=2.6"
    ```
    """
    vendors, base = {"CUDA", "ROCm", "Intel GPU"}, image.image.evidence.base_image
    # pip keeps a build that the base holds, and only some bases are known to hold none.
    may_hold_more = base is None or not (base.holds or base.libraries is not None)
    for each in image.image.evidence.frameworks if image.platform and is_amd64(image) else ():
        # A wheel that serves CPUs too, as TensorFlow's does, may be there for just that.
        is_meant = each.kind == "gpu" or each.framework == "PyTorch"
        is_foreign = each.platform in vendors - {image.platform}
        if each.indirect and not (each.release and each.release.is_pinned) and may_hold_more:
            continue
        if is_meant and is_foreign and each.certain and each.command and is_used(each, image):
            commands = gpu_build_commands(image, [each], image.platform)
            yield problem(
                image,
                f"this image is for {image.platform}, "
                f"but its {describe(each)} is for {each.platform}",
                each.notes,
                "it will find no GPU of its kind, and fail or compute on the CPU",
                f"keep or install the {image.platform} build" + ":" * bool(commands) + commands,
            )


@rule("warning", over=cpu_images)
def cuda_wheels_in_cpu_image(image: ShippedImage) -> Iterator[Problem]:
    """An image is meant for a CPU, and ships NVIDIA's wheels.

    On Linux, PyPI's torch brings some gigabytes of CUDA libraries, which every pull then pays for.
    It often comes with another package. Install the CPU build first, and pip keeps it.

    Bad:

    ```dockerfile title="Dockerfile.cpu"
    FROM python:3.12-slim
    RUN pip install sentence-transformers
    ```

    Good:

    ```dockerfile title="Dockerfile.cpu"
    FROM python:3.12-slim
    RUN pip install torch --index-url https://download.pytorch.org/whl/cpu
    RUN pip install sentence-transformers
    ```
    """
    evidence = image.image.evidence
    if image.verdict == "gpu" or not evidence.contents or not is_amd64(image):
        return
    packages = [each for _, each in evidence.contents.packages if each.certain]
    wheels = [each for each in packages if each.supply and each.supply.folder]
    torch = [each for each in packages if each.name == "torch" and each.platform == "CUDA"]
    if wheels:
        culprit = (torch or wheels)[0]
        yield problem(
            image,
            "this image is meant for a CPU, but ships NVIDIA's CUDA wheels",
            culprit.notes,
            "it is gigabytes larger, and slower to build and to pull, for nothing",
            cpu_build_advice(image, culprit),
        )
