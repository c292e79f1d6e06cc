"""Each unit gives plain data, and lists all that it read."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

from labelcheck.checker import check
from labelcheck.config import CONFIG_NAME, PYPROJECT
from labelcheck.data import load_data
from labelcheck.engine import serialisation
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.files.reads import Memo, Reads
from labelcheck.findings import Note
from labelcheck.project import Project
from labelcheck.reasons import Reason, Why
from labelcheck.report import documents
from labelcheck.report.result import result_of
from labelcheck.source import Source, Span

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


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_joins_and_rules_read_no_file(root, monkeypatch):
    first, second = Project.load(root), Project.load(root)
    expected = check(first), first.blind_spots()
    for unit in first.units.finished():
        second.units.adopt(unit)
    asked = set()
    for method in ("kind", "load", "load_bytes"):
        monkeypatch.setattr(second.tree, method, lambda path, *limit: asked.add(path))
    assert (check(second), second.blind_spots()) == expected
    assert asked <= {PYPROJECT}  # which may hold a second configuration


def test_a_file_that_a_unit_could_not_read_is_a_part_of_its_data(project):
    project.write({"Dockerfile": "FROM debian\n", "Makefile": b"all:\0"})
    first, second = Project.load(project.root), Project.load(project.root)
    [spot] = first.blind_spots()
    for unit in serialisation.loads(serialisation.dumps(first.units.finished())):
        second.units.adopt(unit)
    assert (spot.span.path, second.blind_spots()) == ("Makefile", [spot])


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_a_unit_depends_on_no_file_that_it_does_not_list(root):
    project = Project.load(root)
    report(project)
    before = {(unit.kind, unit.key): unit for unit in project.units.finished()}
    for path in project.tree.consulted:
        if project.tree.is_file(path) and path not in (project.manifest_path, CONFIG_NAME):
            emptied = project.edited({path: Source(path, "")})
            with suppress(LabelcheckError):  # nothing is left to check
                report(emptied)
            changed = [
                (unit.kind, unit.key)
                for unit in emptied.units.finished()
                if (old := before.get((unit.kind, unit.key)))
                and path not in old.reads.paths
                and unit.result != old.result
            ]
            assert changed == [], path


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
