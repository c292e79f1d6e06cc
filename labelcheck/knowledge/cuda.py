"""Parses CUDA and cuDNN versions, and says which version can stand in for which."""

import re
from typing import NamedTuple

CudaVersion = tuple[int, ...]  # (12,) where only the major version is known, or (12, 4)

_IN_NAME = re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d|[89])[._]?(\d)(?!\d)")
_MAJOR_IN_NAME = re.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d)(?!\d)")
_CUDNN_IN_NAME = re.compile(r"cudnn[-_]?([5-9])")
# From this version, a library's file name holds only the major version.
_FIRST_WITH_MINOR_COMPATIBILITY = 11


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
