import pytest

from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.wrappers import unwrap, wrapper_table


def prefix_for(program):
    """Return a call of a wrapper with one of its flags, and with its own operands."""
    entry = wrapper_table()[program]
    special = {flag for key in ("directory", "input") for flag in entry.get(key, "").split()}
    flags = [flag for flag in entry.get("valued", "").split() if flag not in special]
    words = [program, *entry.get("subcommand", "").split()]
    if flags:
        words += [flags[0], "base"]
    return " ".join(words + ["1"] * entry.get("operands", 0))


@pytest.mark.parametrize("program", wrapper_table())
def test_every_host_sees_through_every_wrapper(project, program):
    prefix = prefix_for(program)
    base = "FROM python:3.12\n"
    project.write(
        {
            "run/Dockerfile": f"{base}RUN {prefix} pip install cupy-cuda12x\n",
            "entry/Dockerfile": f"{base}RUN pip install torch --index-url "
            "https://download.pytorch.org/whl/cpu\n"
            f"LABEL isGPUWorker=false\nCOPY app.py /\nCMD {prefix} python /app.py\n",
            "entry/app.py": "import torch\ntorch.zeros(1).cuda()\n",
            "built/Dockerfile": base,
            "build.sh": f"{prefix} docker build -t by-script built\n",
            "Makefile": f"image:\n\t{prefix} docker build -t by-make built\n",
            ".github/workflows/ci.yml": f"""
                on: push
                jobs:
                  image:
                    runs-on: ubuntu-latest
                    steps:
                      - uses: actions/checkout@v4
                      - run: {prefix} docker build -t by-step built
                  train:
                    runs-on: ubuntu-latest
                    steps:
                      - run: {prefix} torchrun --nproc_per_node=2 train.py --device cuda
                """,
        }
    )

    images = project.run("images", "--format", "json").out
    findings = project.run("check").out

    assert "cupy-cuda12x" in project.run("explain", "run/Dockerfile").out.replace(prefix, "")
    assert "app.py:2" in findings
    assert all(name in images for name in ("by-script", "by-make", "by-step"))
    # A scheduler sends the work to another machine.
    assert ("torchrun" in findings) != unwrap(prefix.split()).is_remote


@pytest.mark.parametrize(
    ("line", "words", "env", "cwd"),
    [
        ("sudo -u app A=1 ls -l", "ls -l", {"A": "1"}, "/w"),
        ("env -C sub -- A=1 ls", "ls", {"A": "1"}, "/w/sub"),
        ("/usr/bin/tini -s -- ls", "ls", {}, "/w"),
        ("uv --directory sub run --extra gpu -m app", "python -m app", {}, "/w/sub"),
        ("mpirun -np 2 -x A=1 -x B ls", "ls", {"A": "1"}, "/w"),
        ("mpirun --mca a b -mca c d -np 2 ls", "ls", {}, "/w"),
        ("flock -w 5 lock --command ls", "sh -c ls", {}, "/w"),
        ("srun --pty -p gpu ls", "ls", {}, "/w"),
    ],
)
def test_the_command_behind_a_wrapper(line, words, env, cwd):
    inner = inner_of(line)
    assert (" ".join(inner.words), inner.env, inner.cwd) == (words, env, cwd)
    assert len(inner.extents) == len(inner.words)


@pytest.mark.parametrize("line", ["env", "exec", "flock 9", "timeout", "uv run", "command -v ls"])
def test_a_wrapper_that_runs_nothing(line):
    assert inner_of(line) is None


@pytest.mark.parametrize("line", ["", "ls", "uv", "uv pip install run", "conda create -n run"])
def test_what_is_no_wrapper(line):
    assert unwrap(line.split()) is None


def inner_of(line):
    words = tuple(line.split())
    command = Command(words, ((0, 0),) * len(words), Script(line, None), {}, "/w")
    return unwrap(words).inner(command)
