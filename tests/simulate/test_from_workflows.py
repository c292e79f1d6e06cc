"""`simulate queue` with no scenario."""

import pytest

from labelcheck.files.yamlfile import parse_yaml
from labelcheck.source import Source

CI = """
    on: push
    jobs:
      tests:
        runs-on: big
        strategy: {matrix: {folder: [unit, ops]}}
        steps:
          - run: python ci/gpu_task_queue.py --install git ${{ matrix.folder }}:2 all:8
          - {if: always(), run: ci/release_gpus.sh}
      report:
        runs-on: ubuntu-latest
        needs: tests
        steps: [{run: echo passed}]
      perf:
        runs-on: big
        needs: report
        steps: [{run: ci/acquire_gpus.sh 4}]
      cloud:
        runs-on: linux-${{ matrix.gpus }}gpu
        strategy: {max-parallel: 1, matrix: {gpus: [1, 2]}}
        steps: [{run: pytest}]
"""
CALLER = "on: push\njobs:\n  nightly: {uses: ./.github/workflows/called.yml}\n"
CALLED = """
    on: workflow_call
    jobs:
      first: {runs-on: big, steps: [{run: ci/acquire_gpus.sh 1}]}
      second: {runs-on: big, needs: first, steps: [{run: ci/acquire_gpus.sh 2}]}
"""


@pytest.fixture
def ci(project):
    scripts = ("gpu_task_queue.py", "acquire_gpus.sh", "release_gpus.sh")
    project.write({f"ci/{name}": "\n" for name in scripts})
    return project.write({"labelcheck.toml": "[runners.big]\ngpus = 8\nslots = 3\n"})


def saved_jobs(ci):
    done = ci.json("simulate", "queue", "--write-scenario", "saved.yaml")
    assert done["assumptions"]
    assert ci.json("simulate", "queue", "saved.yaml") == done | {"assumptions": []}
    (load,) = parse_yaml(Source("saved.yaml", ci.read("saved.yaml"))).plain()["load"]
    return {
        job["name"]: (job["allocator"], [task["gpus"] for task in job["tasks"]], job.get("needs"))
        for job in load["jobs"]
    }


def test_matrices_needs_allocators_and_sizes_come_from_the_workflows(ci):
    assert saved_jobs(ci.write({".github/workflows/ci.yml": CI})) == {
        "ci/tests (unit)": ("queue", [2, 8], None),
        "ci/tests (ops)": ("queue", [2, 8], None),
        "ci/perf": ("legacy", [4], ["ci/tests (unit)", "ci/tests (ops)"]),
        "ci/cloud (1)": ("none", [1], None),
        "ci/cloud (2)": ("none", [2], None),
    }


def test_a_called_workflow_runs_once_for_its_caller(ci):
    ci.write({".github/workflows/main.yml": CALLER, ".github/workflows/called.yml": CALLED})
    assert saved_jobs(ci) == {
        "main/nightly/first": ("legacy", [1], None),
        "main/nightly/second": ("legacy", [2], ["main/nightly/first"]),
    }


def test_text_states_the_assumptions(ci, snapshot):
    done = ci.write({".github/workflows/ci.yml": CI}).run("simulate", "queue")
    assert (done.status, done.err) == (0, "")
    assert done.out == snapshot


def test_a_project_with_no_gpu_job_has_nothing_to_run(ci):
    done = ci.run("simulate", "queue")
    assert (done.status, done.out) == (2, "")
    assert "no GPU job" in done.err


def test_a_pool_that_got_no_job_has_no_figures(project):
    job = "on: {}\njobs:\n  t: {{runs-on: {}, steps: [{{run: pytest}}]}}\n"
    events = {"a100": "push", "h100": "push", "l4": "workflow_dispatch"}
    project.write({f".github/workflows/{k}.yml": job.format(on, k) for k, on in events.items()})
    out = project.run("simulate", "queue").out
    assert [label for label in events if f"pool {label}:" in out] == ["a100", "h100"]
