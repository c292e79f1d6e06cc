"""How to get another build of a framework, fitted to the packages that an image holds."""

from typing import TYPE_CHECKING

from labelcheck.data import load_data
from labelcheck.workers.shipping.model import ShippedImage

if TYPE_CHECKING:
    from labelcheck.images.from_dockerfile.model import InstalledPackage

_LOCKING_MANAGERS = ("uv", "poetry", "pdm", "pipenv")


def _companions(image: ShippedImage) -> dict[str, "InstalledPackage"]:
    contents, names = image.image.evidence.contents, load_data("cures")["companions"]
    return {e.name: e for _, e in (contents.packages if contents else ()) if e.name in names}


def gpu_build_commands(
    image: ShippedImage, packages: list["InstalledPackage"], platform: str
) -> str:
    from labelcheck.formats.dependencies.versions import allows
    from labelcheck.knowledge.cures import build_for, linked_build_for

    base, commands = image.image.evidence.base_image, []
    for each in packages:
        cuda = base and base.cuda
        command = build_for(each.framework, platform, cuda, each.manager, _companions(image))
        if platform == "CUDA" and each.release and each.release.find_links:
            command = linked_build_for(each.framework, each.manager)
        # A release that the project's own requirement forbids is no cure.
        pin = command.partition("==")[2]
        if command and not (pin and each.specifier and not allows(each.specifier, pin)):
            commands.append(f"\n  {command}")
    return "".join(dict.fromkeys(commands))


def cpu_build_advice(image: ShippedImage, culprit: "InstalledPackage") -> str:
    """`culprit` is torch or, where that is gone, one of the wheels."""
    from labelcheck.knowledge.cures import install_command

    companions = _companions(image).values()
    index, is_torch = "https://download.pytorch.org/whl/cpu", culprit.name == "torch"
    if culprit.manager in _LOCKING_MANAGERS and culprit.span.path.endswith((".lock", ".toml")):
        names = " and ".join(["torch", *(each.name for each in companions)])
        if companions:
            return f"make {names} direct dependencies, take them from {index}, and lock again"
        return f"make torch a direct dependency, take it from {index}, and lock again"
    if not is_torch and culprit.required_by[1:] and not culprit.overridden_request:
        return (
            f"{culprit.required_by[-1]} asks for another torch, whose wheels stay when it is "
            f"replaced: install that very version first, from {index}"
        )
    if not (is_torch or culprit.required_by):
        return "leave the nvidia-* wheels out of this image's requirements"
    wanted = [_requirement(culprit) if is_torch else "torch", *map(_requirement, companions)]
    command = f"{install_command(culprit.manager)} {' '.join(wanted)} --index-url {index}"
    if is_torch and culprit.overridden_request:
        return (
            "the CPU build is of another version, or in another environment: "
            f"install this one first, in the same environment:\n  {command}"
        )
    return f"install the CPU build first:\n  {command}"


def _requirement(package: "InstalledPackage") -> str:
    """With a pin wherever the newest release would not satisfy the later install."""
    is_bounded = any(sign in package.specifier for sign in ("==", "<", "~="))
    release = package.release
    is_held = release and (release.is_pinned or is_bounded)
    return f"{package.name}=={release.version}" if release and is_held else package.name
