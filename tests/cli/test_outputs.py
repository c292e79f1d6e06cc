"""An output replaces only an earlier output of its kind."""

import os

import pytest

from labelcheck import checker

FILES = {
    "workers/a/Dockerfile": "FROM python:3.12\nCOPY r.txt .\nRUN pip install -r r.txt\n",
    "workers/a/r.txt": "numpy\n",
    "tests/Dockerfile": "FROM debian\n",
    "workers.tsv": "name\tqueue\na\tcpu\n",
    "labelcheck.toml": "fail_on = 'error'\n",
    ".env": "TOKEN=1\n",
    "index.html": "<!doctype html>\n<title>GPU queue: our notes</title>\n",
    "other.sarif": '{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "other"}}}]}',
    "other.json": '[{"description": "", "check_name": "E501", "fingerprint": "", '
    '"severity": "minor", "location": {}}]',
    "notes.txt": "To do\nChecked 1 image (0 could not be judged): no findings.\n",
    ".github/workflows/ci.yml": "on: push\njobs: {a: {runs-on: gpu, steps: [run: bash t.sh]}}\n",
    "t.sh": "true\n",
}
WRITERS = {
    "page": ["simulate", "dispatch", "--html"],
    "scenario": ["simulate", "dispatch", "--write-scenario"],
    "report": ["check", "--format=json", "--output"],
    "baseline": ["check", "--update-baseline", "--baseline"],
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_file_of_the_users_is_replaced(project, writer):
    project.write(FILES)
    for name, text in FILES.items():
        done = project.run(*WRITERS[writer], name)
        assert (done.status, project.read(name)) == (2, text)
        assert "will not overwrite" in done.err


@pytest.mark.parametrize("writer", WRITERS)
def test_an_earlier_output_is_replaced(project, writer):
    project.write({**FILES, "out.yaml": ""})  # as mktemp leaves it
    assert project.run(*WRITERS[writer], "out.yaml").status < 2
    first = project.read("out.yaml")
    project.write({"workers/b/Dockerfile": "FROM debian\n"})
    assert project.run(*WRITERS[writer], "out.yaml").status < 2
    assert project.read("out.yaml") != first


@pytest.mark.parametrize("writer", WRITERS)
def test_the_root_is_left_only_by_name_and_not_by_a_link(project, writer):
    project.write({**FILES, "../outside/mine": ""})
    os.symlink("../outside/mine", "file")
    os.symlink("../outside", "folder")
    for name in ("file", "folder/new"):
        assert "a link points outside" in project.run(*WRITERS[writer], name).err
    assert (os.listdir("../outside"), project.read("file")) == (["mine"], "")
    assert project.run(*WRITERS[writer], "../outside/new").status < 2
    assert project.read("../outside/new")


@pytest.mark.parametrize("first", WRITERS)
def test_an_output_of_another_kind_is_not_replaced(project, first):
    project.write(FILES).run(*WRITERS[first], "out")
    written = project.read("out")
    for second in WRITERS.keys() - {first}:
        assert (project.run(*WRITERS[second], "out").status, project.read("out")) == (2, written)


@pytest.mark.parametrize("format", ["text", "json", "github", "sarif", "gitlab"])
def test_a_report_is_recognised_in_every_format(project, checkout, format):
    for fixture in ("imaging", "workloads", "gpu-ci-before", "gpu-ci-after", "imaging"):
        root = checkout / "fixtures" / fixture
        done = project.run("check", "--root", root, "--format", format, "--output", "out")
        assert done.status < 2, done.err


@pytest.mark.parametrize("edit", ["# mine\n{}", "{}# mine\n", "{}\n"])
def test_an_edited_scenario_is_not_replaced(project, edit):
    project.write(FILES).run(*WRITERS["scenario"], "s.yaml")
    edited = edit.format(project.read("s.yaml"))
    done = project.write({"s.yaml": edited.encode()}).run(*WRITERS["scenario"], "s.yaml")
    assert (done.status, project.read("s.yaml")) == (2, edited)


def test_a_scenario_with_no_checksum_is_replaced_if_nothing_is_lost(project):
    project.write(FILES).run(*WRITERS["scenario"], "s.yaml")
    written = project.read("s.yaml")
    project.write({"s.yaml": written[: written.rindex("# labelcheck")].encode()})
    assert project.run(*WRITERS["scenario"], "s.yaml").status < 2
    assert project.read("s.yaml") == written


def test_two_outputs_need_two_files(project):
    done = project.write(FILES).run(*WRITERS["page"], "out", "--write-scenario", "out")
    assert (done.status, os.path.exists("out")) == (2, False)


def test_a_baseline_that_changed_during_the_run_is_left_alone(project, monkeypatch):
    def check(*arguments, real=checker.run_rules):
        project.write({"b.json": "theirs"})
        return real(*arguments)

    monkeypatch.setattr(checker, "run_rules", check)
    done = project.write(FILES).run(*WRITERS["baseline"], "b.json")
    assert (done.status, project.read("b.json")) == (2, "theirs")


def test_a_saved_report_is_the_one_that_would_be_shown(project):
    shown = project.write(FILES).run("check", "--format=sarif")
    saved = project.run("check", "--format=sarif", "--output=r.sarif")
    assert (saved, project.read("r.sarif")) == (shown._replace(out=""), shown.out)
