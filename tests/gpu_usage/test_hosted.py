import pytest

LAUNCH = "torchrun --nproc_per_node=2 train.py\n"


def on_hosted(job, step, files):
    job.write(files)
    return job.steps(f"- {step}", runner="ubuntu-latest")


@pytest.mark.parametrize(
    ("step", "files"),
    [
        ("run: bash ci/a.sh", {"ci/a.sh": "bash ci/b.sh\n", "ci/b.sh": LAUNCH}),
        ("run: ci/train", {"ci/train": "#!/bin/sh\n" + LAUNCH}),
        ("run: make train", {"Makefile": "include a.mk\n", "a.mk": "train:\n\t" + LAUNCH}),
        (f"run: bash ci/wrap.sh {LAUNCH}", {"ci/wrap.sh": '"$@"\n'}),
        ("{run: bash ci/a.sh, env: {TOOL: torchrun}}", {"ci/a.sh": "$TOOL --nproc 2 train.py\n"}),
        ("run: docker run --gpus all acme/dev pytest", {}),
    ],
)
def test_gpu_work_is_found_however_it_is_reached(job, step, files):
    assert on_hosted(job, step, files).rules == ["gpu-job-on-cpu-runner"]


def test_scripts_that_never_speak_of_gpus_are_not_followed(job):
    files = {"ci/a.sh": "bash ci/b.sh\nif then (\n", "ci/b.sh": "# no torchrun\nbash ci/a.sh\n"}
    assert on_hosted(job, "run: bash ci/a.sh", files).listed["allocation"] == "none"
