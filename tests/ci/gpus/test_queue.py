"""Calls of the queue, what its tasks do with their GPUs, and giving them back."""

import pytest

QUEUE = "python3 ci/gpu_task_queue.py"
UNTOLD = ["all-gpus-exposed", "gpus-not-passed"]
DISPATCH = "{workflow_dispatch: {inputs: {a: {default: x}, n: {type: number, default: 16}}}}"


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "--install git",
        "--task 0 a b",
        "--task -1 a b",
        "--task 1.5 a b",
        "--task 2 a",
        "--task 2 a ''",
        "--task a 2 b",
        "--install git unit:x",
        "--install git unit",
        "--install unit:2",
        "unit:2 --task 1 a b",
    ],
)
def test_invalid_calls(job, arguments):
    assert job.script(f"{QUEUE} {arguments}").rules == ["invalid-queue-call"]


@pytest.mark.parametrize(
    "arguments",
    [
        "--install=git a:1 b:8 --task 2 c d",
        "$TASKS",
        '--task "$N" a b',
        "--install $HOW a:${{ vars.N }}",
        "--help",
        "a:1 --install git",
        "--install git a:{1,2}",
    ],
)
def test_valid_or_unsettled_calls(job, arguments):
    assert job.script(f"{QUEUE} {arguments}").rules == []


def test_tasks_gathered_in_an_array(job):
    job.script(f'for n in 8 2; do all+=(--task $n "on $n" true); done; {QUEUE} "${{all[@]}}"')
    assert job.listed["legs"][0]["tasks"] == [
        {"name": "on 8", "ranks": 8},
        {"name": "on 2", "ranks": 2},
    ]


@pytest.mark.parametrize(
    ("task", "rules"),
    [
        ("docker run --gpus device=$GPU_DEVICES img pytest", []),
        ("docker run --gpus all -e GPU_DEVICES img pytest", []),
        ("docker run --gpus device=$GPU_DEVICES -e CUDA_VISIBLE_DEVICES=0 img pytest", []),
        ("docker run --gpus all $MORE_FLAGS acme/img pytest", []),
        ("docker run --gpus all --env-file .env img pytest", []),
        ("docker run --gpus all img pip list", []),
        ("docker run img pytest", []),
        ("torchrun --nproc_per_node 2 t.py --nproc_per_node 64", []),
        ("ROCR_VISIBLE_DEVICES=$GPU_DEVICES apptainer exec --rocm a.sif pytest", []),
        ("apptainer exec --rocm --env HIP_VISIBLE_DEVICES=$GPU_DEVICES a.sif pytest", []),
        ('if [ -z "$GPU_DEVICES" ]; then ci/acquire_gpus.sh 2; fi', []),
        ("docker run -d --name c --gpus all img; docker exec -e GPU_DEVICES c pytest", []),
        ("docker run --gpus 2 img pytest", ["gpus-not-passed"]),
        ("docker run img deepspeed t.py", ["gpus-not-passed"]),
        ("docker run --gpus=all img", UNTOLD),
        ("podman run --device nvidia.com/gpu=all img ./bench", UNTOLD),
        ("apptainer exec --nv a.sif pytest", UNTOLD),
        ("docker run --gpus all img bash /opt/suite.sh", UNTOLD),
        ("HIP_VISIBLE_DEVICES=$GPU_DEVICES apptainer exec -e --rocm a.sif pytest", UNTOLD),
        ("CUDA_VISIBLE_DEVICES=$GPU_DEVICES docker run --gpus all img pytest", UNTOLD),
        ("docker run -d --name c --gpus all img; docker exec c pytest", UNTOLD),
        ("docker run --gpus device=${GPU_DEVICES:-all} img pytest", ["all-gpus-exposed"]),
        ("docker run --gpus all -e CUDA_VISIBLE_DEVICES img pytest", UNTOLD),
        ("docker run --gpus all -e CUDA_VISIBLE_DEVICES=$OTHER img pytest", UNTOLD),
        ("IDS=$GPU_DEVICES; docker run --gpus device=$IDS img pytest", []),
        ("docker run --gpus device=$(cat /run/ids) img pytest", []),
        ("docker run --gpus all img make e2e", UNTOLD),
        ("deepspeed --include localhost:0,1,2,3 t.py", ["too-many-gpus"]),
        ("CUDA_VISIBLE_DEVICES=0,1 pytest", ["adhoc-allocator"]),
        ("python -m torch.distributed.run --nproc-per-node=4 t.py", ["too-many-gpus"]),
        ("accelerate launch --multi_gpu --num_processes 4 t.py", ["too-many-gpus"]),
        ("accelerate launch --num_processes 4 --num_machines 2 t.py", []),
    ],
)
def test_what_a_task_of_two_gpus_runs(job, task, rules):
    assert job.script(f"{QUEUE} --task 2 pair '{task}'").rules == rules


@pytest.mark.parametrize(
    ("command", "is_found"),
    [
        ("run ${{ inputs.a }}", True),
        ("run ${{ github.event.inputs.a || 'x' }}", True),
        ("run ${{ github.event.pull_request.title }}", True),
        ("run ${{ format('-k {0}', github.head_ref) }}", True),
        ("run ${{ github.ref_name }}", True),
        ("run ${{ inputs.undeclared }}", True),
        ("run ${{ github.event.inputs.undeclared }}", True),
        ("run ${{ env.COPY }}", True),
        ("run ${{ inputs.n }} ${{ github.sha }} ${{ github.event.pull_request.number }}", False),
        ("run ${{ inputs.a == 'x' && '-x' || '' }}", False),
        ("run \\$COPY", False),
    ],
)
def test_text_that_outsiders_choose(job, command, is_found):
    job.script(f'{QUEUE} --task 1 t "{command}"', on=DISPATCH, keys="env:\n  COPY: ${{ inputs.a }}")
    assert job.rules == ["expression-in-task"] * is_found


def test_an_inputs_default_counts(job):
    assert job.script(QUEUE + " --task ${{ inputs.n }} a b", on=DISPATCH).rules == ["too-many-gpus"]


@pytest.mark.parametrize(
    ("condition", "is_sure"),
    [
        ("${{ always() }}", True),
        ("always() && steps.run.outcome != 'skipped'", True),
        ("success() || failure() || cancelled()", True),
        ("failure()", False),
        ("${{ !cancelled() }}", False),
        ("github.ref == 'main'", False),
    ],
)
def test_the_release_must_run_however_the_job_went(job, condition, is_sure):
    job.write({"ci/release_gpus.sh": "true"})
    job.steps(f"- run: {QUEUE} --task 1 a b\n- run: ci/release_gpus.sh\n  if: {condition}")
    assert job.rules == ["missing-release"] * (not is_sure)


@pytest.mark.parametrize(
    ("inside", "outside", "is_sure"),
    [
        ("", f"- run: {QUEUE} --task 1 a b\n- {{uses: ./act, if: always()}}", True),
        ("", f"- run: {QUEUE} --task 1 a b\n- uses: ./act", False),
        (f"{{run: {QUEUE} --task 1 a b}},", "- uses: ./act", True),
        ("", f"- {{uses: ./act, if: always()}}\n- run: {QUEUE} --task 1 a b", False),
    ],
)
def test_a_release_inside_an_action(job, inside, outside, is_sure):
    steps = f"[{inside} {{run: ci/release_gpus.sh, if: always()}}]"
    job.write({"ci/release_gpus.sh": "true", "act/action.yml": f"runs: {{steps: {steps}}}"})
    assert job.steps(outside).rules == ["missing-release"] * (not is_sure)


@pytest.mark.parametrize(
    ("command", "script", "rules"),
    [
        ("srun", "srun -p gpu --gres=gpu:16 torchrun --nproc_per_node=16 t.py", []),
        ("srun", "srun --gpus 2 bash -c 'CUDA_VISIBLE_DEVICES=1 pytest'", []),
        ("srun", "srun --gpus 2 torchrun --nproc_per_node=4 t.py", ["too-many-gpus"]),
        ("srun", "srun --gres=gpu:4,tmpfs:1 torchrun --nproc_per_node=4 t.py", []),
        ("ci/with-gpus", "ci/with-gpus 2 docker run --gpus 2 img pytest", ["gpus-not-passed"]),
        ("ci/with-gpus", 'ci/with-gpus 2 "x ${{ github.head_ref }}"', ["expression-in-task"]),
        ("ci/with-gpus", "ci/with-gpus --name ${{ github.head_ref }} ./bench", []),
        ("gpuq run", "gpuq run --any thing -- torchrun t.py", []),
        ("tools/with-gpus", "tools/with-gpus two torchrun t.py", []),
        ("tools/with-gpus", "tools/with-gpus a b; torchrun t.py", ["queue-bypassed"]),
    ],
)
def test_a_queue_of_the_teams_own(job, command, script, rules):
    job.write({"labelcheck.toml": f"gpu_queue.command = '{command}'"})
    assert job.script(script).rules == rules
    assert job.listed["allocation"] == "queue"


def test_a_queue_call_makes_its_label_shared(job):
    other = "jobs: {q: {runs-on: [self-hosted, Box], steps: [run: %s --task 1 a b]}}"
    assert job.script("torchrun t.py", runner="box").rules == []
    job.write({".github/workflows/other.yml": other % QUEUE})
    assert job.rules == ["queue-bypassed"]
    assert job.script("torchrun t.py", runner="[self-hosted, other]").rules == []


def test_a_jobs_own_container(job):
    keys = "container: {image: img, options: --gpus all}"
    assert job.script("pytest", keys=keys).rules == ["all-gpus-exposed", "queue-bypassed"]
    assert job.script("pip list", keys=keys).rules == []
    assert job.script(f"{QUEUE} --task 1 a pytest", keys=keys).rules == []


@pytest.mark.parametrize(
    "task",
    [
        "docker run --gpus all -e HIP_VISIBLE_DEVICES=$GPU_DEVICES img pytest",
        "docker run --gpus all img env HIP_VISIBLE_DEVICES=$GPU_DEVICES pytest",
    ],
)
def test_the_grant_is_not_there_before_the_task_starts(job, task):
    assert job.script(f'{QUEUE} --task 2 a "{task}"').rules == UNTOLD
