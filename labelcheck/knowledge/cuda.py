"""Parses CUDA and cuDNN versions, and looks up which of NVIDIA's libraries a package supplies."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from labelcheck.data import load_data

CudaVersion = tuple[int, ...]  # (12,) where only the major version is known, or (12, 4)

_IN_NAME = re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d|[89])[._]?(\d)(?!\d)")
_MAJOR_IN_NAME = re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d)(?!\d)")
_CUDNN_IN_NAME = re.compile(r"cudnn[-_]?([5-9])")
# From this version, a library's file name holds only the major version.
_FIRST_WITH_MINOR_COMPATIBILITY = 11
_CUDA_AT_END = re.compile(r"-(\d{1,2})(?:-(\d))?$")
_LEADING_VERSION = re.compile(r"=*(\d{1,2})(?:\.(\d{1,2}))?")


class CudaNeed(NamedTuple):
    version: CudaVersion
    exact: bool = False

    @property
    def is_strict(self) -> bool:
        return self.exact or self.version[0] < _FIRST_WITH_MINOR_COMPATIBILITY

    def is_met_by(self, supplied: CudaVersion) -> bool:
        """Return whether a supplied version is enough. An unstated minor version always fits."""
        if self.version[0] != supplied[0]:
            return False
        pairs = zip(self.version, supplied, strict=False)
        return not self.is_strict or all(ours == theirs for ours, theirs in pairs)


def parse_cuda(text: str) -> CudaVersion:
    """Parse a version as the tables write it: `12` or `12.4`."""
    return tuple(int(part) for part in text.split("."))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def cuda_in(text: str) -> tuple[int, int] | None:
    """Return the version in text such as `cu124`, `cuda126` or `cuda-12.4.1`."""
    match = _IN_NAME.search(text)
    return (int(match[1]), int(match[2])) if match else None


def cuda_or_major_in(text: str) -> CudaVersion | None:
    """Return what `cuda_in` does, or else a lone major version, as in `cudf-cu12`."""
    major = _MAJOR_IN_NAME.search(text)
    return cuda_in(text) or ((int(major[1]),) if major else None)


def cudnn_in(text: str) -> int | None:
    """Return the major version in text such as `cudnn8` or `libcudnn9-cuda-12`."""
    match = _CUDNN_IN_NAME.search(text)
    return int(match[1]) if match else None


class Supply(NamedTuple):
    libraries: frozenset[str]
    cuda: CudaVersion | None
    cudnn: int | None
    nvcc: bool
    folder: str  # under site-packages; empty unless it is a wheel


def library_names(text: str) -> frozenset[str]:
    """Return the libraries in a table's list, with `toolkit` expanded."""
    return frozenset(text.replace("toolkit", load_data("libraries")["toolkit"]).split())


@lru_cache(maxsize=4096)
def supplied_by(
    manager: Literal["pip", "conda", "system"], name: str, version: str = ""
) -> Supply | None:
    """Return what a package supplies, by normalised name and a version such as `8.9.7+cuda12.2`."""
    for entry in load_data("libraries")[manager]:
        if match := re.fullmatch(entry["names"], name):
            return _supply(entry, name, match.groupdict().get("part") or "", version)
    return None


def wheel_folder(library: str, supply: Supply) -> str:
    """Return the folder of one library, among the wheels that a supply stands for."""
    major = supply.cuda[0] if supply.cuda else ""
    own = supplied_by("pip", f"{_wheel_stem(library)}-cu{major}")
    return own.folder if own else supply.folder


def wheel_for(library: str, cuda: int, major: str) -> tuple[str, str] | None:
    """Return the requirement and the folder of the wheel that has a library in a major version."""
    stem = _wheel_stem(library)
    for name in (f"{stem}-cu{cuda}", stem):
        supply = supplied_by("pip", name)
        if supply and supply.cuda == (cuda,):
            is_open = name == stem or library == "cudnn"  # the name does not settle the version
            return name + (f"=={major}.*" if is_open else ""), supply.folder
    return None


def _wheel_stem(library: str) -> str:
    parts = {name: part for part, name in reversed(load_data("libraries")["parts"].items())}
    return f"nvidia-{parts.get(library, library)}"


def _supply(entry: Mapping[str, Any], name: str, part: str, version: str) -> Supply:
    library = load_data("libraries")["parts"].get(part, part)
    own = {entry.get("versioned"): _numbers(_LEADING_VERSION.match(version))}
    cuda = (
        _numbers(_CUDA_AT_END.search(name))
        or cuda_or_major_in(f"{name} {version}")
        or own.get("cuda")
        or (parse_cuda(entry["cuda"]) if "cuda" in entry else None)
    )
    cudnn = own.get("cudnn")
    return Supply(
        libraries=library_names(entry.get("libraries", library)),
        cuda=cuda,
        cudnn=cudnn_in(name) or (cudnn[0] if cudnn else None),
        nvcc=entry.get("nvcc", False),
        folder=entry.get("folder", "").format(part=part.replace("-", "_")),
    )


def _numbers(match: re.Match[str] | None) -> tuple[int, ...] | None:
    return tuple(int(number) for number in match.groups() if number) if match else None
