"""Works out which queues are given work, and which routes miss their tasks."""

from collections.abc import Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.routing.code import NamedTask
from labelcheck.routing.decisions import fits, is_exact, routed_queue
from labelcheck.routing.model import App, CeleryWorker, Delivery, Route, Send, StrayRoute
from labelcheck.unknowns import is_known, unknown
from labelcheck.workers.model import Fleet


def _own_queue(app: App, named: NamedTask) -> tuple[Written, str]:
    """Return where a task goes if its sender names no queue, and what decides that, if anything."""
    task = named.task
    if task.queue:
        return task.queue, "its own option"
    if app.has_annotations or not is_known(task.name.text):
        return Written(unknown("queue"), task.span), ""
    queue, route = routed_queue(app, task.name.text)
    is_doubtful = queue.is_doubtful or task.name.is_doubtful
    return queue._replace(is_doubtful=is_doubtful), "this route" if route else ""


def _sends(named: NamedTask, runs_beat: bool) -> list[Send]:
    """Return a task's sends. One by name, from an app that is not known, may go anywhere."""
    return [
        each
        for each in named.sends
        if (runs_beat if each.is_scheduled else each.queue or not each.is_by_name)
    ]


def task_deliveries(
    app: App, tasks: Sequence[NamedTask], runs_beat: bool, builds_client: bool
) -> Iterator[Delivery]:
    """Yield the queues that an app's tasks go to.

    The default queue counts only for a task that is seen to be sent there, since many never are.
    """
    if app.is_eager:
        return
    # Without a send or a client here, another project is taken to be the sender.
    shows_sends = builds_client or any(each.sends for each in tasks)
    for named in tasks:
        name, sends = named.task.name.text, _sends(named, runs_beat)
        subject = f"task `{name if is_known(name) else named.task.function}`"
        queue, decider = _own_queue(app, named)
        plain = [each for each in sends if each.queue is None]
        if decider and (plain or not sends):
            why = Note(queue.span, f"{decider} names the queue")
            yield Delivery(
                queue, subject, (why,), named.task if shows_sends and not sends else None
            )
        elif plain:
            why = Note(plain[0].span, "it is sent here, and no route or option names another queue")
            yield Delivery(queue, subject, (why,))
        for send in sends:
            if send.queue:
                notes = [Note(send.span, "it is sent to that queue here")]
                if send.is_routed:
                    notes.append(Note(send.queue.span, "the sender's app picks the queue"))
                yield Delivery(send.queue, subject, tuple(notes))


def labelled_deliveries(fleet: Fleet, workers: Sequence[CeleryWorker]) -> Iterator[Delivery]:
    """Yield the queues of the labelled workers, if these Celery workers are what starts them."""
    if any(each.starts_containers for each in workers):
        for worker in fleet.workers:
            for image in worker.images if worker.kind == "worker" else ():
                if queue := image.labelled:
                    why = Note(image.span, "its label picks the queue")
                    yield Delivery(Written(queue, image.span), f"worker `{worker.name}`", (why,))


def stray_routes(
    app: App, tasks: Sequence[NamedTask], workers: Sequence[CeleryWorker]
) -> Iterator[StrayRoute]:
    """Yield the routes to a GPU's queue that fit no task, and name the function of one."""
    names = [each.task.name.text for each in tasks]
    for route in (each for router in app.routers for each in router):
        queue = route.queue.text if route.queue else ""
        taker = next((each for each in workers if each.has_gpu and queue in each.names), None)
        if taker is None or any(fits(route, name) is not False for name in names):
            continue
        for named in (each for each in tasks if _names_function(route, each)):
            destination, _ = _own_queue(app, named)
            sends = _sends(named, runs_beat=True)
            is_used = not sends or any(each.is_routed or not each.queue for each in sends)
            is_elsewhere = is_known(destination.text) and not any(
                each.has_gpu and destination.text in each.names for each in workers
            )
            if is_used and is_elsewhere and not named.task.queue:
                yield StrayRoute(route, named.task, destination, taker)


def _names_function(route: Route, named: NamedTask) -> bool:
    """Return whether a route fits a function's path, even from another import root."""
    key, path = f".{route.key.text}", f".{named.path}"
    return bool(fits(route, named.path)) or (
        is_exact(route) and (path.endswith(key) or key.endswith(path))
    )
