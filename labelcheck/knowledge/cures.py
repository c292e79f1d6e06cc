"""Install commands that cure a fault, fitted to an image's vendor, CUDA and installer."""

from collections.abc import Iterable

from packaging.version import Version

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
    """The command that installs a framework's build for a platform. Empty if none is known."""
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
    """For an old release, whose CUDA builds are on a page of links and in no index."""
    command: str = load_data("cures")["linked"][framework]
    return command.format(pip=install_command(manager))


def release_for(
    name: str, cuda: CudaVersion | None, cudnn: int | None, python: str
) -> Version | None:
    """The newest release of a package that runs on this CUDA and cuDNN."""

    def fits(release: Release | None) -> bool:
        return bool(
            release
            and release.cuda
            and (cuda is None or release.cuda.is_met_by(cuda))
            and (cudnn is None or release.cudnn in (None, cudnn))
        )

    known = reversed(releases.versions(name))
    return next((v for v in known if fits(releases.resolve(name, f">={v},<={v}", python))), None)


def pin_for(release: Release, cuda: CudaVersion | None, cudnn: int | None, python: str) -> str:
    """A requirement for the newest release that fits. Empty if there is none to suggest."""
    is_plain = cuda and not release.version.local and not release.find_links
    version = release_for(release.name, cuda, cudnn, python) if is_plain else None
    return f"{release.name}=={version}" if version and "plugin" not in release.name else ""


def libraries_for(release: Release, manager: str) -> str:
    """The install that brings a release's libraries where it finds them. Empty if there is none."""
    extras = [name for name, brought in release.extras.items() if "nvidia-" in str(brought)]
    if not (extras and release.finds_wheels):
        return ""
    pin = f"=={release.version}" * release.is_pinned
    return f'{install_command(manager)} "{release.name}[{",".join(extras)}]{pin}"'
