"""Why a subject was not judged, or why a finding is in doubt.

Logic compares a reason's `why`. Only the report puts it into words, by `data/reasons.toml`.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from labelcheck.source import Span


class Why(StrEnum):
    # Images.
    UNREADABLE = auto()

    # Workers: why a Dockerfile is not one, and why a row's worker was not seen.
    EXCLUDED = auto()
    TEST_IMAGE = auto()
    BASE_IMAGE = auto()
    OUTSIDE_WORKERS_FOLDER = auto()
    OUTSIDE_WORKERS_PATTERNS = auto()
    OUT_OF_SIGHT = auto()
    PERHAPS_OUT_OF_SIGHT = auto()
    PERHAPS_RENAMED = auto()

    # Workloads.

    # Jobs.


class Reason(NamedTuple):
    why: Why
    subject: str = ""  # the name, path or value that it is about
    span: Span | None = None
