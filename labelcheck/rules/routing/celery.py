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
    """Work is sent to a [Celery](celery.md) queue that no worker consumes.

    The messages wait without an error. Without `-Q`, a worker consumes `task_queues`, or else the
    default queue. A route does not add to that list. A consumer in an overlay, or in a deployment
    that may share the broker, is enough.

    It must know the queues of every worker in the deployment. A name that is only a variable's
    default, an unused task, or a worker started by a script or document gives a hint.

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
    """A Celery route to a GPU queue names a function whose task has another name.

    Celery ignores the route, so the task goes to a worker without a GPU.

    It must know that no sender or other route gets the task to a GPU. A route that may vary gives a
    hint.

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
    """A Celery worker initialises CUDA before it forks.

    CUDA does not survive a fork, and the default pool forks even with `--concurrency 1`. Imports,
    task constructors and `worker_init` run before the fork; `worker_process_init` runs after.

    It must know that the worker has a GPU and reaches the call. A conditional call, or importing a
    library that looks for a GPU, gives a hint. A loader that picks the GPU itself gives a warning,
    as does `torch.cuda.is_available()` unless `PYTORCH_NVML_BASED_CUDA_CHECK` is 1.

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
