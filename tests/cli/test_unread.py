"""A file that cannot be read is never passed over in silence, and fails the run as a PATH."""

import pytest

from labelcheck import limits

POD = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - {name: a, image: redis}\n"
PROJECT = {
    "Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install . -r r.txt\n",
    "r.txt": "numpy\n",
    "pyproject.toml": "[project]\nname = 'a'\n",
    ".github/workflows/ci.yml": "on: push\njobs: {a: {runs-on: gpu, steps: [run: python t.py]}}\n",
    "t.py": "print(1)\n",
}
BROKEN = {
    "pod.yaml": POD + "\tx: [\n",
    "argo.yaml": POD + 'a: "{{inputs.a}}" # {{b}}\nb: c\n\tx: [\n',
    "compose.yaml": "services:\n  a: {image: redis\n",
    "other/Dockerfile": "FROM\n",
    "docker-bake.hcl": 'target "a" {\n',
    "pyproject.toml": "[project\n",
    "r.txt": b"num\0\0\0py\xff",
    "build.sh": "docker build .\n".encode("utf-16-le"),
    "Makefile": "#" * (limits.SOURCE_BYTES + 1),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_a_blind_spot_and_fails_only_as_a_path(project, name):
    whole = project.write(PROJECT | {name: BROKEN[name]}).json("check", ".")
    assert [spot["path"] for spot in whole["blind_spots"]] == [name]
    assert whole["summary"]["errors"] == 0
    (finding,) = project.findings("Dockerfile", name)
    assert finding.startswith(f"unreadable-file {name}:")
    assert project.run("check", name).status == 1


def test_a_script_that_does_not_parse_fails_as_a_path(project):
    assert project.write(PROJECT | {"t.py": "def\n"}).findings("t.py") == ["unreadable-file t.py:1"]


def test_templates_and_other_yaml_do_not_fail_beside_a_path_that_is_checked(project):
    others = {
        "chart/Chart.yaml": "name: a\n",
        "chart/templates/pod.yaml": POD + "{{- end }}\n",
        "jinja.yaml": POD + "{% endif %}\n",
        "quoted.yaml": POD + 'a: "{{ default "x" .a }}"\n',
        "notes.yaml": "a: [\n",
    }
    assert project.write(PROJECT | others).run("check", "Dockerfile", *others).status == 0
    assert "nothing to check" in project.run("check", "jinja.yaml").err


def test_a_folder_in_which_nothing_parses_does_not_pass(project):
    project.write(PROJECT | {"deploy/pod.yaml": BROKEN["pod.yaml"]})
    assert project.run("check", "deploy").status == 2


def test_yaml_past_the_size_limit_is_a_blind_spot(project, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1000)
    project.write(PROJECT | {"big.yaml": POD + "#" * 1000, "empty.yaml": ""})
    assert [spot["path"] for spot in project.json("check")["blind_spots"]] == ["big.yaml"]


@pytest.mark.parametrize("name", ["workers.csv", "deploy/Workers.txt", "workers.tsv.txt"])
def test_a_manifest_that_a_spreadsheet_renamed_is_a_blind_spot(project, name):
    project.write({name: "name,queue\ncrop,cpu\n", "Dockerfile": "FROM debian\n"})
    assert project.run("check").err == ""
    project.write({"workers/crop/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n"})
    assert f"{name}: not read as the manifest" in project.run("check").err
    assert project.run("check", "--manifest", name).err == ""


def test_a_runner_entry_that_joins_labels_is_a_blind_spot(project):
    workflow = "on: push\njobs:\n  a:\n    runs-on: [gpu, a100]\n    steps: [{run: pytest}]\n"
    project.write({".github/workflows/ci.yml": workflow})
    project.write({"labelcheck.toml": '[runners."gpu+a100"]\ngpus = 4\n'})
    assert "`gpu+a100` joins several labels" in project.run("check").err
    project.write({"labelcheck.toml": "[runners.a100]\ngpus = 4\n"})
    assert project.run("check").err == ""
