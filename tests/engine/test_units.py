"""Each unit gives plain data, and lists all that it read."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest

from labelcheck import limits
from labelcheck.checker import check
from labelcheck.config import CONFIG_NAME, PYPROJECT
from labelcheck.data import load_data
from labelcheck.engine import serialisation
from labelcheck.engine.store import UnitStore
from labelcheck.engine.units import Units
from labelcheck.errors import InputError, LabelcheckError
from labelcheck.files.disk import DiskTree
from labelcheck.files.reads import Memo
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


def reloaded(store):
    """A store with the same entries, none of them decoded."""
    return copy.copy(store)


def opened(root, store):
    return Project.of_tree(DiskTree(root), store=store)


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_stored_results_give_the_same_report_without_any_analysis(root):
    store = UnitStore()
    expected = report(opened(root, store))
    before = Units.analysed
    assert report(opened(root, reloaded(store))) == expected
    assert Units.analysed == before


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_joins_and_rules_read_no_text(root):
    store = UnitStore()
    report(opened(root, store))
    second, load, loaded = opened(root, store), DiskTree(root).load, set()
    second.tree.load = lambda path, limit: loaded.add(path) or load(path, limit)
    check(second), second.blind_spots()
    assert loaded <= {PYPROJECT}  # which may hold a second configuration


def test_a_file_that_a_unit_could_not_read_is_a_part_of_its_data(project):
    project.write({"Dockerfile": "FROM debian\n", "Makefile": b"all:\0"})
    store = UnitStore()
    [spot] = opened(project.root, store).blind_spots()
    second = opened(project.root, reloaded(store))
    assert (spot.span.path, second.blind_spots()) == ("Makefile", [spot])


@pytest.mark.parametrize("root", FIXTURES, ids=lambda root: root.name)
def test_a_unit_depends_on_no_file_that_it_does_not_list(root):
    warm, cold = opened(root, UnitStore()), Project.load(root)
    report(warm)
    for path in warm.tree.consulted:
        if warm.tree.is_file(path) and path not in (warm.manifest_path, CONFIG_NAME):
            sides = [each.edited({path: Source(path, "")}) for each in (warm, cold)]
            with suppress(LabelcheckError):  # nothing is left to check
                assert report(sides[0]) == report(sides[1]), path
                results = [side.units.finished() for side in sides]
                assert results[0] == {unit: results[1][unit] for unit in results[0]}, path


def test_a_change_that_leaves_a_result_as_it_was_goes_no_further(project):
    store, ran = UnitStore(), []

    def run(text):
        tree = DiskTree(project.write({"a": text}).root)
        units = Units(tree, store)

        def inner():
            return units.run("inner", None, lambda: tree.read("a").text.strip())

        inner()
        return units.run("outer", None, lambda: ran.append(text) or inner() * 2)

    assert [run("x"), run("x "), run("y")] == ["xx", "xx", "yy"]
    assert ran == ["x", "y"]


def test_equal_values_give_the_same_text():
    shared = ["a", (1, 2)]
    assert serialisation.dumps([shared, shared]) == serialisation.dumps(
        [["a", (1, int("2"))], ["a", (1, 2)]]
    )
    assert repr(serialisation.loads(serialisation.dumps([1, True, 1.0]))) == "[1, True, 1.0]"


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
        serialisation.loads(json.dumps([0, name, "argument", [1, 2]]))


def test_shared_work_passes_on_what_it_read(project):
    tree = DiskTree(project.write({"a/one": "1"}).root)
    memo, calls = Memo(tree.recorder), []

    def work():
        calls.append(tree.files_under("a/"))
        return tree.read("absent")

    for _ in range(2):
        with tree.recorder.record() as record, pytest.raises(InputError):
            memo.get("key", work)
        asked = {f"read:{limits.SOURCE_BYTES} absent", "kind absent", "under a/"}
        assert record.reads().questions == asked
    assert calls == [["a/one"]]


def test_every_reason_has_its_words():
    assert set(load_data("reasons")) == set(Why)
