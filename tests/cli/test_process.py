"""What only a real process shows: terminals, pipes, locales and start-up."""

import os
import pty
import subprocess
import sys

import pytest

from labelcheck import __version__
from labelcheck.cli.app import main

COMMAND = [sys.executable, "-m", "labelcheck"]
UNLABELLED = {"workers/é/Dockerfile": "FROM debian\n"}


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(project, environment, coloured):
    project.write(UNLABELLED)
    reader, writer = pty.openpty()
    subprocess.run(
        [*COMMAND, "check"], stdout=writer, env={**os.environ, "TERM": "xterm", **environment}
    )
    output = os.read(reader, 4096)
    os.close(reader), os.close(writer)
    assert b"missing-label" in output
    assert (b"\x1b[" in output) is coloured


def test_a_closed_pipe_ends_quietly(project):
    project.write(UNLABELLED)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_is_one_line(project):
    project.write(UNLABELLED)
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*COMMAND, "check"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "labelcheck: error: cannot write the results: No space left on device\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "--format", "json"],
        ["check", "workers/é", "--format", "sarif"],
        ["fix", "--format", "json"],
    ],
)
def test_an_ascii_locale_gives_the_same_findings(project, arguments):
    files = {
        "workers/é/Dockerfile": "FROM debian\n",
        "workers/ü/Dockerfile": "FROM debian\n",
        ".gitignore": "ü\n",
        "labelcheck.toml": "manifest = 'größe.tsv'",
        "größe.tsv": "name\tqueue\né\tcpu\n",
    }
    project.write(files).commit()
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, env=ascii_only)
    assert b"Dockerfile" in done.stdout
    assert done.stdout.decode() == project.write(files).run(*arguments).out


def test_a_plain_check_imports_nothing_that_it_does_not_need(project):
    project.write(UNLABELLED)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "check"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "labelcheck.checker" in imported
    assert not imported & {"jsonschema", "simpy", "rich", "ruamel.yaml", "tree_sitter"}


def test_version(project):
    assert project.run("--version") == (0, f"labelcheck {__version__}\n", "")


def test_completion_offers_rule_names(project, monkeypatch):
    for name, value in (("COMP_WORDS", "labelcheck rules missing-l"), ("COMP_CWORD", "2")):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("_LABELCHECK_COMPLETE", "complete_bash")
    assert project.run().out.split() == ["missing-label"]


def test_a_fault_of_our_own_is_not_a_traceback(project, monkeypatch, capsys):
    monkeypatch.delenv("LABELCHECK_DEBUG")
    monkeypatch.setattr("labelcheck.cli.options.marked_root", lambda paths: 1 / 0)
    assert main(["check"]) == 2
    assert capsys.readouterr().err.startswith("labelcheck: internal error: ZeroDivisionError")
