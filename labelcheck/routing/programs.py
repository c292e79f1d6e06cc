"""Follows a Python program to the call with which it becomes a Celery worker, or starts one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from labelcheck.analysis.facts import Answer
from labelcheck.analysis.python.process import Python
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.routing.apps import SETTING_WORDS, AppImporter
from labelcheck.routing.command_line import CeleryCall, celery_call
from labelcheck.routing.importing import ProjectHost
from labelcheck.routing.model import AppSource, WorkerCommand
from labelcheck.source import Span


class Child(NamedTuple):
    """A process that a program starts."""

    words: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]  # those that the program sets
    span: Span


class Program(NamedTuple):
    calls: list[tuple[CeleryCall, WorkerCommand]]  # the command lines that it hands to its app
    children: list[Child]


class _ProgramHost(ProjectHost):
    def __init__(self, tree: Tree, variables: Mapping[str, str]) -> None:
        super().__init__(tree, variables, f"{SETTING_WORDS}|worker")
        self.children: dict[Child, None] = {}

    def started(self, words: Sequence[str], env: Mapping[str, str], python: Python) -> Answer:
        variables = tuple((name, value) for name, value in env.items() if name.isidentifier())
        self.children[Child(tuple(words), variables, python.here().span)] = None
        return super().started(words, env, python)


def follow_program(tree: Tree, source: AppSource, variables: Mapping[str, str]) -> Program:
    """Return what a program starts; nothing if it cannot be followed."""
    host = _ProgramHost(tree, variables)
    importer = AppImporter(host, source.roots, source.program)
    try:
        with importer.following(source.program[0]):
            importer.run_program()
    except InputError:
        return Program([], [])
    calls = []
    for _, words, span in importer.started:
        # Before Celery 5, the first word was the program's name.
        if call := celery_call(words if words[:1] == ["celery"] else ["celery", *words]):
            worker = call.worker(span, variables)
            app = worker.app._replace(name="", roots=importer.project_roots, program=source.program)
            worker = worker._replace(app=app)
            is_other = call.subcommand != "worker"
            calls.append((call, worker._replace(has_unknown_words=True) if is_other else worker))
    return Program(calls, list(host.children))
