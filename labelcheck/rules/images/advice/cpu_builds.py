"""Says how to keep NVIDIA's wheels out of an image that is meant for a CPU."""

from labelcheck.data import load_data
from labelcheck.images.facts import ImageFacts, InstalledPackage
from labelcheck.rules.images.advice import commands
from labelcheck.rules.images.advice.builds import companions_of, is_capped


def cpu_build_advice(facts: ImageFacts, culprit: InstalledPackage) -> str:
    """Return how to get the CPU build. `culprit` is torch, or a wheel if torch is gone."""
    companions, installer = companions_of(facts), commands.installer_of(culprit, facts)
    index, is_torch = load_data("cures")["torch_indexes"] + "cpu", culprit.name == "torch"
    if not (is_torch or "torch" in culprit.required_by):
        if culprit.required_by:
            return f"ask for {culprit.required_by[-1]} without the extra or build that brings CUDA"
        return "leave the nvidia-* wheels out of this image's requirements"
    if installer.reads_project:
        names = " and ".join(["torch", *(each.name for each in companions)])
        if companions:
            return f"make {names} direct dependencies, take them from {index}, and lock again"
        return f"make torch a direct dependency, take it from {index}, and lock again"
    if not is_torch and culprit.required_by[1:] and not culprit.overridden_request:
        return (
            f"{culprit.required_by[-1]} installs a CUDA build of torch, and NVIDIA's wheels stay "
            "when that build is replaced: before it, install a version of torch that it accepts, "
            f"from {index}"
        )
    if is_torch and culprit.chosen:
        return f"take torch from {index}, and drop the index or the `+cu` suffix that asks for CUDA"
    wanted = [_requirement(culprit) if is_torch else "torch"]
    # A companion's pin belongs to the torch that it was installed with, which may be gone.
    wanted += (_requirement(e) if e.command == culprit.command else e.name for e in companions)
    lead = "install the CPU build first"
    if is_torch and culprit.overridden_request:
        lead = (
            "the CPU build that you install has another version, or is in another environment; "
            "install the version that is needed first, in the same environment"
        )
    if not commands.can_write_command(installer):
        return f"{lead}: {' and '.join(wanted)}, from {index}"
    return f"{lead}:\n  {commands.install(installer, [*wanted, '--index-url', index])}"


def _requirement(package: InstalledPackage) -> str:
    """Return the package's name, with a pin if the later install would refuse a newer release."""
    release = package.release
    is_held = release and (release.is_pinned or is_capped(package))
    return f"{package.name}=={release.version.public}" if release and is_held else package.name
