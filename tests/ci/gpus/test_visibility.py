"""Which GPUs a process gets, through each layer, and from each kind of grant."""

import pytest

QUEUE = "python3 ci/gpu_task_queue.py"
AMD = "docker run --device /dev/kfd --device /dev/dri"
NO_QUEUE = {"labelcheck.toml": "runners.linux-8gpu = { gpus = 8, slots = 4 }\nexclude = ['ci/**']"}


def message(job, rule):
    (found,) = [each for each in job.findings if each["rule"] == rule]
    return found


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("docker run --gpus all -e NVIDIA_VISIBLE_DEVICES=$GPU_DEVICES i t", "overrides"),
        ("docker run --gpus $GPU_DEVICES i t", "as a count"),
        ("docker run --privileged --gpus device=$GPU_DEVICES i t", "--privileged"),
        ("docker run --gpus device=$GPU_DEVICES -e CUDA_VISIBLE_DEVICES=$GPU_DEVICES i t", "twice"),
        (
            f"{AMD} -e ROCR_VISIBLE_DEVICES=$GPU_DEVICES -e HIP_VISIBLE_DEVICES=$GPU_DEVICES i t",
            "twice",
        ),
        ("CUDA_VISIBLE_DEVICES=$GPU_DEVICES deepspeed --num_gpus 2 t.py", "launcher"),
        ("export CUDA_VISIBLE_DEVICES=$GPU_DEVICES; unset CUDA_VISIBLE_DEVICES; t", "unset"),
        ("export HIP_VISIBLE_DEVICES=$GPU_DEVICES; env -u HIP_VISIBLE_DEVICES t", "unset"),
        ("docker run --gpus all i env NVIDIA_VISIBLE_DEVICES=$GPU_DEVICES t", "not told"),
    ],
)
def test_a_spoilt_grant_is_an_error_that_names_its_cause(job, task, cause):
    found = message(job.script(f"{QUEUE} --task 2 a '{task}'"), "gpus-not-passed")
    assert (found["severity"], cause in found["message"]) == ("error", True)


@pytest.mark.parametrize(
    "task",
    [
        "docker run --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=$GPU_DEVICES i t",
        "docker run --privileged --gpus all -e CUDA_VISIBLE_DEVICES=$GPU_DEVICES i t",
        "docker run --gpus device=$GPU_DEVICES -e CUDA_VISIBLE_DEVICES=0 i t",
        f"{AMD} -e HIP_VISIBLE_DEVICES=$GPU_DEVICES -e CUDA_VISIBLE_DEVICES=$GPU_DEVICES i t",
        "CUDA_VISIBLE_DEVICES=$GPU_DEVICES deepspeed t.py",
        "docker run --gpus device=$GPU_DEVICES i deepspeed --num_gpus 2 t.py",
    ],
)
def test_a_grant_that_arrives(job, task):
    assert job.script(f"{QUEUE} --task 2 a '{task}'").rules == []


def test_following_the_help_of_both_rules_cures_both(job):
    job.script(f"{QUEUE} --task 2 a 'docker run --gpus all i t'")
    (cure,) = {each["cure"] for each in job.findings}
    flags = cure.split("`")[1]
    assert job.script(f"{QUEUE} --task 2 a 'docker run {flags} i t'").rules == []


def test_the_help_names_a_wrappers_own_flag(job):
    wrapper = """
        while [ $# -gt 1 ]; do case $1 in --gpus) ids=$2; shift 2;; *) break;; esac; done
        docker run --gpus all ${ids:+-e CUDA_VISIBLE_DEVICES=$ids} i "$@"
    """
    job.write({"ci/in_box.sh": "ids=\n" + wrapper})
    job.script(f"{QUEUE} --task 2 a 'bash ci/in_box.sh pytest'")
    assert '--gpus "$GPU_DEVICES"' in message(job, "gpus-not-passed")["cure"]
    job.script(f"{QUEUE} --task 2 a 'bash ci/in_box.sh --gpus \"$GPU_DEVICES\" pytest'")
    assert job.rules == []


@pytest.mark.parametrize(
    ("script", "rules"),
    [
        ('docker run --gpus "device=$CUDA_VISIBLE_DEVICES" i t', []),
        ("docker run --gpus all -e CUDA_VISIBLE_DEVICES i t", []),
        ("docker run --device /dev/kfd $(cat /etc/pod/devices) i t", []),
        ("docker run --gpus device=$NVIDIA_VISIBLE_DEVICES -e CUDA_VISIBLE_DEVICES i t", []),
        (
            "docker run --gpus device=$CUDA_VISIBLE_DEVICES -e CUDA_VISIBLE_DEVICES i t",
            ["gpus-not-passed"],
        ),
        (
            "docker run -e CUDA_VISIBLE_DEVICES --gpus device=${CUDA_VISIBLE_DEVICES:-all} i t",
            ["all-gpus-exposed", "gpus-not-passed"],
        ),
        ("unset CUDA_VISIBLE_DEVICES; pytest", ["gpus-not-passed"]),
        ("unset CUDA_VISIBLE_DEVICES; pip list", []),
        ("docker run --gpus all i t", ["all-gpus-exposed", "queue-bypassed"]),
        ("if [ -f big ]; then torchrun --nproc_per_node 16 t.py; fi", []),
    ],
)
def test_a_runners_own_grant(job, script, rules):
    job.write(NO_QUEUE)
    assert job.script(script).rules == rules
    assert all(f["severity"] == "warning" for f in job.findings if f["rule"] == "gpus-not-passed")


@pytest.mark.parametrize(
    "command",
    [
        'docker run --gpus all "$IMAGE" --model x',
        'docker run --gpus all --entrypoint bash "$X" -c pytest',
        "docker run --gpus all ${{ vars.WHICH }} pytest",
    ],
)
def test_an_unknown_image_hides_nothing(job, command):
    assert "queue-bypassed" in job.script(command).rules


@pytest.mark.parametrize(
    ("runner", "flags", "is_found"),
    [("mi300", "", True), ("mi300", "--contain", False), ("a100", "", False)],
)
def test_apptainer_shows_amds_devices(job, runner, flags, is_found):
    job.write({"labelcheck.toml": f"runners.{runner}.slots = 4"})
    job.script(f"apptainer exec {flags} dev.sif pytest", runner=runner)
    assert ("queue-bypassed" in job.rules) is is_found


@pytest.mark.parametrize(
    ("code", "is_work"),
    [
        ("import torch\nprint(torch.__version__, torch.cuda.get_device_name(0))", False),
        ("import venv, subprocess\nvenv.create('v')\nsubprocess.run(['pip', 'list'])", False),
        ("import requests\nrequests.post(URL)", False),
        ("import torch\ntorch.ones(9).cuda()", True),
        ("import subprocess\nsubprocess.run(['pytest'])", True),
        ("from app import train\ntrain()", True),
    ],
)
def test_a_script_is_judged_by_what_it_does(job, code, is_work):
    job.write({"tool.py": code})
    job.script("python tool.py", keys="container: {image: i, options: --gpus all}")
    assert ("queue-bypassed" in job.rules) is is_work


@pytest.mark.parametrize(
    ("script", "is_found"),
    [
        ("docker run --gpus 0 i t", True),
        ("docker run i torchrun t.py", True),
        ("docker run i nvidia-smi", True),
        ("docker run acme/cuda:12 pytest tests/gpu", True),
        ("docker run acme/cuda:12 ./retag", False),
        ("docker run acme/cuda:12 bazel build --config=cuda //app", False),
        ("docker run acme/cuda:12 ./configure --with-cuda", False),
        ("docker run acme/cuda:12 make cuda", False),
        ("docker run acme/cuda:12 cargo test --no-run --features cuda", False),
        ("docker run acme/cuda:12 bazel test --config=cuda //app", True),
        ("docker run acme/cuda:12 make test-gpu", True),
        ("docker run acme/cuda:12 build/solver --gpu", True),
        ("docker run acme/cuda:12 nvcc a.cu", False),
        ("docker run acme/cuda:12 ./gen; docker run --gpus all acme/cuda:12 pytest", False),
        ("docker run $FLAGS acme/cuda:12 pytest", False),
        ("docker run postgres", False),
    ],
)
def test_a_container_that_gets_no_gpu(job, script, is_found):
    job.write({"labelcheck.toml": "runners.a100-box.gpus_by_default = false"})
    assert job.script(script, runner="a100-box").rules == ["container-without-gpu"] * is_found
