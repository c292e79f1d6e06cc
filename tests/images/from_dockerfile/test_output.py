"""What users see."""

import pytest


@pytest.fixture
def frameworks(project, checkout, monkeypatch):
    monkeypatch.chdir(checkout / "fixtures/frameworks")
    return project


def test_explain_shows_the_reasoning(frameworks, snapshot):
    assert frameworks.run("explain", "workers/segment").out == snapshot


def test_explain_gives_the_same_as_json(frameworks, snapshot):
    document = frameworks.json("explain", "workers/segment")
    assert {key: document[key] for key in ("verdict", "evidence", "cuda", "stages")} == snapshot


def test_a_cpu_build_is_reported_with_its_line_and_its_cure(frameworks, snapshot):
    assert frameworks.run("check").out == snapshot


def test_checking_a_dependency_file_keeps_the_findings_that_rest_on_it(frameworks):
    assert frameworks.findings("workers/segment/environment.yml") == [
        "cpu-framework-in-gpu-image workers/segment/Dockerfile:8"
    ]


def test_missing_libraries_are_reported_with_their_cure(project, snapshot):
    dockerfile = "FROM python:3.12-slim\nRUN pip install onnxruntime-gpu\nLABEL isGPUWorker=true\n"
    assert project.write({"workers/a/Dockerfile": dockerfile}).run("check").out == snapshot


def test_users_text_cannot_drive_the_terminal(project):
    project.write({"Dockerfile": "FROM ubuntu\nRUN pip install -r '\x1b[2Jx.txt'\n"})
    out = project.run("explain", "Dockerfile").out
    assert "\\x1b[2Jx.txt" in out
    assert "\x1b" not in out
