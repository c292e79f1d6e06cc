"""What a later run takes from the cache, and what makes it start helm again."""

import shutil

import pytest

from labelcheck import limits
from labelcheck.workloads.helm import program
from tests.workloads.charts import FAULTY, TEMPLATE, VERSION, chart, spots


@pytest.fixture
def calls_of(project, monkeypatch):
    """A function that checks the project as a new process would, and lists the calls of helm."""
    calls, run = [], program._run

    def counted(command, files):
        calls.append(command[1])
        return run(command, files)

    def check(files):
        calls.clear()
        program.version_of.cache_clear()
        project.write(files).run("check")
        return list(calls)

    monkeypatch.setattr(program, "_run", counted)
    return check


def test_only_a_changed_rendering_starts_helm(project, helm, calls_of):
    project.write(chart() | chart(folder="other") | {"chart/values-a.yaml": "a: 1"}).commit()
    assert calls_of({}) == ["version", "template", "template", "template"]
    assert calls_of({}) == []
    assert calls_of({"Dockerfile": "FROM debian:12\n", "notes.yaml": "a: 1"}) == []
    assert calls_of({"chart/values-a.yaml": "a: 2"}) == ["template"]
    assert calls_of({"chart/values.yaml": FAULTY}) == ["template", "template"]
    assert project.findings() == [f"invalid-gpu-request {TEMPLATE}:10"]
    assert calls_of({"other/templates/new.yaml": ""}) == ["template"]


def test_installing_or_removing_helm_is_noticed(project, helm, monkeypatch, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    project.write(chart()).commit()
    assert "helm is not on PATH" in spots(project)[0]
    (folder / "helm").symlink_to(helm)
    assert spots(project) == []
    (folder / "helm").unlink()
    assert "helm is not on PATH" in spots(project)[0]


def test_a_wrapper_is_asked_for_its_version_at_every_run(project, fake_helm, calls_of, tmp_path):
    version = tmp_path / "version"
    fake_helm(f'[ "$1" = template ] || cat "{version}"')
    project.write(chart()).commit()
    version.write_text("v3.9.0")
    assert calls_of({}) == ["version"]
    version.write_text("v3.17.0")
    assert calls_of({}) == ["version", "template"]
    assert calls_of({}) == ["version"]
    version.write_text("v4.0.0")
    assert calls_of({}) == ["version", "template"]


def test_a_chart_that_was_stopped_is_tried_again_alone(project, helm, calls_of, monkeypatch):
    monkeypatch.setattr(limits, "HELM_OUTPUT_BYTES", limits.MB)
    project.write(chart('a: {{ repeat 2000000 "x" }}', folder="bad") | chart()).commit()
    assert calls_of({}) == ["version", "template", "template"]
    assert calls_of({}) == ["template"]


def test_a_time_out_is_not_cached(project, fake_helm, monkeypatch, tmp_path):
    fake_helm(f'{VERSION}\n[ -e "{tmp_path}/idle" ] || exec sleep 600')
    project.write(chart()).commit()
    program.version_of(program.find_helm())  # This must not meet the short limit.
    with monkeypatch.context() as patch:
        patch.setattr(limits, "HELM_SECONDS", 0.2)
        assert "ran longer than the limit of 0.2 seconds" in spots(project)[0]
    (tmp_path / "idle").touch()
    assert spots(project) == []


def test_init_offers_to_fail_where_helm_is_missing(project, fake_helm):
    fake_helm("echo v2.0.0")
    project.write(chart()).run("init")
    assert project.run("check").status == 0
    project.write({"labelcheck.toml": project.read("labelcheck.toml").replace("# unv", "unv")})
    assert project.run("check").status == 1
