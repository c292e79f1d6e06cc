"""Models the NVIDIA wheels that a framework depends on."""

from collections.abc import Iterator

from labelcheck.images.facts import InstalledPackage
from labelcheck.knowledge.cuda import supplied_by


def nvidia_wheels(package: InstalledPackage) -> Iterator[InstalledPackage]:
    """Yield the runtime and cuDNN wheels of a build, which stand for all its NVIDIA wheels."""
    release = package.release
    if not (release and release.cuda and "cudnn" in release.libraries):
        return
    if release.ships != "wheels" or package.platform != "CUDA":
        return
    cuda = release.cuda.version
    runtime = f"nvidia-cuda-runtime-cu{cuda[0]}".removesuffix("-cu13")
    for name in (runtime, f"nvidia-cudnn-cu{cuda[0]}"):
        if supply := supplied_by("pip", name):
            libraries = release.libraries - {"cudnn"} if name == runtime else supply.libraries
            yield InstalledPackage(
                name=name,
                kind="gpu",
                span=package.span,
                meaning=f"{package.name} brings NVIDIA's wheels for CUDA {cuda[0]}",
                assumption=package.assumption,
                indirect=True,
                is_preinstalled=package.is_preinstalled,
                manager=package.manager,
                command=package.command,
                supply=supply._replace(libraries=libraries, cuda=cuda, cudnn=release.cudnn),
                required_by=(package.name, *package.required_by),
            )
