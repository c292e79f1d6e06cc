import json
import os
import shutil
import subprocess
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from jsonschema import Draft202012Validator

from labelcheck.cli.app import main
from labelcheck.files.schema import load_schema
from tests.jobs import OneJob

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


TOOLS_REQUIRED = bool(os.environ.get("LABELCHECK_REQUIRE_TOOLS"))


class Run(NamedTuple):
    status: int
    out: str
    err: str


class Scratch:
    """An empty project in the current folder, and the command line to run on it."""

    def __init__(self, root, capsys):
        self.root = root
        self.capsys = capsys

    def write(self, files):
        """Text is dedented and saved as UTF-8; bytes are saved as they are."""
        for name, content in files.items():
            file = self.root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = dedent(content).removeprefix("\n").encode()
            file.write_bytes(content)
        return self

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self):
        """Commit everything, in a new repository if need be, and give the commit's id."""
        self.git("init", "-q", "--initial-branch=main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments):
        status = main([str(argument) for argument in arguments])
        return Run(status, *self.capsys.readouterr())

    def json(self, *arguments):
        """A command's JSON output, once it has been held against its schema."""
        done = self.run(*arguments, "--format", "json")
        assert done.out, done.err
        document = json.loads(done.out)
        command = arguments[:2] if arguments[0] in ("simulate", "manifest") else arguments[:1]
        Draft202012Validator(load_schema("-".join((*command, "output")))).validate(document)
        return document

    def findings(self, *arguments):
        """Each finding of `check` as "rule path:line"."""
        return _places(self.json("check", *arguments)["findings"])

    def hints(self, *arguments):
        """Each hint of `check` as "rule path:line"."""
        return _places(self.json("check", *arguments)["hints"])

    def reported(self, *arguments):
        """Each finding of `check`, and then each hint, as "rule path:line"."""
        document = self.json("check", *arguments)
        return _places(document["findings"] + document["hints"])


def _places(found):
    return [f"{each['rule']} {each['path']}:{each['line']}" for each in found]


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GIT_", "LABELCHECK_")) or name == "NO_COLOR":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LABELCHECK_DEBUG", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Scratch(root, capsys)


@pytest.fixture
def job(project):
    return OneJob(project)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def tool():
    """Finds a program. Without it a test is skipped, but fails under `.ci/run`."""

    def find(*names):
        found = next(filter(None, map(shutil.which, names)), None)
        if found is None:
            (pytest.fail if TOOLS_REQUIRED else pytest.skip)(f"{names[0]} is not installed")
        return found

    return find
