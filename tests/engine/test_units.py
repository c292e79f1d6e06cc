"""Each unit gives plain data, and lists all that it read."""

import json
from pathlib import Path

import pytest

from labelcheck.data import load_data
from labelcheck.engine import serialisation
from labelcheck.errors import InputError
from labelcheck.files.disk import DiskTree
from labelcheck.files.reads import Memo, Reads
from labelcheck.findings import Note
from labelcheck.project import Project
from labelcheck.reasons import Reason, Why
from labelcheck.report import documents
from labelcheck.report.result import result_of
from labelcheck.source import Span

FIXTURES = [
    folder
    for folder in sorted((Path(__file__).parents[2] / "fixtures").iterdir())
    if folder.is_dir() and folder.name not in ("scenarios", "records", "history")
]


def report(project):
    return documents.render(result_of(project))


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_results_that_went_through_serialisation_give_the_same_report(root):
    first = Project.load(root)
    expected = report(first)
    second = Project.load(root)
    for unit in serialisation.loads(serialisation.dumps(first.units.finished())):
        second.units.adopt(unit)
    assert report(second) == expected


def test_plain_data_comes_back_with_its_types():
    note = Note(Span("a", 2), "text")
    value = {(1, None): [note, range(2, 4), {1.5}, frozenset("a"), Reason(Why.UNREADABLE), ()]}
    assert repr(serialisation.loads(serialisation.dumps(value))) == repr(value)


@pytest.mark.parametrize("value", [object(), print, b"", [InputError(Span("a"), "cause")]])
def test_other_values_are_refused(value):
    with pytest.raises(TypeError, match="not plain data"):
        serialisation.dumps(value)


@pytest.mark.parametrize(
    "name", ["os:system", "labelcheck.project:Project", "labelcheck.limits:MB"]
)
def test_stored_data_can_name_no_code(name):
    with pytest.raises(TypeError, match="not plain data"):
        serialisation.loads(json.dumps([name, "argument"]))


def test_shared_work_passes_on_what_it_read(project):
    tree = DiskTree(project.write({"a/one": "1"}).root)
    memo, calls = Memo(tree.recorder), []

    def work():
        calls.append(tree.files_under("a/"))
        return tree.read("absent")

    for _ in range(2):
        with tree.recorder.record() as record, pytest.raises(InputError):
            memo.get("key", work)
        assert record.reads() == Reads(paths=("absent",), prefixes=("a/",))
    assert calls == [["a/one"]]


def test_every_reason_has_its_words():
    assert set(load_data("reasons")) == set(Why)
