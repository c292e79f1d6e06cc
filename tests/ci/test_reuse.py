"""The units about workflows are analysed again only when something that they used has changed."""

import pytest

from labelcheck.engine.units import Units

FILTERED = """\
on: {pull_request: {paths: ["**/*.cu"]}}
jobs:
  build: {runs-on: ubuntu-latest, steps: [{run: echo}]}
  test: {needs: build, runs-on: [self-hosted, gpu], steps: [{run: bash t.sh}]}
  gate: {needs: test, runs-on: ubuntu-latest, steps: [{run: echo}]}
"""
GROUPED = """\
on: push
jobs:
  test:
    runs-on: [self-hosted, gpu]
    strategy: {matrix: {n: [1, 2]}}
    concurrency: {group: g, cancel-in-progress: true}
    steps: [{run: pytest}]
"""
KINDS = {"group edit", "path filter", "overlaps", "failures"}


@pytest.fixture
def kinds_after(project, monkeypatch):
    """Gives the kinds of unit that a check analyses after some files have been written."""
    kinds, run = set(), Units.run

    def counted(self, kind, key, analyse):
        return run(self, kind, key, lambda: kinds.add(kind) or analyse())

    def after(files):
        kinds.clear()
        project.write(files).run("check")
        return kinds & KINDS

    monkeypatch.setattr(Units, "run", counted)
    project.git("init", "-q")
    files = {".github/workflows/a.yml": FILTERED, ".github/workflows/b.yml": GROUPED}
    assert after(files | {"src/a.cu": "", "t.sh": "pytest"}) == KINDS
    return after


def test_a_new_file_costs_none(kinds_after):
    assert kinds_after({"docs/notes.md": "", "src/b.cu": ""}) == set()


def test_another_script_of_the_same_name_is_noticed(kinds_after):
    assert kinds_after({"ci/t.sh": "twine upload dist/*"}) == {"group edit"}


def test_a_filter_is_matched_again_when_its_file_goes(project, kinds_after):
    (project.root / "src/a.cu").unlink()
    assert kinds_after({}) == {"path filter"}
    assert kinds_after({"lib/a.cu": ""}) == {"path filter"}
    assert project.findings("--select", "stale-path-filter") == []


def test_an_edit_of_another_workflow_costs_none(kinds_after):
    other = "on: push\njobs: {lint: {runs-on: ubuntu-latest, steps: [{run: ruff}]}}"
    assert kinds_after({".github/workflows/c.yml": other}) == set()
