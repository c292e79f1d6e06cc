"""Looks up frameworks' binaries, and the names of GPU libraries, in `data/binaries.toml`."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from labelcheck.data import load_data

DRIVER = "libcuda.so.1"
# A wheel's private copy of a library has a hash after its name.
_SONAME = re.compile(r"lib(.+?)(?:[-.][0-9a-f]{8})?\.so(?:\.(\d[\d.]*))?")


class Framework(NamedTuple):
    """An entry of the table, whose head describes the fields. The default is any GPU program."""

    name: str = ""
    source: str = ""
    distributions: str = ""
    conda: str = ""
    module: str = ""
    roots: Sequence[str] = ()
    plugins: Sequence[str] = ()
    library: str = ""
    programs: Sequence[str] = ()
    opens: str = ""
    opens_later: str = ""
    opener: str = ""
    unversioned: bool = False
    searches: Sequence[str] = ()
    preloader: str = ""
    preloads: Sequence[str] = ()
    also_imports: str = ""
    stated: str = ""
    serves_cpus: bool = False
    variants: Sequence[Mapping[str, Any]] = ()


@cache
def frameworks() -> list[Framework]:
    return [Framework(name, **entry) for name, entry in load_data("binaries")["frameworks"].items()]


def stem_of(soname: str) -> str:
    """Return a library's name without `lib` and its version, such as `cublas`."""
    match = _SONAME.fullmatch(soname)
    return match[1] if match else soname


def major_of(soname: str) -> str:
    """Return the first number after `.so`, or "" if there is none."""
    match = _SONAME.fullmatch(soname)
    return (match[2] or "").partition(".")[0] if match else ""


def family_of(soname: str) -> str:
    """Return the product that a library is part of: `cudnn` for `libcudnn_ops.so.9`."""
    return re.sub(r"^(cudnn|cublas(?=Lt)|npp|nvrtc).*", r"\1", stem_of(soname))


@cache
def platform_of(soname: str) -> str:
    """Return the platform, such as CUDA, whose vendor supplies a library; "" for any other."""
    platforms: dict[str, str] = load_data("binaries")["platforms"]
    stem = stem_of(soname)
    return next((name for name, stems in platforms.items() if re.fullmatch(stems, stem)), "")


@cache
def is_driver(soname: str) -> bool:
    return bool(re.fullmatch(load_data("binaries")["driver"], soname))


def major_cudas() -> list[int]:
    return [int(major) for major in load_data("binaries")["sonames"]]


def sonames_for(stem: str, cuda: int) -> list[str]:
    """Return the names that a library has in a major CUDA, the usual one first."""
    versions = load_data("binaries")["sonames"].get(str(cuda), {}).get(stem, "")
    return [f"lib{stem}.so.{version}" for version in versions.split()]


def cuda_of(soname: str) -> int | None:
    """Return the major CUDA that a library belongs to, if only one has a library of that name."""
    fitting = [cuda for cuda in major_cudas() if soname in sonames_for(stem_of(soname), cuda)]
    return fitting[0] if len(fitting) == 1 else None
