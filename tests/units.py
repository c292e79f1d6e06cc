"""Runs one unit of a project, and shows what it depended on."""

from typing import Any, NamedTuple


class Analysed(NamedTuple):
    result: Any
    paths: set[str]  # of the files that were read, also by the units that it used


def analysed(project, kind, key):
    with project.tree.recorder.record() as record:
        result = project.unit(kind, key)
    questions = record.reads(enters_units=True).questions
    return Analysed(result, {q.partition(" ")[2] for q in questions if q.startswith("read:")})
