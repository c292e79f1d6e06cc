"""Rules about Celery's queues, routes and pools."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from labelcheck.errors import listed
from labelcheck.findings import Note, Problem
from labelcheck.project import Project
from labelcheck.reasons import Assumed, Assumption
from labelcheck.rules.rule import rule

if TYPE_CHECKING:  # A project without Celery loads nothing about it.
    from labelcheck.routing.model import CeleryWorker, StrayRoute, Unconsumed

_SHOWN = 3  # tasks or workers in one finding's notes


def _quoted(names: Iterable[str]) -> str:
    return listed([f"`{each}`" for each in sorted(names)] or ["no queue"])


def _command_note(worker: "CeleryWorker", message: str) -> Note:
    return Note(worker.command.span, f"{worker.workload.title} {message}")


@rule("warning", over=lambda project: project.routing.unconsumed if project.routing else ())
def queue_not_consumed(unconsumed: "Unconsumed") -> Iterator[Problem]:
    """Work goes to a Celery queue that no worker of a deployment takes.

    The broker keeps the messages, and nothing reports an error. Without `-Q`, a worker takes the
    queues in `task_queues`, or else the default one; a route adds none. The work is a task with a
    route, a `queue` option or a queue that its sender names; a task that is seen to be sent to the
    default queue; or a labelled worker, where a Celery worker has Docker's socket.

    It must know the queues of every worker in one Compose project, chart, kustomization or folder
    of manifests. A worker in an overlay, or in a deployment that may share the broker, is enough
    to keep this rule silent. Where a queue's name is only a variable's default, a script or a
    document starts a worker for the queue, or no code refers to the task, this is a hint. See
    [Celery](celery.md).

    Bad:

    ```python title="tasks.py"
    from celery import Celery

    app = Celery()
    app.conf.task_routes = {"tasks.paint": {"queue": "gpu"}}


    @app.task
    def paint(): ...
    ```

    ```yaml title="compose.yaml"
    services:
      painter:
        image: acme/painter
        command: celery -A tasks worker
    ```

    Good:

    ```yaml title="compose.yaml"
    services:
      painter:
        image: acme/painter
        command: celery -A tasks worker -Q celery,gpu
    ```
    """
    deliveries, workers, assumption = unconsumed
    queue, worker = unconsumed.queue, workers[0]
    subjects = list(dict.fromkeys(each.subject for each in deliveries))
    senders = (
        f"{subjects[0]} and {len(subjects) - 1} more go" if subjects[1:] else f"{subjects[0]} goes"
    )
    reasons = dict.fromkeys(note for each in deliveries for note in each.notes)
    takers = dict.fromkeys(_command_note(e, f"takes {_quoted(e.names)}") for e in workers)
    queues = ",".join(sorted({queue, *map(str.strip, worker.names)} - {""}))
    cure = f"start {worker.workload.title} with `-Q {queues}`"
    if queue in worker.command.excluded.split(","):
        cure = f"take `{queue}` out of the `-X` of {worker.workload.title}"
    yield Problem(
        worker.workload.span,
        f"no Celery worker here takes the queue `{queue}`, to which {senders}",
        related=(*list(reasons)[:_SHOWN], *list(takers)[:_SHOWN]),
        consequence="that work waits in the broker, with no error",
        cure=f"{cure}, or add a worker for that queue",
        assumption=assumption,
        about=(queue,),
    )


@rule("warning", over=lambda project: project.routing.stray_routes if project.routing else ())
def route_matches_no_task(stray: "StrayRoute") -> Iterator[Problem]:
    """A route to a GPU worker's queue names a function whose task has another name.

    Celery matches routes against the names of tasks. A task is named after its module and its
    function only if it has no `name`. The route is then ignored without a word, and the task goes
    to another queue, whose workers have no GPU.

    It must know the app's routes, the names of its tasks, and that a worker with a GPU takes the
    route's queue. It is silent if every sender names a queue, or if the task reaches a worker with
    a GPU anyway. Where a variable or a condition may change a route, this is a hint.

    Bad:

    ```python title="tasks.py"
    from celery import Celery

    app = Celery()
    app.conf.task_routes = {"tasks.paint": {"queue": "gpu"}}


    @app.task(name="paint_canvas")
    def paint(): ...
    ```

    ```yaml title="compose.yaml"
    services:
      painter:
        image: acme/painter
        command: celery -A tasks worker -Q gpu
        gpus: all
      clerk:
        image: acme/clerk
        command: celery -A tasks worker
    ```

    Good:

    ```python title="tasks.py"
    from celery import Celery

    app = Celery()
    app.conf.task_routes = {"paint_canvas": {"queue": "gpu"}}


    @app.task(name="paint_canvas")
    def paint(): ...
    ```
    """
    route, task, destination, worker = stray
    doubtful = next((e.span for e in (route.key, task.name, destination) if e.is_doubtful), None)
    name = task.name.text
    yield Problem(
        route.key.span,
        f"the route `{route.key.text}` matches no task: `{task.function}` is named `{name}`",
        related=(
            Note(task.span, "the task is named here"),
            _command_note(worker, "has a GPU, and takes the route's queue"),
        ),
        consequence=f"the task goes to the queue `{destination.text}`, and not to that GPU",
        cure=f"give the route the key `{name}`",
        assumption=doubtful and Assumption(Assumed.CELERY_AS_WRITTEN, str(doubtful), doubtful),
        about=(route.key.text, name),
    )


def _forking_workers(project: Project) -> Iterable["CeleryWorker"]:
    """Return the workers that start CUDA too early, once for each command and call."""
    workers = project.routing.workers if project.routing else ()
    found = (each for each in reversed(workers) if each.cuda_start)
    return {(e.workload.name, e.command.span, e.cuda_start): e for e in found}.values()


@rule("error", over=_forking_workers)
def cuda_before_fork(worker: "CeleryWorker") -> Iterator[Problem]:
    """A Celery worker starts CUDA, and then forks the processes that run its tasks.

    CUDA does not survive a fork, so each task that uses the GPU fails, or falls back to the CPU.
    The default pool forks, even with `--concurrency 1`, and `multiprocessing.set_start_method`
    does not change that. Before it forks, a worker imports its tasks, makes an instance of each
    task's class, and sends signals such as `worker_init`. `worker_process_init` comes after.

    It must know that the worker has a GPU and a pool that forks, and that the project's own code
    reaches the call. `torch.cuda.is_available()` counts unless `PYTORCH_NVML_BASED_CUDA_CHECK` is
    1, and gives a warning, as does a loader that picks the GPU itself. A call under a condition
    that the files do not settle gives a hint, and so does the import of a library that looks for
    a GPU. An image for GPUs that no workload runs is judged by its default command.

    Bad:

    ```python title="tasks.py"
    import torch
    from celery import Celery

    app = Celery()
    brush = torch.nn.Linear(8, 8).to("cuda")
    ```

    ```yaml title="compose.yaml"
    services:
      painter:
        image: acme/painter
        command: celery -A tasks worker
        gpus: all
    ```

    Good:

    ```yaml title="compose.yaml"
    services:
      painter:
        image: acme/painter
        command: celery -A tasks worker --pool solo
        gpus: all
    ```
    """
    if start := worker.cuda_start:
        place = start.notes[0].span
        yield Problem(
            worker.workload.span,
            f"{worker.workload.title} starts CUDA with `{start.call}` before its pool forks",
            related=(*start.notes, _command_note(worker, "runs a worker whose pool forks")),
            consequence="a forked process cannot use CUDA, so its tasks cannot use the GPU",
            cure="start the worker with `--pool solo`, or do that in `worker_process_init`",
            severity="warning" if start.is_probe else None,
            cause=place,
            assumption=(
                Assumption(Assumed.CELERY_AS_WRITTEN, str(place), place)
                if start.is_doubtful
                else None
            ),
        )
