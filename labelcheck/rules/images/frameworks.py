"""Rules about which build of a framework an image holds."""

from collections.abc import Iterator

from labelcheck.findings import Problem
from labelcheck.images.facts import InstalledPackage
from labelcheck.knowledge.gpu_words import hardware_in_image_name
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.images.advice.builds import gpu_build_advice, target_of
from labelcheck.rules.images.advice.cpu_builds import cpu_build_advice
from labelcheck.rules.images.subjects import (
    cpu_images,
    gpu_images,
    gpu_platform,
    machine_assumption,
    problem,
)
from labelcheck.rules.rule import rule
from labelcheck.workers.model import WorkerImage


@rule("warning", over=gpu_images)
def cpu_framework_in_gpu_image(image: WorkerImage) -> Iterator[Problem]:
    """A GPU image has a CPU build of its framework.

    Jobs hold a GPU but compute on the CPU. Common causes are plain `jax` or `onnxruntime`,
    PyTorch's cpu index, and conda-forge, which sees no GPU driver during a build. A CPU build that
    the code does not need, or a helper beside a GPU framework, is exempt.

    It must know which build is installed. Outside a worker, a CPU build that may be deliberate
    gives a hint. So does an assumed purpose or release, or an image that is not for amd64.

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
    facts, code = image.facts, image.code
    # Where the whole image is for CPUs, the rule about its label, tag or workload reports it.
    is_tagged = any(hardware_in_image_name(name) == "gpu" for name in image.image.build.images)
    is_claimed = image.is_worker or is_tagged or image.purpose.source == "workload"
    if image.verdict == "cpu" and is_claimed:
        return
    unneeded = code.optional if image.is_worker else code.optional | code.cpu_helpers
    builds = [e for e in facts.cpu_builds if e not in code.unused and e.framework not in unneeded]
    builds = [each for each in builds if not _cpu_build_assumption(image, each)] or builds
    if names := list(dict.fromkeys(each.framework for each in builds)):
        verb = "is a CPU build" if len(names) == 1 else "are CPU builds"
        subject = "this is a GPU worker" if image.is_worker else "this image is meant for a GPU"
        target = target_of(facts, gpu_platform(image) or "CUDA", image.hosts)
        yield problem(
            image,
            f"{subject}, but its {' and '.join(names)} {verb}",
            (note for each in builds for note in each.notes),
            "jobs will hold a GPU, and compute on the CPU",
            gpu_build_advice("install the GPU build in its place", facts, builds, target),
            about=sorted(names),
            # Markers and `uname` are read as on amd64, and the cure is for amd64 too.
            assumption=(machine_assumption(image) if image.is_for_other_machine else None)
            or _cpu_build_assumption(image, builds[0]),
        )


def _cpu_build_assumption(image: WorkerImage, build: InstalledPackage) -> Assumption | None:
    """Return what must be assumed for a CPU build to be a fault in an image for a GPU."""
    if build.build_assumption or build.overridden_request or image.is_worker:
        return build.build_assumption
    # An install that was not read may bring what does use the GPU.
    is_deliberate = build.chosen and image.facts.has_unread
    if is_deliberate or build.framework in image.code.perhaps_for_cpu:
        return Assumption(Assumed.FRAMEWORK_NEEDS_GPU, build.framework, build.span, image.path)
    return None


@rule("warning", over=gpu_images)
def wrong_vendor_build(image: WorkerImage) -> Iterator[Problem]:
    """An image has a build for the wrong GPU vendor.

    The build falls back to the CPU. Often pip has replaced a ROCm or Intel torch with PyPI's newer
    CUDA one.

    It must know the image's vendor. A base whose own build pip may keep gives a hint. So does an
    assumed purpose or release, or an image that is not for amd64.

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
    facts, base, platform = image.facts, image.facts.base_image, gpu_platform(image)
    foreign = {"CUDA", "ROCm", "Intel GPU"} - {platform} if platform else set()
    # pip keeps a build that the base holds, and only some bases are known to hold none.
    may_hold_more = base is None or not base.has_known_contents
    for each in facts.frameworks:
        if each.platform not in foreign or each.is_preinstalled or each in image.code.unused:
            continue
        if each.kind != "gpu" and each.framework != "PyTorch":
            continue  # A wheel that serves CPUs too, like TensorFlow's, may be there for that.
        assumption = machine_assumption(image) or each.build_assumption
        if may_hold_more and each.indirect and not (each.release and each.release.is_pinned):
            assumption = assumption or Assumption(
                Assumed.BASE_MAY_HOLD_PACKAGE, each.name, each.span
            )
        lead = f"keep or install the {platform} build"
        yield problem(
            image,
            f"this image is for {platform}, but its {each.title} is for {each.platform}",
            each.notes,
            "it will find no GPU of its kind, and fail or compute on the CPU",
            gpu_build_advice(lead, facts, [each], target_of(facts, platform, image.hosts)),
            about=[each.framework],
            assumption=assumption,
        )


@rule("warning", over=cpu_images)
def cuda_wheels_in_cpu_image(image: WorkerImage) -> Iterator[Problem]:
    """A CPU image contains NVIDIA's wheels.

    PyPI's torch brings gigabytes of them, often as a dependency. Install its CPU build first, and
    pip keeps it.

    It must know that the image is meant for a CPU. An assumed purpose or release, or an image that
    is not for amd64, gives a hint.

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
    packages = sorted(image.facts.packages, key=lambda each: bool(each.build_assumption))
    wheel = next((each for each in packages if each.is_nvidia_wheel), None)
    # Where a label, a tag or `hardware` contradicts the whole image, another rule reports it.
    build, base = image.image.build, image.facts.base_image
    is_claimed = image.is_worker or build.hardware or any(map(hardware_in_image_name, build.images))
    is_plain = base is not None and base.verdict == "cpu"
    if image.code.gpu_demand:  # The wheels may be needed, so only `code-needs-gpu` reports.
        return
    if wheel and (image.verdict != "gpu" or (is_plain and not is_claimed)):
        torch = (each for each in packages if each.name == "torch" and each.platform == "CUDA")
        culprit = next((each for each in torch if each.certain or not wheel.certain), wheel)
        yield problem(
            image,
            "this image is meant for a CPU, but ships NVIDIA's CUDA wheels",
            culprit.notes,
            "the image is gigabytes larger than it needs to be, and slower to build and pull",
            cpu_build_advice(image.facts, culprit),
            assumption=machine_assumption(image) or wheel.build_assumption,
        )
