"""The checks and exceptions of the rules about jobs that their examples do not reach."""

import pytest

from tests.jobs import WORKFLOW

JOB = "jobs:\n  t:\n    runs-on: gpu\n    steps: [run: pytest]\n"


@pytest.mark.parametrize(
    ("step", "keys", "subject"),
    [
        ("run: ls", "container: {image: i, options: --gpus all}", "the job's container"),
        ("run: ci/gpu_task_queue.py --task 1 unit pytest", "", "task `unit`"),
        ("run: torchrun t.py", "", "`torchrun`"),
    ],
)
def test_each_use_of_a_gpu_on_a_cpu_runner(job, step, keys, subject):
    (finding,) = job.steps(f"- {step}", runner="ubuntu-latest", keys=keys).findings
    assert finding["message"] == f"{subject} needs a GPU, but `ubuntu-latest` has none"


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("ci/gpu_task_queue.py --task 3 unit pytest", "`unit` needs 3 GPUs, but `a100-2gpu` has 2"),
        ("docker run --gpus 3 i pytest", "of `pytest` needs 3 GPUs, but `a100-2gpu` has 2"),
        ("ci/gpu_task_queue.py --task 1 t 'torchrun --nproc 2 t.py'", "but is granted 1"),
        ("docker run --gpus 1 i torchrun --nproc 2 t.py", "but its container has 1"),
        ("torchrun --nproc 3 t.py", "`torchrun` needs 3 GPUs, but `a100-2gpu` has 2"),
    ],
)
def test_each_way_to_need_too_many_gpus(job, script, ending):
    (finding,) = job.script(script, runner="a100-2gpu").findings
    assert finding["rule"] == "too-many-gpus"
    assert finding["message"].endswith(ending)


@pytest.mark.parametrize(("runner", "is_found"), [("linux-8gpu", True), ("g6-16xlarge", False)])
def test_dropping_the_runners_list_is_harmless_on_the_jobs_own_machine(job, runner, is_found):
    job.script("unset CUDA_VISIBLE_DEVICES\npytest", runner=runner)
    assert job.rules == ["gpus-not-passed"] * is_found


@pytest.mark.parametrize(("cancels", "is_found"), [("true", False), ("false", True)])
def test_a_group_with_an_unsettled_name(project, cancels, is_found):
    group = f"concurrency: {{group: '${{{{ vars.G }}}}', cancel-in-progress: {cancels}}}"
    project.write({WORKFLOW: f"on: pull_request\n{group}\n{JOB}"})
    assert project.findings() == [f"superseded-runs {WORKFLOW}:2"] * is_found


def test_another_workflow_may_cancel_superseded_runs(project):
    project.write({WORKFLOW: f"on: pull_request\n{JOB}"})
    assert project.findings() == [f"superseded-runs {WORKFLOW}:1"]
    job = "{runs-on: ubuntu-latest, steps: [uses: styfle/cancel-workflow-action@v1]}"
    project.write({".github/workflows/cancel.yml": f"on: push\njobs:\n  cancel: {job}\n"})
    assert project.findings() == []
