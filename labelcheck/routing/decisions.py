"""What Celery decides: the queues that a worker takes, whether it forks, and where a task goes."""

import re
from fnmatch import fnmatchcase

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.formats.build import Written
from labelcheck.reasons import Reason, Why
from labelcheck.routing.model import App, Route, WorkerCommand, written
from labelcheck.unknowns import is_known, show, unknown

# Matching takes polynomial time at most where no group repeats and few other things do.
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_REPEATS = 3


def queues_taken(command: WorkerCommand, app: App | None) -> tuple[Written, ...] | Reason:
    """Return the queues that a worker takes, or why they are not known."""
    # A flag in the place of the queues shows that a variable for them was empty.
    if command.has_unknown_words or command.queues.startswith("-"):
        return Reason(Why.UNSETTLED_QUEUES, "its command", command.span)
    given, excluded = written(command.queues, command.span), written(command.excluded, command.span)
    if given.text:
        queues = tuple(given._replace(text=name) for name in given.text.split(","))
    elif app:
        queues = app.queues or (app.default_queue,)
    else:
        return Reason(Why.APP_NOT_FOUND, show(command.app.name) or "the default app", command.span)
    for each in (*queues, excluded):
        if not is_known(each.text):
            what = "its command" if each.span == command.span else "its app's settings"
            return Reason(Why.UNSETTLED_QUEUES, what, each.span)
    return tuple(
        each._replace(is_doubtful=each.is_doubtful or excluded.is_doubtful)
        for each in queues
        if each.text not in excluded.text.split(",")
    )


def forking_pool(command: WorkerCommand, app: App) -> Written | None:
    """Return a worker's pool, if that is known to fork. `worker_pool` outranks `-P prefork`."""
    pool = written(command.pool, command.span)
    if pool.text in ("", "prefork"):
        pool = app.pool._replace(is_doubtful=pool.is_doubtful or app.pool.is_doubtful)
    method = command.start_method or app.start_method.text
    forks = pool.text in load_data("celery")["fork"]["pools"] and method == "fork"
    return pool if forks and not command.has_unknown_words else None


def fits(route: Route, name: str) -> bool | None:
    """Return whether a route's key fits a task's name; None if that is not known."""
    key = route.key.text
    if not is_known(key + name) or len(name) > limits.QUOTED_CHARS:
        return None
    if not route.is_expression:
        return fnmatchcase(name, key) if "*" in key else name == key
    if _REPEATED_GROUP.search(key) or sum(map(key.count, "*+{?")) > _REPEATS:
        return None
    try:
        return bool(re.match(key, name))
    except (re.error, RecursionError):
        return None


def is_exact(route: Route) -> bool:
    return not route.is_expression and "*" not in route.key.text


def routed_queue(app: App, name: str) -> tuple[Written, Route | None]:
    """Return the queue that an app's settings give a task, and the route that decides it."""
    is_doubtful = False
    for router in app.routers:
        # An exact name outranks the patterns of its own mapping, and an unknown key may be one.
        for route in sorted(router, key=lambda e: (not is_exact(e), not is_known(e.key.text))):
            is_doubtful |= route.key.is_doubtful
            fit = fits(route, name)
            if fit is None:
                return Written(unknown("route"), route.key.span), route
            if fit:
                queue = route.queue or app.default_queue
                queue = queue._replace(is_doubtful=is_doubtful or queue.is_doubtful)
                return queue, route if route.queue else None
    default = app.default_queue
    return default._replace(is_doubtful=is_doubtful or default.is_doubtful), None
