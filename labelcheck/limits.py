"""The limits past which input is refused. docs/limits.md lists them for users."""

from labelcheck.errors import InputError
from labelcheck.source import Span

MB = 1024 * 1024
GB = 1024 * MB

SOURCE_BYTES = 2 * MB  # a Dockerfile, workflow, script or configuration
TABLE_BYTES = 50 * MB  # a manifest, lock file, scenario or baseline
CACHE_BYTES = 128 * MB  # of a repository's cache; the results of units may take half
CACHE_FILES = 24
UNIT_VERSIONS = 3  # the results that are kept of each unit
VALUE_CHARS = 1 * MB
YAML_DEPTH = 100
YAML_NODES = 1_000_000
YAML_RETRY_CHARS = 300_000  # for the pure-Python parser, which reads about 100 kB a second
WHOLE_YAML_CHARS = 50_000  # of a longer workload file, only the documents with pods are parsed
WORKLOAD_LINES = 2_000_000  # of one workload file
WORKLOADS = 10_000  # of one workload file, with what it includes
YAML_FILE_NODES = 100  # what each included file counts as, apart from its own nodes
YAML_NODE_CHARS = 100  # of a scalar, which count as one more node
TOML_KEY_PARTS = 100  # the parser takes quadratic time over them
CALL_DEPTH = 32
MATRIX_LEGS = 256

# Following an image's build. Past one of these, the verdict is unknown at best.
IMAGE_STEPS = 1_000_000  # one build of a Dockerfile; a step takes a few microseconds
DOCKERFILE_STEPS = 4_000_000  # shared equally among the builds of one Dockerfile
IMAGE_PATH_DEPTH = 100
IGNORE_WILDCARDS = 6  # in one pattern, since matching can backtrack at each
LOCK_CHARS = 4 * MB  # hashes aside
SETUP_PY_CHARS = 200_000  # a syntax tree takes hundreds of times the memory of its text
SETUP_PY_STEPS = 20_000
ENVIRONMENT_NODES = 300_000  # of conda's YAML
MARKER_CHARS = 100_000

# What `explain` shows of a build. These change no verdict.
STAGE_REMARKS = 200
VERDICT_REASONS = 3
QUOTED_CHARS = 200  # of one word

# Following scripts and workflows. Past one of these, the answer is unknown.
SHELL_STEPS = 50_000  # one step, RUN line or build script
HOSTED_STEPS = 5_000  # one step on GitHub's own runners, where there is no GPU to take
MAKE_STEPS = 200_000  # one Makefile, with all that it includes
WORKFLOW_STEPS = 120_000  # one workflow's legs and steps, with all that it calls
WORKFLOW_SCRIPT_STEPS = 240_000  # the scripts of one workflow
PYTHON_STEPS = 40_000  # one Python program, with the modules that it imports
TOX_ENVIRONMENTS = 200  # that one list or section of its configuration names
GLANCE_STEPS = 1_500  # to see whether a Python program that picks no GPUs computes
SHORT_SCRIPT_CHARS = 4_000  # shorter Python is followed at any hint that it allocates GPUs
PYTHON_CHARS = 500_000  # of one module; its syntax tree takes hundreds of times the memory
MODULE_NAME_CHARS = 200
SHIPPED_CHARS = 16 * MB  # of all the modules that one image imports from the project
SHIPPED_MODULES = 2_000  # that one image imports from the project
SHORT_FUNCTION_LINES = 12  # a longer Python function is followed only if its text may matter
HELPER_CHARS = 40_000  # a longer Python module is a library, unless it seems to allocate GPUs
SHELL_PIPES = 20_000
SHELL_NODES = 250_000

# Past one of these, a value is unknown in part, and the rest is still followed.
POSSIBLE_VALUES = 8  # of one variable
LOOP_ROUNDS = 256
ORIGINS = 16  # that one unknown value remembers, besides its taints
EXPRESSION_CHARS = 1_000  # shell arithmetic, or a word with braces
TIES = 3  # groups of shell variables that are known to vary together
ALTERNATIVES = 16  # values of one expression, and readings of one command
RUNNER_LABELS = 64
LABEL_CHARS = 256
PROPERTY_CHARS = 200  # of a path in a workflow's expression, such as `github.event.issue.title`
SELECTOR_CHARS = 300  # of a kustomization's pattern, and of a name that it is tried on
BUNDLE_VARIABLE_CHARS = 256  # of the default of a variable in a Databricks bundle
STEP_NAME_CHARS = 300  # of a recorded step, in which words for acquiring GPUs are sought
LOG_OWNERS = 200  # the last jobs to start before a log's first line, among which its own is sought

# Within the sizes above, these bound the time and the memory that one file can take.
BUILD_CHARS = 16 * MB  # all of one build's expanded values
STAGES = 1_000
INSTRUCTION_LINES = 5_000  # dockerfile-parse joins them in quadratic time
VARIABLES = 2_000  # ARG and ENV lines in one build, and variables in one stage
MANIFEST_LINES = 2_000_000  # a spreadsheet may save a million empty rows
MANIFEST_HEAD_RECORDS = 200  # the header is sought among these
MANIFEST_HEAD_CHARS = 200_000
MANIFEST_QUOTED_CHARS = 100_000  # a quote that is not closed within these is plain text
MANIFEST_VALUE_CHARS = 100  # a heading, or a cell that holds a number or a keyword
MANIFEST_ROWS = 50_000
MANIFEST_CELLS = 2_000_000
MANIFEST_COLUMNS = 16_384  # a spreadsheet's own limit

GIT_SECONDS = 20  # for one answer
LOCK_SECONDS = 60  # of waiting for another writer
GITIGNORE_LINES = 2_000  # among which a pattern for a missing file is sought
LINK_HOPS = 40  # as on Linux
BUILDS = 256  # of one Dockerfile; a script's nested loops can describe any number
BAKE_CHARS = 300_000  # of one file; its syntax tree takes hundreds of times the memory
BAKE_CALL_STEPS = 2_000_000  # all calls of bake in one script, Makefile or workflow
BAKE_STEPS = 200_000  # one set of bake files
RETRIES = 1_000
RECENT_BUILDS = 64  # among which `docker tag` and `docker push` look for their image
BUILD_NAMES = 256  # that one build is given
RENAME_PAIRS = 40_000  # of a deleted file and an added one
REQUIRED_CHECKS = 1_000
RUN_STEPS = 500_000  # of working out which jobs of one workflow are skipped, or run together
CONDITION_CASES = 1_024  # in which the conditions of two jobs are compared
FILTER_STEPS = 5_000_000  # of matching one workflow's path filters
RECORDS_BYTES = 150 * MB  # one file of job records, or one log; one emoji quadruples its text
RECORD_GAP_CHARS = 2 * MB  # JSON with no job in it is kept whole, at many times its size
JOB_RECORDS = 200_000  # in all files; and as many of the queue's tasks
FIX_PASSES = 32

# Rendering a Helm chart. Past one of these, the chart is a blind spot.
CHART_BYTES = 50 * MB  # with its dependencies, unpacked
CHART_FILE_BYTES = 5 * MB
CHART_FILES = 10_000
HELM_SECONDS = 60
HELM_CPU_SECONDS = 10
HELM_MEMORY_BYTES = 1 * GB
HELM_OUTPUT_BYTES = 20 * MB
TEMPLATE_SIBLINGS = 200  # items of one list in a template, among which a rendered one is sought
CHART_VALUES = 20  # files from a chart's subfolders, and again those that `init` proposes for it

# The files that are opened for each format that is not read, by whether their paths suggest it.
LIKELY_FILES = 1_000
UNLIKELY_FILES = 100

# Reading built images. Past one of these, the source is refused.
ARCHIVE_BYTES = 500 * GB  # as it is stored, and unpacked
EXPANSION_RATIO = 100  # of unpacked bytes to stored ones, beyond EXPANSION_BYTES
EXPANSION_BYTES = 2 * GB
IMAGE_ENTRIES = 5_000_000  # in all layers
SUMMARY_BYTES = 2 * GB  # of their paths and of what is kept of their contents
IMAGE_LAYERS = 1_000  # of one image, and of one stream
ARCHIVE_MEMBERS = 20_000
MEMBER_NAME_CHARS = 500
ARCHIVE_IMAGES = 1_000
MANIFEST_JSON_BYTES = 4 * MB  # an index, a manifest or a configuration; registries allow no more
ARCHIVE_JSON_BYTES = 32 * MB  # all of those in one stream
INSTRUCTION_CHARS = 20_000  # that are kept of each instruction in the history
TAR_HEADER_BYTES = 1 * MB  # as in Go's reader, which Docker uses
PATH_BYTES = 4_096  # as on Linux
STACKING_STEPS = 2_000_000  # of following links and applying whiteouts
STACKED_BYTES = 4 * GB  # of the temporary file that lists an image's entries

# Judging a built image. What lies past one of these is left out.
IMAGE_BINARIES = 100_000  # ELF files, whose facts are held in memory
LAUNCHES = 200  # programs that an entry point starts
GPU_PROGRAMS = 50  # those that the entry point starts come first
LOADER_STEPS = 1_000_000  # paths that are tried for one image; past this, it is refused
LOADER_ROUNDS = 4  # of finding what else is missing, once the missing libraries are found

# Past one of these, a file of a built image is marked as not read.
ELF_BYTES = 8 * GB
ELF_TABLE_BYTES = 4 * MB
ELF_STRING_BYTES = 64 * 1024  # Bazel and Nix write long run paths
ELF_NAMES = 1_000  # of needed libraries, of library names, and of architectures
DEVICE_CODE_HEADERS = 200  # and one more for every DEVICE_HEADER_BYTES of the file
DEVICE_HEADER_BYTES = 64
HASHED_BYTES = 64 * MB
SCREENED_TEXT_BYTES = 12 * MB  # before it is cut down to the part that matters
KEPT_TEXT_BYTES = 512 * 1024
LAYER_TEXT_BYTES = 16 * MB  # for each kind of text

# The cache of layers.
RECHECKED_BYTES = 1 * GB  # of a source's smallest layers; the rest are only sampled
LAYER_CACHE_BYTES = 512 * MB  # past this, the summaries that were used longest ago are deleted

# Simulations. The scenario schemas bound each single number.
RUN_TASKS = 300_000  # or requests, in one run
RUN_RETRIES = 500_000  # of requests that ran out of memory
RUN_NEEDS = 3_000_000  # links between jobs
EXPERIMENT_TASKS = 20_000_000  # over every seed and every side of a comparison
PLANNED_NEEDS = 300_000  # in a scenario made from workflows, where each is a name in its text
SCENARIOS = 8  # of one comparison
SEEDS = 1_000
SWEEP_SETUPS = 64
WORK_PAIRS = 1_000_000  # of two revisions' tasks, which are compared to find the same work
MACHINES = 4_096
SCENARIO_NODES = 2_500_000
SUGGESTED_NAMES = 5_000  # that a misspelt job's name is compared with
SCENARIO_NAME_CHARS = 200  # these four repeat the schemas, for values from other sources
SCENARIO_NUMBER = 1e10
MACHINE_SLOTS = 1_024
MACHINE_GPUS = 256


class LimitReached(InputError):
    """The input may be sound, but following it went past a limit. The cause names the limit."""


def too_long(span: Span) -> InputError:
    """Return the error for a value that grows too long, which is a fault of the input."""
    return InputError(span, f"a value grows past the limit of {VALUE_CHARS // MB} MB")


class Budget:
    """A limited count of steps. Each step is also charged to the enclosing budget, `within`."""

    def __init__(self, limit: int, subject: str, within: "Budget | None" = None) -> None:
        self.limit = limit
        self.subject = subject  # such as "one script"
        self.within = within
        self.spent = 0

    @property
    def is_spent(self) -> bool:
        return self.spent > self.limit

    @property
    def left(self) -> int:
        """How many steps can still be spent, here and in the enclosing budgets."""
        own = self.limit - self.spent
        return min(own, self.within.left) if self.within else own

    def spend(self, steps: int, path: str = "") -> None:
        """Count steps. Past the limit, raise LimitReached for the file at `path`."""
        budget: Budget | None = self
        while budget:
            budget.spent += steps
            if budget.spent > budget.limit:
                cause = f"past the limit of {budget.limit:,} steps for {budget.subject}"
                raise LimitReached(Span(path), cause)
            budget = budget.within
