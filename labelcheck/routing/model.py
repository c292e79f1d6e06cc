"""What the files say of Celery's workers, apps and tasks, as plain data.

A `Written` text is unknown if it holds a marker. It is doubtful if it is only a default, or holds
only under a condition that the files do not settle.
"""

from typing import NamedTuple

from labelcheck.findings import BlindSpot, Note
from labelcheck.formats.build import Written
from labelcheck.formats.ignores import Ignore
from labelcheck.reasons import Assumption, Reason
from labelcheck.source import Span
from labelcheck.unknowns import tag, unknown
from labelcheck.workloads.model import Workload, WorkloadKind

# Next to a text, this says that the text is only likely. Values that derive from it keep it.
LIKELY = tag("likely")
# Stands for a module's dotted name, which depends on where the worker's imports start.
OWN_MODULE = "<module>"
# An image for GPUs that no workload runs stands for the container of its default command.
IMAGE = WorkloadKind("image", "image", asks_for_gpus=False)


def unmarked(text: str) -> str:
    """Return a text without its `LIKELY` marks."""
    return text.replace(LIKELY, "")


def written(text: str, span: Span) -> Written:
    """Return a text that is doubtful if it was marked. A mark alone stands for an unknown value."""
    plain = unmarked(text)
    return Written(plain if plain or not text else unknown("variable"), span, plain != text)


class AppSource(NamedTuple):
    """All that decides what a worker's process loads."""

    name: str  # as `-A` gives it
    roots: tuple[str, ...] = ()  # the project's folders on its import path; none if it is not there
    config: str = ""  # the module that `--config` names
    variables: tuple[tuple[str, str], ...] = ()
    program: tuple[str, ...] = ()  # the path and the arguments of a script that starts the worker


class WorkerCommand(NamedTuple):
    """One reading of a `celery worker` command. An option that is not given is empty."""

    span: Span
    app: AppSource
    queues: str = ""
    excluded: str = ""
    includes: str = ""
    pool: str = ""
    start_method: str = ""
    has_unknown_words: bool = False  # which may be any option
    is_certain: bool = True  # False if an undecided branch leads to it


class Start(NamedTuple):
    """What a container starts."""

    workers: tuple[WorkerCommand, ...] = ()
    runs_beat: bool = False
    is_recognised: bool = False  # it runs Celery, with any subcommand, or a known other server
    suggests_celery: bool = False  # what is not followed is likely to start a worker
    unfollowed: Reason | None = None  # something that may start a worker unseen


class Route(NamedTuple):
    """An entry of `task_routes`. A router that is not followed is one entry with an unknown key."""

    key: Written
    queue: Written | None  # None if it sets only other options
    is_expression: bool = False


class App(NamedTuple):
    """A Celery app, once its module has been imported."""

    span: Span  # where it is made
    default_queue: Written
    queues: tuple[Written, ...]  # of `task_queues`
    routers: tuple[tuple[Route, ...], ...]
    pool: Written
    start_method: Written
    modules: tuple[str, ...]  # that a worker imports before it starts, if they exist
    roots: tuple[str, ...]  # the import path, with what its code adds
    is_eager: bool  # tasks run in the sender's process
    has_annotations: bool  # which may give any task a queue
    names_tasks: bool  # in a way of its own
    settings: frozenset[str]  # those that it sets
    followed: frozenset[str]  # the paths of the modules that were followed


class Task(NamedTuple):
    span: Span
    function: str
    name: Written  # may hold `OWN_MODULE`
    queue: Written | None  # its own option, which outranks the routes
    app: Span | None  # None for a shared task


class Send(NamedTuple):
    """A call that sends a task, or an entry of beat's schedule."""

    span: Span
    target: str  # a function's name or, if `is_by_name`, a task's
    queue: Written | None  # None if it leaves the queue to the task and the routes
    is_by_name: bool = False
    is_scheduled: bool = False
    is_routed: bool = False  # it names no queue, and `queue` is what its own app's settings give


class Module(NamedTuple):
    """What one Python file says, whichever worker imports it."""

    imports: tuple[str, ...] = ()  # the dotted names that it may import; relative ones have dots
    tasks: tuple[Task, ...] = ()
    sends: tuple[Send, ...] = ()
    settings: frozenset[str] = frozenset()  # those that it may set
    makes_app: bool = False
    changes_queues: Span | None = None
    mentions_cuda: bool = False
    may_spawn: bool = False  # it may stop the pool from forking
    ignores: tuple[Ignore, ...] = ()
    fault: Note | None = None


class CudaStart(NamedTuple):
    """The first call that starts CUDA in a worker's main process."""

    call: str
    notes: tuple[Note, ...]  # the call itself, and then what leads to it
    is_probe: bool  # it may only ask whether there is a GPU
    is_doubtful: bool


class CeleryWorker(NamedTuple):
    """A worker's command, joined with its container and its app."""

    workload: Workload
    command: WorkerCommand
    app: App | None
    queues: tuple[Written, ...] | Reason  # those that it takes, or why they are not known
    starts_containers: bool
    cuda_start: CudaStart | None = None  # sought only where it has a GPU and forks

    @property
    def names(self) -> set[str]:
        """The queues that it is known to take."""
        return set() if isinstance(self.queues, Reason) else {each.text for each in self.queues}

    @property
    def has_gpu(self) -> bool:
        workload = self.workload
        is_given = bool(workload.request) or workload.kind == IMAGE
        return is_given and workload.gpus != 0 and workload.verdict != "cpu"


class Delivery(NamedTuple):
    """Work that goes to a queue."""

    queue: Written
    subject: str  # such as "task `shop.paint`"
    notes: tuple[Note, ...]
    unsent: Task | None = None  # the task, if nothing is seen to send it


class Unconsumed(NamedTuple):
    """A queue that gets work, and that no worker of one deployment takes."""

    deliveries: tuple[Delivery, ...]
    workers: tuple[CeleryWorker, ...]  # the likeliest to be meant for the queue comes first
    assumption: Assumption | None

    @property
    def queue(self) -> str:
        return self.deliveries[0].queue.text


class StrayRoute(NamedTuple):
    """A route that would fit a task's function, and does not fit the task's name."""

    route: Route
    task: Task
    destination: Written  # where the task goes instead
    worker: CeleryWorker  # that has a GPU, and takes the route's queue


class Routing(NamedTuple):
    workers: tuple[CeleryWorker, ...] = ()
    unconsumed: tuple[Unconsumed, ...] = ()
    stray_routes: tuple[StrayRoute, ...] = ()
    unjudged: tuple[tuple[Workload, Reason], ...] = ()  # those whose queues are not known
    blind_spots: tuple[BlindSpot, ...] = ()
    ignores: tuple[Ignore, ...] = ()

    def queues_of(self, workload: Workload) -> list[str] | None:
        """Return the queues that a workload takes; None if it is no worker, or they are unknown."""
        own = [each.names for each in self.workers if each.workload is workload]
        return sorted(set().union(*own)) if own and not self.why_unjudged(workload) else None

    def why_unjudged(self, workload: Workload) -> Reason | None:
        return next((why for each, why in self.unjudged if each is workload), None)
