"""The checks and exceptions of the rules about jobs that their examples do not reach."""

import pytest

from tests.jobs import WORKFLOW

JOB = "jobs:\n  t:\n    runs-on: gpu\n    steps: [run: pytest]\n"


@pytest.mark.parametrize(
    ("step", "keys", "subject"),
    [
        ("run: ls", "container: {image: i, options: --gpus all}", "the job's container"),
        ("run: ci/gpu_task_queue.py --task 1 unit pytest", "", "task `unit`"),
        ("run: torchrun t.py --device cuda", "", "`torchrun`"),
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
    name = "${{ vars.G }}-${{ github.ref }}"
    group = f"concurrency: {{group: '{name}', cancel-in-progress: {cancels}}}"
    project.write({WORKFLOW: f"on: pull_request\n{group}\n{JOB}"})
    assert project.findings() == [f"superseded-runs {WORKFLOW}:2"] * is_found


def test_another_workflow_may_cancel_superseded_runs(project):
    project.write({WORKFLOW: f"on: pull_request\n{JOB}"})
    assert project.findings() == [f"superseded-runs {WORKFLOW}:1"]
    job = "{runs-on: ubuntu-latest, steps: [uses: styfle/cancel-workflow-action@v1]}"
    project.write({".github/workflows/cancel.yml": f"on: push\njobs:\n  cancel: {job}\n"})
    assert project.findings() == []


@pytest.mark.parametrize(
    ("step", "is_found"),
    [
        ("uses: actions/checkout@v4", True),
        ("{uses: actions/checkout@v4, with: {ref: '${{ github.head_ref }}'}}", True),
        ("{uses: actions/checkout@v4, with: {ref: gh-pages}}", False),
        ("{uses: actions/checkout@v4, with: {repository: '${{ github.repository }}'}}", True),
        ("{uses: actions/checkout@v4, with: {repository: '${{ vars.REPO }}'}}", False),
        ("{uses: actions/checkout@v4, with: {repository: '${{ github.actor }}/ci'}}", False),
        ("uses: actions/download-artifact@v4", False),
        ("{uses: actions/download-artifact@v4, with: {path: .github/scripts}}", False),
        ("{uses: actions/download-artifact@v4, with: {path: dist}}", True),
        ("run: git checkout v1.0", False),
        ("run: tar xzf source.tgz", False),
        ("run: tar xzf data.tgz -C /data", True),
    ],
)
def test_a_script_is_missing_only_from_the_projects_own_files(job, step, is_found):
    job.steps(f"- {step}\n- run: bash .github/scripts/bench.sh")
    assert job.rules == ["missing-script"] * is_found


def test_a_workflow_for_other_repositories_runs_their_scripts(job):
    assert job.script("bash .github/scripts/bench.sh", on="workflow_call").rules == []


@pytest.mark.parametrize(
    ("arguments", "is_found"),
    [("16", True), ("--gpus=16", True), ("-n 16", True), ("--timeout 600 2", False)],
)
def test_only_an_allocators_count_is_a_number_of_gpus(job, arguments, is_found):
    assert ("too-many-gpus" in job.script(f"bash ci/acquire_gpus.sh {arguments}").rules) is is_found


EXPORT = 'run: echo "CUDA_VISIBLE_DEVICES=$CARDS" >> "$GITHUB_ENV"'


@pytest.mark.parametrize(
    ("steps", "is_found"),
    [
        (f"- run: ./prepare\n- {EXPORT}\n- run: pytest", False),
        ("- {run: pytest, env: {CUDA_VISIBLE_DEVICES: '${{ vars.CARDS }}'}}", False),
        ("- run: CUDA_VISIBLE_DEVICES=$CARDS pytest", False),
        (f"- run: pytest\n- {EXPORT}\n- run: pytest", True),
        ("- run: ./solve", True),
    ],
)
def test_a_default_list_that_is_replaced_pins_nothing(job, steps, is_found):
    job.steps(steps, keys="env: {CUDA_VISIBLE_DEVICES: 0}")
    assert (job.rules, job.hinted) == (["adhoc-allocator"] * is_found, [])


def test_passing_on_a_pick_is_not_another_pick(job):
    pick = "nvidia-smi --query-gpu=memory.free,index --format=csv | sort | tail -1"
    job.steps(
        f'- run: echo "CUDA_VISIBLE_DEVICES=$({pick})" >> "$GITHUB_ENV"\n'
        '- run: ./bench --gpu-id "$CUDA_VISIBLE_DEVICES"'
    )
    assert [each["line"] for each in job.findings] == [6]


@pytest.mark.parametrize(
    ("devices", "rules"),
    [
        ("--device /dev/dri", {"adhoc-allocator", "all-gpus-exposed"}),
        ("$(cat /etc/podinfo/devices)", set()),
    ],
)
def test_indices_in_a_pods_container(project, devices, rules):
    steps = [f"docker run -d --name box --device /dev/kfd {devices} acme/rocm sleep infinity"]
    steps += [f"docker exec -e HIP_VISIBLE_DEVICES={index} box pytest" for index in (0, 1)]
    workflow = "on: push\njobs:\n  t:\n    runs-on: pod\n    steps:\n"
    project.write({WORKFLOW: workflow + "".join(f"      - run: {step}\n" for step in steps)})
    project.write({"labelcheck.toml": "runners.pod = { gpus = 2, shared = true }"})
    document = project.json("check")
    assert {each["rule"] for each in document["findings"] + document["hints"]} == rules
