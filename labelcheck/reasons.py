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
    UNSETTLED_RUNNER = auto()
    UNKNOWN_RUNNER = auto()
    NOT_RUN_BY_DEFAULT = auto()
    FAULT = auto()
    LIMIT_REACHED = auto()
    CALLS_ITSELF = auto()
    UNREAD_WORKFLOW = auto()
    REMOTE_STEPS = auto()
    UNFOLLOWED_ACTION = auto()
    UNFOLLOWED_SHELL = auto()
    MISSING_SCRIPT = auto()
    UNSETTLED_SCRIPT = auto()
    UNSETTLED_PREFIX = auto()
    UNSEEN_ALLOCATOR = auto()
    UNREAD_CHOICE = auto()
    RUNNER_SIZE_ONLY = auto()
    LOCK_ON_ANY_DEVICE = auto()
    CONDITIONAL_WORK = auto()
    UNDECIDED_BRANCH = auto()
    GRANT_IN_GAP = auto()
    UNSETTLED_LIST = auto()


class Reason(NamedTuple):
    why: Why
    subject: str = ""  # the name, path or value that it is about
    span: Span | None = None
