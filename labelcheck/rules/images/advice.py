"""How to get another build of a framework, fitted to the packages that an image holds."""

from labelcheck.data import load_data
from labelcheck.formats.dependencies.versions import allows
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.knowledge.cures import build_for, install_command, linked_build_for

_LOCKING_MANAGERS = ("uv", "poetry", "pdm", "pipenv")


def _companions(facts: ImageFacts) -> dict[str, InstalledPackage]:
    """Return the packages that must come from the same index as torch, by name."""
    names = load_data("cures")["companions"]
    return {each.name: each for each in facts.packages if each.name in names}


def gpu_build_commands(facts: ImageFacts, packages: list[InstalledPackage], platform: str) -> str:
    """Return a colon and the commands that install these packages for a platform, or ""."""
    cuda, commands = facts.base_image and facts.base_image.cuda, []
    for each in packages:
        command = build_for(each.framework, platform, cuda, each.manager, _companions(facts))
        if platform == "CUDA" and each.release and each.release.find_links:
            command = linked_build_for(each.framework, each.manager)
        # A release that the project's own requirement forbids is no cure.
        pin = command.partition("==")[2]
        if command and not (pin and each.specifier and not allows(each.specifier, pin)):
            commands.append(command)
    return "\n  ".join((":", *dict.fromkeys(commands))) if commands else ""


def cpu_build_advice(facts: ImageFacts, culprit: InstalledPackage) -> str:
    """Return how to keep NVIDIA's wheels out. `culprit` is torch, or a wheel if torch is gone."""
    companions = _companions(facts).values()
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


def _requirement(package: InstalledPackage) -> str:
    """Return the package's name, with a pin if the later install would refuse a newer release."""
    is_bounded = any(sign in package.specifier for sign in ("==", "<", "~="))
    release = package.release
    is_held = release and (release.is_pinned or is_bounded)
    return f"{package.name}=={release.version}" if release and is_held else package.name
