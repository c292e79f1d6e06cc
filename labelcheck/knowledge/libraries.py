"""Looks up which of NVIDIA's libraries a package supplies, in `data/libraries.toml`."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import CudaVersion, cuda_or_major_in, cudnn_in, parse_cuda

_CUDA_AT_END = re.compile(r"-(\d{1,2})(?:-(\d))?$")
_LEADING_VERSION = re.compile(r"=*(\d{1,2})(?:\.(\d{1,2}))?")


class Supply(NamedTuple):
    libraries: frozenset[str]
    cuda: CudaVersion | None
    cudnn: int | None
    nvcc: bool
    folder: str  # under site-packages; empty unless it is a wheel


def library_names(text: str) -> frozenset[str]:
    """Return the libraries in a table's list, with `toolkit` expanded."""
    return frozenset(text.replace("toolkit", load_data("libraries")["toolkit"]).split())


def supplied_by(
    manager: Literal["pip", "conda", "system"], name: str, version: str = ""
) -> Supply | None:
    """Return what a package supplies, by normalised name and a version such as `8.9.7+cuda12.2`."""
    for entry in load_data("libraries")[manager]:
        if match := re.fullmatch(entry["names"], name):
            return _supply(entry, name, match.groupdict().get("part") or "", version)
    return None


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
