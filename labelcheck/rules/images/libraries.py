"""Rules about NVIDIA's libraries: that they are there, of the right version, and found."""

from collections.abc import Iterator, Sequence

from labelcheck.errors import listed
from labelcheck.findings import Note, Problem
from labelcheck.images.facts import Shortfall
from labelcheck.knowledge.releases import import_names
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.images.advice.libraries import (
    compiler_advice,
    mismatch_advice,
    missing_advice,
    path_advice,
)
from labelcheck.rules.images.subjects import (
    gpu_images,
    gpu_platform,
    machine_assumption,
    problem,
)
from labelcheck.rules.rule import rule
from labelcheck.unknowns import elided
from labelcheck.workers.model import WorkerImage

_FAILS = "jobs will hold a GPU, and fail or fall back to the CPU"
_MOST_NAMED = 3


def _listed(libraries: Sequence[str]) -> str:
    """Return the names of some libraries, or of the first few. A finding's notes name them all."""
    if len(libraries) > _MOST_NAMED + 1:
        libraries = [*libraries[:_MOST_NAMED], f"{len(libraries) - _MOST_NAMED} more libraries"]
    return listed(libraries)


def _shortfalls(image: WorkerImage, fault: str) -> list[Shortfall]:
    """Return the shortfalls of one kind, without the libraries that the image has no use for."""
    facts, needed = image.facts, []
    for each in facts.shortfalls:
        package, lacks = each.package, each.lacks
        users = package.release.cudnn_for if package.release else frozenset()
        is_spared = users and package.framework in image.code.without_cudnn
        if is_spared and not any(other.name in users for other in facts.packages):
            lacks = tuple(name for name in lacks if not name.startswith("cuDNN"))
        may_import_owner = image.code.sole_import not in import_names(package.name)
        if (each.loaded_by and may_import_owner) or package.name in image.code.preloaded:
            continue
        if each.fault == fault and lacks and package not in image.code.unused:
            needed.append(each._replace(lacks=lacks, assumption=_assumption(image, each)))
    needed = [each for each in needed if not each.assumption] or needed
    return [e for e in needed if gpu_platform(image) in ("", e.package.platform or "CUDA")]


def _assumption(image: WorkerImage, shortfall: Shortfall) -> Assumption | None:
    """Return what must be assumed for a shortfall to be real, and for it to matter."""
    package = shortfall.package
    if shortfall.assumption:
        return shortfall.assumption
    if shortfall.fault == "missing" and image.facts.has_unread_requirements:
        return Assumption(Assumed.UNREAD_SUPPLIES_NOTHING)
    if package.framework in image.code.perhaps_for_cpu and not image.is_worker:
        return Assumption(Assumed.LIBRARIES_ARE_WANTED, package.framework, package.span)
    return None


def _shown(image: WorkerImage, fault: str) -> list[Shortfall]:
    """Return each shortfall whose files are known. Of the others, return only the first."""
    return [each for at, each in enumerate(_shortfalls(image, fault)) if at == 0 or each.files]


@rule("warning", over=gpu_images)
def missing_cuda_libraries(image: WorkerImage) -> Iterator[Problem]:
    """A GPU image lacks CUDA or cuDNN libraries that its framework loads.

    TensorFlow, ONNX Runtime and CuPy bundle them only with an extra, and the first two quietly fall
    back to the CPU. NVIDIA's `base` tags lack them, and only `cudnn` tags have cuDNN.

    It must know what the base supplies. A library that is loaded only on demand gives a hint. So
    does an unread dependency file, an unused framework beside a working one, an assumed purpose or
    release, or an image that is not for amd64.

    Bad:

    ```dockerfile title="workers/detect/Dockerfile"
    FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04
    RUN pip install onnxruntime-gpu
    LABEL isGPUWorker="true"
    ```

    Good:

    ```dockerfile title="workers/detect/Dockerfile"
    FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04
    RUN pip install onnxruntime-gpu
    LABEL isGPUWorker="true"
    ```
    """
    if missing := _shortfalls(image, "missing"):
        packages, base = [each.package for each in missing], image.facts.base
        names = list(dict.fromkeys(each.framework or each.name for each in packages))
        lacks = _listed(sorted({name.split()[0] for each in missing for name in each.lacks}))
        without = (
            [Note(base.span, f"{base.message}; it lacks the {lacks} libraries")] if base else []
        )
        cure = missing_advice(image.facts, missing, image.hosts)
        verb = "needs" if len(names) == 1 else "need"
        message = f"{' and '.join(names)} {verb} {lacks}, which nothing in this image supplies"
        found = (note for each in missing for note in each.found)
        notes = (*(note for each in packages for note in each.notes), *found, *without)
        assumption = machine_assumption(image) or missing[0].assumption
        yield problem(image, message, notes, _FAILS, cure, sorted(names), assumption)


@rule("warning", over=gpu_images)
def cuda_version_mismatch(image: WorkerImage) -> Iterator[Problem]:
    """A package needs a different CUDA or cuDNN version than the image supplies.

    A wheel that bundles CUDA, such as torch, need not match the base, unless nvcc compiles an
    extension against it. An unpinned package is taken to be the newest release that the image's
    Python allows.

    It must know the package's release and the image's versions. An unused framework beside a
    working one, an assumed purpose or release, or an image that is not for amd64, gives a hint.

    Bad:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:11.8.0-cudnn8-runtime-ubuntu22.04
    RUN pip install faster-whisper==1.0.3
    ```

    Good:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04
    RUN pip install faster-whisper==1.0.3
    ```
    """
    yield from (_runtime_mismatch(image, each) for each in _shown(image, "mismatch"))
    yield from _compiler_mismatches(image)


def _runtime_mismatch(image: WorkerImage, shortfall: Shortfall) -> Problem:
    package, release, lacks = shortfall.package, shortfall.package.release, shortfall.lacks
    # The newest release may no longer load a library that earlier releases need.
    if not release or "cudnn" in release.libraries or lacks[0].startswith("CUDA"):
        subject, consequence = f"{package.title} needs", _FAILS
    else:
        subject = f"{package.name} is unpinned, and some of its recent releases need"
        consequence = f"with one of those, {_FAILS}"
    return problem(
        image,
        f"{subject} {_listed(lacks)}, but the image has another version",
        (*package.notes, *shortfall.found),
        consequence,
        mismatch_advice(image.facts, shortfall, image.hosts),
        about=[package.name],
        assumption=machine_assumption(image) or shortfall.assumption,
    )


def _compiler_mismatches(image: WorkerImage) -> Iterator[Problem]:
    for compiled in image.facts.compilations:
        torch, nvcc = compiled.torch, compiled.nvcc
        if not (torch and nvcc) or torch.is_preinstalled:
            continue
        cuda = torch.built_for
        if cuda and cuda[0] != nvcc[0]:
            yield problem(
                image,
                f"{elided(compiled.subject)} is compiled by nvcc {nvcc[0]} against {torch.title}, "
                f"which is built for CUDA {cuda[0]}",
                (Note(compiled.span, "compiled here"), *torch.notes),
                "the build fails or, if the extension is optional, silently leaves it out",
                compiler_advice(image.facts, torch, nvcc, image.hosts),
                assumption=machine_assumption(image) or torch.assumption,
            )


@rule("warning", over=gpu_images)
def cuda_library_path(image: WorkerImage) -> Iterator[Problem]:
    """CUDA libraries are off the loader's path, or `stubs` or `compat` hides the host's driver.

    CTranslate2 and ONNX Runtime do not find NVIDIA's wheels by themselves. The `compat` driver
    fails on consumer cards and beside a newer host driver, and stubs do nothing.

    It must know `LD_LIBRARY_PATH`. Code that may load the libraries itself gives a hint. So does
    `stubs` without a `libcuda.so.1` link, an assumed purpose or release, or an image that is not
    for amd64.

    Bad:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04
    ENV LD_LIBRARY_PATH=/usr/local/cuda/compat:/opt/lib
    ```

    Good:

    ```dockerfile title="Dockerfile"
    FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04
    ENV LD_LIBRARY_PATH=/opt/lib
    ```
    """
    yield from (_wheels_off_path(image, each) for each in _shown(image, "path"))
    yield from _hidden_driver(image)


def _wheels_off_path(image: WorkerImage, shortfall: Shortfall) -> Problem:
    package = shortfall.package
    assumption = (
        Assumption(Assumed.CODE_MAY_LOAD_LIBRARIES) if image.code.may_load_libraries else None
    )
    return problem(
        image,
        f"{package.title} will not find {_listed(shortfall.lacks)}, "
        "which the image has where the loader does not look",
        (*package.notes, *shortfall.found),
        _FAILS,
        path_advice(image.facts, shortfall),
        about=[package.name],
        assumption=machine_assumption(image) or shortfall.assumption or assumption,
    )


def _hidden_driver(image: WorkerImage) -> Iterator[Problem]:
    for shadow in image.facts.driver_shadows:
        yield problem(
            image,
            f"{elided(shadow.folder)} comes before the host's driver on the loader's path",
            shadow.notes,
            "CUDA fails to start on many hosts, and work falls back to the CPU",
            "remove the folder from the final stage's LD_LIBRARY_PATH; if the linker needs it, "
            "set the variable only on that RUN line",
            assumption=shadow.assumption,
        )
