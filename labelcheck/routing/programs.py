"""Follows a Python program to the call with which it becomes a Celery worker."""

from collections.abc import Mapping

from labelcheck.errors import InputError
from labelcheck.files.tree import Tree, join
from labelcheck.routing.apps import SETTING_WORDS, AppImporter
from labelcheck.routing.command_line import CeleryCall, celery_call
from labelcheck.routing.importing import ProjectHost
from labelcheck.routing.model import AppSource, WorkerCommand
from labelcheck.unknowns import is_known


def program_workers(
    tree: Tree, source: AppSource, variables: Mapping[str, str]
) -> list[tuple[CeleryCall, WorkerCommand]]:
    """Return each command line that a program hands to Celery; none if it cannot be followed."""
    host = ProjectHost(tree, variables, f"{SETTING_WORDS}|worker")
    importer = AppImporter(host, source.roots, source.program)
    try:
        with importer.following(source.program[0]):
            importer.run_program()
    except InputError:
        return []
    folders = (join("", each.lstrip("/")) for each in importer.roots if is_known(each))
    roots = tuple(dict.fromkeys(each for each in folders if each is not None))
    found = []
    for _, words, span in importer.started:
        # Before Celery 5, the first word was the program's name.
        if call := celery_call(words if words[:1] == ["celery"] else ["celery", *words]):
            worker = call.worker(span, variables)
            app = worker.app._replace(name="", roots=roots, program=source.program)
            worker = worker._replace(app=app)
            is_other = call.subcommand != "worker"
            found.append((call, worker._replace(has_unknown_words=True) if is_other else worker))
    return found
