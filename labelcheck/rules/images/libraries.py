"""Rules about NVIDIA's libraries: that they are there, of the right version, and found."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from labelcheck.data import load_data
from labelcheck.findings import Note, Problem
from labelcheck.knowledge.references import Reference
from labelcheck.rules.images.subjects import (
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
    from labelcheck.images.from_dockerfile.model import InstalledPackage, Shortfall

_FAILS = "jobs will hold a GPU, and fail or fall back to the CPU"
_DRIVER_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/local/nvidia/lib64", "")


def _shortfalls(image: ShippedImage, fault: str) -> list["Shortfall"]:
    if image.platform not in ("", "CUDA") or (fault != "missing" and not is_amd64(image)):
        return []
    found = (each for each in image.image.evidence.shortfalls if each.fault == fault)
    needed = (_as_needed(each, image) for each in found if is_used(each.package, image))
    return [each for each in needed if each.lacks]


def _as_needed(shortfall: "Shortfall", image: ShippedImage) -> "Shortfall":
    """Without cuDNN, where neither another package nor the shipped code makes it load that."""
    from labelcheck.images.code.usage import runs_without_cudnn

    package, contents, code = shortfall.package, image.image.evidence.contents, image.image.code
    users = package.release.cudnn_for if package.release else frozenset()
    if not (users and contents and code) or any(e.name in users for _, e in contents.packages):
        return shortfall
    lacks = tuple(name for name in shortfall.lacks if not name.startswith("cuDNN"))
    is_spared = lacks != shortfall.lacks and runs_without_cudnn(package, code)
    return shortfall._replace(lacks=lacks) if is_spared else shortfall


def _is_forbidden(pin: str, package: "InstalledPackage", image: ShippedImage) -> bool:
    """Whether the package that brings it rules the pin out, and is itself held to its release."""
    from labelcheck.formats.dependencies.versions import allows

    contents = image.image.evidence.contents
    required_by = (
        e for _, e in (contents.packages if contents else ()) if e.name in package.required_by
    )
    is_held = bool(package.specifier) and any(each.specifier for each in required_by)
    return is_held and not allows(package.specifier, pin.partition("==")[2])


def _fitting_base(shortfall: "Shortfall") -> str:
    release = shortfall.package.release
    has_cudnn = "cudnn" in (
        release.libraries if release and release.cuda else shortfall.package.needs
    )
    has_cudnn = has_cudnn or any(name.startswith("cuDNN") for name in shortfall.lacks)
    # NVIDIA's tags named cuDNN's version until cuDNN 9.
    older = release.cudnn if release and release.cudnn and release.cudnn < 9 else ""
    tag = f"a `{f'cudnn{older}-runtime' if has_cudnn else 'runtime'}` tag of nvidia/cuda"
    if not (release and release.cuda):
        return f"{tag} {shortfall.package.cuda[0]}" if shortfall.package.cuda else tag
    version = ".".join(
        map(str, release.cuda.version if release.cuda.is_strict else release.cuda.version[:1])
    )
    return f"{tag} {version}" + f", with cuDNN {release.cudnn}" * bool(has_cudnn and release.cudnn)


@rule("warning", over=gpu_images)
def missing_cuda_libraries(image: ShippedImage) -> Iterator[Problem]:
    """An image is meant for a GPU, and lacks CUDA or cuDNN libraries that its framework loads.

    PyTorch's wheels bring their own libraries. Those of TensorFlow, ONNX Runtime and CuPy do not,
    unless an extra asks for them, and the first two then fall back to the CPU with only a line in
    the log. NVIDIA's `base` images lack the CUDA libraries, and only `cudnn` tags have cuDNN.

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
    from labelcheck.knowledge.cures import libraries_for

    if missing := _shortfalls(image, "missing"):
        names = list(dict.fromkeys(each.package.framework or each.package.name for each in missing))
        lacks = sorted({name.split()[0] for each in missing for name in each.lacks})
        libraries, base = " and ".join(lacks), image.image.evidence.base
        without = [base._replace(message=f"{base.message}, without {libraries}")] if base else []
        packages = [each.package for each in missing]
        found = (libraries_for(p.release, p.manager) for p in packages if p.release)
        commands = "".join(f"\n  {command}" for command in found if command)
        yield problem(
            image,
            f"{' and '.join(names)} need{'s' * (len(names) == 1)} {libraries}, "
            "which nothing in this image supplies",
            (*installs(packages), *without),
            _FAILS,
            f"build on {_fitting_base(missing[0])}"
            + f", or install the libraries with it:{commands}" * bool(commands),
        )


@rule("warning", over=gpu_images)
def cuda_version_mismatch(image: ShippedImage) -> Iterator[Problem]:
    """A package needs another CUDA or cuDNN than the image supplies, or than nvcc compiles for.

    An unpinned package is taken to be the newest release that the image's Python allows. A wheel
    that brings its own CUDA, as torch does, need not match the base; but an extension cannot be
    compiled against it by an nvcc of another major version, and an optional one is then left out.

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
    from labelcheck.knowledge.cures import build_for, pin_for

    evidence = image.image.evidence
    base = evidence.base_image
    for each in _shortfalls(image, "mismatch")[:1]:
        release = each.package.release
        pin = (
            pin_for(release, base.cuda, base.cudnn, base.default_python) if release and base else ""
        )
        pin = "" if pin and _is_forbidden(pin, each.package, image) else pin
        if not (base and base.cudnn) and any(lack.startswith("cuDNN") for lack in each.lacks):
            pin = ""  # it was chosen by the base, and the cuDNN at fault is not the base's
        # The newest release may have stopped loading what the ones before it need.
        is_loaded = not release or "cudnn" in release.libraries or each.lacks[0].startswith("CUDA")
        if release and is_loaded and pin.endswith(f"=={release.version}"):
            pin = ""  # it fits the base's version, but the base lacks the libraries
        subject = (
            f"{describe(each.package)} needs"
            if is_loaded
            else f"{each.package.name} is unpinned, and some of its recent releases need"
        )
        yield problem(
            image,
            f"{subject} {' and '.join(each.lacks)}, but the image has another version",
            (*each.package.notes, *each.found),
            _FAILS if is_loaded else f"with one of those, {_FAILS}",
            f"build on {_fitting_base(each)}" + f", or pin {pin}" * bool(pin),
        )
    for compiled in evidence.compilations if is_amd64(image) else ():
        torch, nvcc = compiled.torch, compiled.nvcc
        cuda = torch and (
            torch.cuda or (torch.release and torch.release.cuda and torch.release.cuda.version)
        )
        if torch and torch.certain and torch.command and cuda and nvcc and cuda[0] != nvcc[0]:
            command = build_for("PyTorch", "CUDA", nvcc, torch.manager)
            yield problem(
                image,
                f"{compiled.subject} is compiled by nvcc {nvcc[0]} against {describe(torch)}, "
                f"which is built for CUDA {cuda[0]}",
                (Note(compiled.span, "compiled here"), *torch.notes),
                "the build fails or, if the extension is optional, silently leaves it out",
                f"install the torch for this nvcc first:\n  {command}",
            )


@rule("warning", over=gpu_images)
def cuda_library_path(image: ShippedImage) -> Iterator[Problem]:
    """Libraries lie where the loader does not look, or stubs or `compat` hide the host's driver.

    pip puts NVIDIA's wheels under `site-packages`. PyTorch, JAX and TensorFlow find them there;
    CTranslate2 and ONNX Runtime do not, unless the code loads them first. The driver in `compat`
    fails on consumer cards and beside a newer host driver, and those in `stubs` do nothing.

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
    contents = image.image.evidence.contents
    for each in _shortfalls(image, "path")[:1]:
        code = image.image.code
        if not (code and code.may_mention(load_data("code")["loading"])):
            base = image.image.evidence.base_image
            python = f"python{base.default_python}" if base and base.default_python else "python3.X"
            kind = "site" if base and base.python else "dist"
            folders = (
                ":".join(each.folders).replace("python3*", python).replace("*-pack", f"{kind}-pack")
            )
            preload = each.package.release and each.package.release.preload
            yield problem(
                image,
                f"{describe(each.package)} will not find {' and '.join(each.lacks)}: "
                "the wheels lie where the loader does not look",
                (*each.package.notes, *each.found),
                _FAILS,
                f"call {preload}() before the first session, or " * bool(preload)
                + f"add:\n  ENV LD_LIBRARY_PATH={folders}:$LD_LIBRARY_PATH",
            )
    # NVIDIA's NGC images keep that driver a folder further down, and link it in where it fits.
    if Reference.parse(image.image.base).registry == "nvcr.io" and "/cuda" not in image.image.base:
        return
    # An empty entry is where `$LD_LIBRARY_PATH` put the base's own, which the driver may be on.
    for folder in contents.env.get("LD_LIBRARY_PATH", "").split(":") if contents else ():
        if folder.rstrip("/") in _DRIVER_FOLDERS:
            break
        if contents and "cuda" in folder and {"compat", "stubs"} & set(folder.split("/")):
            yield problem(
                image,
                f"{folder} comes before the host's driver on LD_LIBRARY_PATH",
                (Note(contents.setting("LD_LIBRARY_PATH"), "set here"),),
                "CUDA fails to start on many hosts, and work falls back to the CPU",
                "take it out of the shipped stage, and set it only on the RUN line that links",
            )
