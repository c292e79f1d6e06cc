"""The registry of programs."""

import re

import pytest

from labelcheck.images.from_dockerfile.installers.invocation import known_programs

BASE = "FROM python:3.12-slim\n"


def test_the_documented_installer_needs_no_other_line(checkout, judge, monkeypatch):
    page = (checkout / "docs/architecture.md").read_text().partition("## Adding an installer")[2]
    dockerfile = BASE + "RUN acme add cudf-cu12"
    assert judge(dockerfile) == "cpu"
    monkeypatch.setitem(known_programs(), "acme", None)  # so that it is removed again
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert judge(dockerfile) == "gpu"
    makefile = {"Makefile": "deps:\n\tacme add cudf-cu12\n"}
    assert judge(BASE + "COPY . .\nRUN make deps", makefile) == "gpu"


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("pip install cupy-cuda12x", "unknown"),
        ("/opt/venv/bin/python3.12 -m pip -q install cupy-cuda12x", "unknown"),
        ("uv pip install cupy-cuda12x", "unknown"),
        ("pdm add cupy-cuda12x", "unknown"),
        ("pipenv install cupy-cuda12x", "unknown"),
        ("apk add cuda", "unknown"),
        ("pip install requests", "cpu"),
        ("pip show cupy-cuda12x", "cpu"),
        ("git add cuda", "cpu"),
    ],
)
def test_every_installer_is_noticed_in_an_entry_point(command, verdict, project):
    project.write({"w/Dockerfile": f"{BASE}CMD {command}"})
    assert project.json("explain", "w")["verdict"] == verdict
