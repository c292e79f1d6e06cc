"""A cause is shown once, with a count of what it reaches."""

import pytest

CUDA = "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n"
WORKERS = 200


def fleet(base, own):
    files = {f"workers/w{at}/Dockerfile": f"FROM acme/base\n{own}" for at in range(WORKERS)}
    return files | {"base/Dockerfile": base, "build.sh": "docker build -t acme/base base\n"}


@pytest.mark.parametrize("format", ["text", "github"])
@pytest.mark.parametrize(
    ("base", "own", "words"),
    [
        (CUDA + "RUN pip install jax\n", 'LABEL isGPUWorker="true"\n', "this cause affects"),
        (CUDA, 'LABEL isGPUWorker="false"\n', "this cause affects"),
        (CUDA + "LABEL isGPUWorker=Yes\n", "", "this cause affects"),
        (CUDA, "", "the same fault is in"),
        (CUDA, "LABEL isGPUWorker=Yes\n", "the same fault is in"),
    ],
)
def test_a_shared_base_or_a_habit_is_shown_once(project, format, base, own, words):
    out = project.write(fleet(base, own)).run("check", "--format", format).out
    assert out.count("\n") < 30
    places = len(project.findings())  # A base that has a label is a worker too.
    assert places >= WORKERS
    assert f"{words} {places} places" in out
    assert out.endswith("s, from 1 cause.\n")
    assert project.run("check", "--format", format, "--all").out.count("\n") > WORKERS


def test_a_few_findings_that_are_alike_are_each_shown(project):
    project.write({f"workers/w{at}/Dockerfile": CUDA for at in range(5)})
    assert project.run("check").out.count("error[missing-label]") == 5


def test_a_path_shows_its_own_finding_in_full(project):
    out = project.write(fleet(CUDA, "")).run("check", "workers/w150").out
    assert "--> workers/w150/Dockerfile:1:" in out
