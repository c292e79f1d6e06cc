"""Pipfile.lock, and the tools that install it."""

import json

import pytest

START = "FROM python:3.12-slim\nWORKDIR /app\nCOPY . .\nRUN "
INDEX = "https://download.pytorch.org/whl/cpu"
SOURCES = [{"name": "main", "url": "https://example.com/simple"}, {"name": "cpu", "url": INDEX}]
CUPY = {"cupy-cuda12x": {"version": "==13.3.0", "index": "main"}}


def lock(**categories):
    return {"Pipfile.lock": json.dumps({"_meta": {"sources": SOURCES}, **categories}, indent=1)}


def verdict(assess, command, files):
    return assess(START + command, files).verdict


@pytest.mark.parametrize(
    "command",
    [
        "micropipenv install",
        "mkdir src && cd src && python -m micropipenv install --deploy -- --no-cache-dir",
        "micropipenv requirements > r.txt && pip install -r r.txt",
        "pipenv sync",
        "pipenv install --system --deploy",
        "pipenv install",
        "pipenv requirements > r.txt && pip install -r r.txt",
    ],
)
def test_the_lock_is_read(assess, command):
    files = {"Pipfile": '[packages]\nin-house = "*"\n', **lock(default=CUPY)}
    assert verdict(assess, command, files) == "gpu"


@pytest.mark.parametrize(
    ("command", "category", "expected"),
    [
        ("pipenv sync", "develop", "cpu"),
        ("pipenv sync --dev", "develop", "gpu"),
        ("micropipenv install --dev", "develop", "gpu"),
        ("pipenv sync --categories 'packages fast'", "fast", "gpu"),
        ("pipenv sync --categories fast", "default", "cpu"),
    ],
)
def test_categories(assess, command, category, expected):
    assert verdict(assess, command, lock(**{category: CUPY})) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [("install", "cpu"), ("install --skip-lock", "cpu"), ("install --ignore-pipfile", "gpu")],
)
def test_a_changed_pipfile_outranks_its_lock(assess, command, expected):
    files = {"Pipfile": '[packages]\nonnxruntime = "*"\n', **lock(default=CUPY)}
    assert verdict(assess, f"pipenv {command}", files) == expected


@pytest.mark.parametrize(("entry", "expected"), [({"index": "cpu"}, "cpu"), ({}, "unknown")])
def test_a_package_comes_from_its_index_or_else_the_first(assess, entry, expected):
    files = lock(default={"torch": {"version": "==2.4.1", **entry}})
    assert verdict(assess, "micropipenv install", files) == expected


@pytest.mark.parametrize(("option", "expected"), [("", "cpu"), ("--method requirements", "gpu")])
def test_micropipenv_prefers_the_lock(assess, option, expected):
    files = {"requirements.txt": "cupy-cuda12x\n", **lock(default={})}
    assert verdict(assess, f"micropipenv install {option}", files) == expected


@pytest.mark.parametrize("files", [{}, {"Pipfile.lock": "{"}, {"Pipfile.lock": "[" * 10_000}])
def test_a_missing_or_broken_lock_is_unread(assess, files):
    assert assess(START + "micropipenv install", files).has_unread


def test_a_cuda_torch_in_a_rocm_images_lock_is_reported(project):
    dockerfile = "FROM rocm/dev-ubuntu-22.04:6.1\nCOPY Pipfile.lock .\nRUN micropipenv install\n"
    project.write({"Dockerfile": dockerfile, **lock(default={"torch": {"version": "==2.4.1"}})})
    assert [each.split()[0] for each in project.findings()] == ["wrong-vendor-build"]
