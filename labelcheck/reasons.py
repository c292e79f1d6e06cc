"""Why a subject was not judged, and what a hint assumes.

Logic compares the kind of a reason or an assumption. Their words are in `data/reasons.toml` and
`data/assumptions.toml`.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from labelcheck.source import Span


class Why(StrEnum):
    # Images.
    UNREADABLE = auto()
    LABEL_UNSETTLED = auto()
    # Why an image's verdict is unknown. The subject is the sentence of the line that decides that.
    BASE_UNKNOWN = auto()
    BASE_LIBRARIES_DELETED = auto()
    GPUS_HIDDEN = auto()
    PACKAGE_SUITS_EITHER = auto()
    IMAGE_PART_UNREAD = auto()
    INSTALLS_AT_START = auto()
    # Why an image with no GPU stack in sight may still need a GPU.
    MEANT_FOR_GPU = auto()
    LABEL_MAY_ASK_FOR_GPU = auto()
    PACKAGE_MAY_USE_GPU = auto()
    BUILD_MENTIONS_GPU = auto()
    FILE_MENTIONS_GPU = auto()
    COPIED_FILE_UNREAD = auto()
    COPIES_GPU_SOURCE = auto()
    COPIES_BINARY = auto()
    STARTS_ABSENT_PROGRAM = auto()
    FETCHES_AT_START = auto()
    REMOTE_DEPENDENCY = auto()
    IMPORTS_UNSEEN_FRAMEWORK = auto()

    # Workers: why a Dockerfile is not one, and why a row's worker was not seen.
    EXCLUDED = auto()
    TEST_IMAGE = auto()
    BASE_IMAGE = auto()
    OUTSIDE_WORKERS_FOLDER = auto()
    OUTSIDE_WORKERS_KEY = auto()
    OUT_OF_SIGHT = auto()
    PERHAPS_OUT_OF_SIGHT = auto()
    PERHAPS_RENAMED = auto()

    # Fixes: why a new label needs --unsafe.
    ROW_CONTRADICTS_IMAGE = auto()
    ONLY_ROW_SAYS_CPU = auto()
    ONLY_IMAGE_SAYS_CPU = auto()
    QUEUE_UNKNOWN = auto()

    # Workloads: why one is not judged.
    CONTENTS_UNKNOWN = auto()
    BUILDS_DIFFER = auto()
    INSTALLS_PARTLY_UNREAD = auto()
    OUTSIDE_IMAGE = auto()
    NO_IMAGE = auto()
    UNFOLLOWED_SETTING = auto()
    UNKNOWN_DEVICE = auto()
    UNSETTLED_SITE = auto()
    UNSETTLED_SETTING = auto()

    # Workloads: why a request may be unnecessary, or may be useful with a CPU image.
    BUILDS_WORKER_OR_BASE = auto()
    ONLY_BUILT = auto()
    NOT_STARTED = auto()
    SET_UP_WITHOUT_GPU = auto()
    DOES_NOT_COMPUTE = auto()
    IMAGE_NAMED_FOR_CPUS = auto()
    RUNS_ON_ARM = auto()
    REACHES_DEVICES = auto()
    REQUEST_IN_VARIABLE = auto()
    REQUEST_IN_COMMENT = auto()
    ADJUSTS_BASE_FILE = auto()
    INCLUDED_OR_EXTENDED = auto()
    GPU_BY_DEFAULT = auto()
    GPU_FROM_OVERLAY = auto()
    GPU_FROM_OPERATOR = auto()
    GPU_IN_ANOTHER_ROLE = auto()
    GPU_IN_ANOTHER_CONTAINER = auto()
    CPU_TWIN = auto()
    NODE_TOOL_OR_TEMPLATE = auto()
    GPU_NOT_FOR_COMPUTING = auto()
    RUNS_MORE_THAN_IMAGE = auto()

    # Celery workers: why their queues are not known.
    UNSEEN_WORKER = auto()
    NAMED_AS_WORKER = auto()
    UNSETTLED_QUEUES = auto()
    APP_NOT_FOUND = auto()
    QUEUES_CHANGE = auto()

    # Jobs.
    UNSETTLED_RUNNER = auto()
    UNKNOWN_RUNNER = auto()
    RUNNER_IN_VARIABLE = auto()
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


class Reason(NamedTuple):
    why: Why
    subject: str = ""  # the name, path or value that it is about
    span: Span | None = None


class Assumed(StrEnum):
    """A kind of evidence that leaves a matter open. A problem that rests on one is a hint."""

    # What an image is meant for.
    WORKER_FROM_FOLDER = auto()
    PURPOSE_FROM_AMBIGUOUS_WORD = auto()
    PURPOSE_FROM_FOLDER = auto()
    PURPOSE_FROM_SIBLING = auto()
    PURPOSE_FROM_REPOSITORY = auto()

    # What an image holds.
    INSTALL_UNCERTAIN = auto()
    RELEASE_UNCHECKED = auto()
    OLDER_RELEASE = auto()
    CAP_PICKS_RELEASE = auto()
    CAP_REPLACES_BUILD = auto()
    DEPENDENCIES_STAY_OUT = auto()
    LIBRARY_IS_CALLED = auto()
    UNREAD_SUPPLIES_NOTHING = auto()
    BASE_UNCHECKED = auto()
    OTHER_MACHINE = auto()
    BASE_MAY_HOLD_PACKAGE = auto()
    CODE_MAY_LOAD_LIBRARIES = auto()
    BUILD_ARGUMENTS_UNKNOWN = auto()
    TAG_UNCERTAIN = auto()
    STUB_IS_LOADED = auto()
    FRAMEWORK_NEEDS_GPU = auto()
    LIBRARIES_ARE_WANTED = auto()
    NO_UNSEEN_GPU_USE = auto()

    # What a built image loads.
    PURPOSE_FROM_CONTENTS = auto()
    ENTRY_UNFOLLOWED = auto()
    ENTRY_INSTALLS = auto()
    NOT_IMPORTED_FIRST = auto()
    ENVIRONMENT_USED = auto()
    PROGRAM_USED = auto()
    PACKAGE_USED = auto()
    CPU_BUILD_UNWANTED = auto()
    SYSTEM_LACKS_LIBRARIES = auto()
    LOADER_LIKE_GLIBC = auto()
    BINARY_UNREAD = auto()

    # The machines that run an image.
    COMPAT_UNUSED = auto()
    GEFORCE_HOST = auto()

    # What a workload needs.
    NEED_FROM_BUILD = auto()
    NEED_FROM_IMAGE = auto()
    DEFAULT_RUNTIME = auto()
    NOT_STAND_IN = auto()
    VALUES_COMPLETE = auto()

    # Celery.
    CELERY_AS_WRITTEN = auto()
    NO_OTHER_CONSUMER = auto()
    TASK_IS_SENT = auto()

    # Runners and jobs.
    HOST_SHARED = auto()
    PLAIN_RUNTIME = auto()
    RUNNER_SIZE_ONLY = auto()
    NOT_UPKEEP = auto()
    GPU_FROM_JOB_NAME = auto()
    LAUNCHER_NEEDS_GPU = auto()
    SANDBOX_NEEDS_GPU = auto()
    FAILURE_IS_UNWANTED = auto()
    LOCK_ON_ANY_DEVICE = auto()
    CONDITIONAL_WORK = auto()
    GRANT_IN_GAP = auto()
    CHECK_REQUIRED = auto()
    GATE_ACCEPTS_SKIP = auto()
    RUN_TOGETHER = auto()
    GROUP_CANCELS = auto()
    SEVERAL_LEGS = auto()
    FEW_SLOTS = auto()
    FILES_HAVE_MOVED = auto()


class Assumption(NamedTuple):
    kind: Assumed
    subject: str = ""  # the name, path or value that it is about
    span: Span | None = None
    setting: str = ""  # the key or value in the line of configuration that would settle it
