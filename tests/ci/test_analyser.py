"""Each workflow is a unit: plain data that depends only on the files that it read."""

import pytest

from labelcheck.checker import check
from labelcheck.ci.gpus import scripts
from labelcheck.engine import serialisation
from labelcheck.project import Project
from labelcheck.reasons import Why
from tests.units import analysed

FIRST, SECOND = ".github/workflows/a.yml", ".github/workflows/b.yml"


def workflow(step, runner="gpu"):
    return f"on: push\njobs:\n  test:\n    runs-on: {runner}\n    steps: [{step}]\n"


def units(project):
    loaded = Project.load(project.root)
    return {path: analysed(loaded, "workflow", (path, None)) for path in loaded.workflows.paths}


@pytest.mark.parametrize(
    ("step", "runner", "read"),
    [
        ("run: bash outer.sh", "gpu", "inner.sh"),
        ("run: bash outer.sh", "ubuntu-latest", "inner.sh"),
        ("run: python main.py", "gpu", "helper.py"),
        ("uses: ./act", "gpu", "act/action.yml"),
    ],
)
def test_each_workflow_lists_the_files_that_both_use(project, step, runner, read):
    project.write(
        {
            FIRST: workflow(step, runner),
            SECOND: workflow(step, runner),
            "outer.sh": "bash inner.sh",
            "inner.sh": "pytest",
            "main.py": "import helper",
            "helper.py": "import torch",
            "act/action.yml": "runs: {steps: [run: pytest]}",
        }
    )
    found = units(project)
    assert read in found[SECOND].paths
    assert FIRST not in found[SECOND].paths


def test_a_script_that_two_workflows_call_is_followed_once(project, monkeypatch):
    followed, follow = [], scripts._follow

    def spy(host, budget, given, script, start):
        followed.append(script.text)
        return follow(host, budget, given, script, start)

    monkeypatch.setattr(scripts, "_follow", spy)
    both = dict.fromkeys((FIRST, SECOND), workflow("run: bash test.sh"))
    found = units(project.write({**both, "test.sh": "source env.sh", "env.sh": "pytest"}))
    assert followed.count("source env.sh") == 1
    assert "env.sh" in found[SECOND].paths


def test_a_limit_is_reached_whatever_was_analysed_before(project, monkeypatch):
    monkeypatch.setattr("labelcheck.limits.WORKFLOW_SCRIPT_STEPS", 1000)
    steps = "{run: bash one.sh}, {run: bash two.sh}"
    project.write({"one.sh": "ls\n" * 200, "two.sh": "ls\n" * 200, SECOND: workflow(steps)})
    alone = units(project)[SECOND].result
    found = units(project.write({FIRST: workflow("run: bash one.sh")}))
    assert found[FIRST].result.legs[FIRST, "test"][0].trace.gaps == []
    assert alone.legs[SECOND, "test"][0].trace.gaps[0].reason.why is Why.LIMIT_REACHED
    assert found[SECOND].result == alone


@pytest.mark.parametrize("step", ["uses: ./act", "run: bash large.sh"])
def test_each_workflow_has_the_fault_of_a_file_that_both_use(project, step):
    project.write({"act/action.yml": "name: x", "large.sh": b"#" * 2_200_000})
    found = units(project.write({FIRST: workflow(step), SECOND: workflow(step)}))
    assert found[FIRST].result.faults == found[SECOND].result.faults != []


def test_calls_groups_builds_and_edits_are_plain_data(job):
    job.write(
        {
            FIRST: """
            on: pull_request
            jobs:
              call: {uses: ./.github/workflows/b.yml, concurrency: "${{ github.ref }}"}
              take:
                runs-on: linux-8gpu
                steps:
                  - uses: docker/build-push-action@v6
                  - run: ci/acquire_gpus.sh 2
                  - run: docker run --gpus all image pytest ${{ github.head_ref }}
            """,
            SECOND: workflow("run: bash $SCRIPT").replace("push", "workflow_call"),
        }
    )
    loaded = Project.load(job.project.root)
    check(loaded)
    finished = loaded.units.finished()
    assert {"workflow", "group edit", "queue edit"} <= {kind for kind, _ in finished}
    assert serialisation.loads(serialisation.dumps(finished)) == finished
