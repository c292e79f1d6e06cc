"""Writes the install commands that fix a fault, for an image's vendor, CUDA and installer."""

from collections.abc import Iterable

from labelcheck.data import load_data
from labelcheck.knowledge import releases
from labelcheck.knowledge.cuda import CudaVersion, parse_cuda
from labelcheck.knowledge.releases import Release

_USUAL_CUDA = (12, 6)  # for an image that has none of its own


def install_command(manager: str) -> str:
    return "uv pip install" if manager == "uv" else "pip install"


def torch_index(platform: str, cuda: CudaVersion | None) -> str:
    indexes: dict[str, str] = load_data("cures")["torch_indexes"]
    reached = [
        v for k, v in indexes.items() if "." in k and parse_cuda(k) <= (*(cuda or _USUAL_CUDA), 0)
    ]
    return indexes.get(platform) or reached[-1]


def build_for(
    framework: str,
    platform: str,
    cuda: CudaVersion | None,
    manager: str,
    companions: Iterable[str] = (),
) -> str:
    """Return the command that installs a framework's build for a platform, or else ""."""
    data, major = load_data("cures"), (cuda or _USUAL_CUDA)[0]
    keys = (f"{framework} {platform} {major}", f"{framework} {platform}", framework)
    tables = (data["conda"], data["pip"]) if manager == "conda" else (data["pip"],)
    command: str = next((table[key] for table in tables for key in keys if key in table), "")
    uninstall = "uv pip uninstall" if manager == "uv" else "pip uninstall -y"
    index = torch_index(platform, cuda)
    return command.format(
        pip=install_command(manager),
        uninstall=uninstall,
        index=index,
        companions="".join(f" {name}" for name in companions),
    )


def linked_build_for(framework: str, manager: str) -> str:
    """Return the command for an old release, whose CUDA builds are on a page of links."""
    command: str = load_data("cures")["linked"][framework]
    return command.format(pip=install_command(manager))


def pin_for(release: Release, cuda: CudaVersion | None, cudnn: int | None, python: str) -> str:
    """Return a pin of the package's newest release that runs on this CUDA and cuDNN, or ""."""
    if not cuda or release.version.local or release.find_links or "plugin" in release.name:
        return ""
    for version in reversed(releases.versions(release.name)):
        other = releases.resolve(release.name, f">={version},<={version}", python)
        fits_cudnn = other and (cudnn is None or other.cudnn in (None, cudnn))
        if other and other.cuda and other.cuda.is_met_by(cuda) and fits_cudnn:
            return f"{release.name}=={version}"
    return ""


def libraries_for(release: Release, manager: str) -> str:
    """Return the command that installs a release's libraries where it finds them, or ""."""
    extras = [name for name, brought in release.extras.items() if "nvidia-" in str(brought)]
    if not (extras and release.finds_wheels):
        return ""
    pin = f"=={release.version}" if release.is_pinned else ""
    return f'{install_command(manager)} "{release.name}[{",".join(extras)}]{pin}"'
