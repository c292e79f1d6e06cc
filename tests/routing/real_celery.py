"""A program that asks real Celery, with its in-memory broker, what it does with each project.

It reads a JSON list of cases, and prints a JSON list of answers. Each case runs in a process of its
own, since a worker changes much that is global.
"""

import json
import os
import signal
import sys
import tempfile
import traceback

import celery.apps.worker
import celery.bin.celery
import celery.signals
from celery.concurrency.prefork import TaskPool


def destinations(app):
    """Send each task, and return its name and the queues that then hold a message, by function."""
    found = {}
    with app.connection_for_write() as connection:
        queues = connection.default_channel.queues
        for name, task in app.tasks.items():
            if not name.startswith("celery."):
                task.delay()
                filled = [each for each, messages in queues.items() if not messages.empty()]
                found[task.__name__] = [name, *filled]
                queues.clear()
    return found


def answer(case, reply):
    os.chdir(case["folder"])
    os.environ.update(case["variables"], C_FORCE_ROOT="1", CELERY_BROKER_URL="memory://")
    events = []
    sys.record = events.append  # for the projects' stand-in for torch
    os.register_at_fork(before=lambda: events.append("fork"))

    def describe(worker):
        queues, forks = sorted(worker.app.amqp.queues.consume_from), worker.pool_cls is TaskPool
        reply({"queues": queues, "forks": forks, "tasks": destinations(worker.app)})

    def ready(sender, **_):
        sender.pool.terminate()
        reply({"events": events})

    if case["starts"]:
        celery.signals.worker_ready.connect(ready)
    else:
        celery.apps.worker.Worker.start = describe
    celery.bin.celery.celery(case["words"], auto_envvar_prefix="CELERY", standalone_mode=False)


def in_child(case):
    with tempfile.TemporaryFile("w+") as file:

        def reply(result):
            json.dump(result, file)
            file.flush()
            os.killpg(
                0, signal.SIGKILL
            )  # this process and its pool, which have a group to themselves

        if child := os.fork():
            os.waitpid(child, 0)
            file.seek(0)
            return json.load(file)
        os.setsid()
        os.dup2(2, 1)
        signal.alarm(60)
        try:
            answer(case, reply)
        finally:
            reply({"error": traceback.format_exc()})


if __name__ == "__main__":
    print(json.dumps([in_child(case) for case in json.load(sys.stdin)]))
