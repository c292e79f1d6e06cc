"""GPU work on a CPU runner is an error only where the lack of a GPU must fail the job."""

import pytest

RULE = ["gpu-job-on-cpu-runner"]
FILES = {"t.py": 'init_process_group("nccl")\n', "gpu.sh": "docker run --gpus all i pytest\n"}


def on_hosted(job, script):
    job.write(FILES)
    return job.script(script, runner="ubuntu-latest")


@pytest.mark.parametrize(
    "script",
    [
        "torchrun fetched/train.py",
        "apptainer exec --nv dev.sif pytest",
        "docker run --gpus all i pytest || docker run i pytest",
        "cd . && torchrun t.py || python t.py",
        "if docker run --gpus all i pytest; then echo found; fi",
        "bash gpu.sh || echo skipped",
    ],
)
def test_work_that_may_do_without_a_gpu_is_a_hint(job, script):
    assert (on_hosted(job, script).rules, job.hinted) == ([], RULE)
    assert on_hosted(job, f"nvidia-smi; {script}").rules == RULE


@pytest.mark.parametrize(
    "script",
    [
        "torchrun t.py",
        "torchrun fetched/train.py --device cuda",
        "apptainer exec --nv dev.sif torchrun $PWD/t.py",
        "cd . && docker run --gpus all i pytest",
        "bash gpu.sh",
    ],
)
def test_work_that_cannot_is_a_finding(job, script):
    assert on_hosted(job, script).rules == RULE
