"""What keeps a GPU runner busy for nothing."""

import pytest

from tests.jobs import WORKFLOW

QUEUE = "python3 ci/gpu_task_queue.py"
JOB = "jobs:\n  t:\n    runs-on: gpu\n    steps: [run: pytest]\n"


@pytest.mark.parametrize(
    ("head", "is_found"),
    [
        ("on: [push, pull_request]", True),
        ("on: push", False),
        ("on: {pull_request: {types: [labeled]}}", False),
        ("on: {pull_request_target: {types: [opened, synchronize]}}", True),
        ("on: pull_request\nconcurrency: ci-${{ github.ref }}", True),
        ("on: pull_request\nconcurrency: {group: a, cancel-in-progress: false}", False),
        (
            "on: pull_request\nconcurrency: {group: '${{github.ref}}', cancel-in-progress: false}",
            True,
        ),
        (
            "on: pull_request\nconcurrency: {group: '${{ github.sha }}', cancel-in-progress: true}",
            True,
        ),
        (
            "on: pull_request\nconcurrency:\n  group: ${{ github.head_ref || github.run_id }}\n"
            "  cancel-in-progress: ${{ github.ref != 'refs/heads/main' }}",
            False,
        ),
        ("on: pull_request\nconcurrency: {group: a, cancel-in-progress: '${{ vars.C }}'}", False),
        ("on: pull_request\nconcurrency: {group: a, queue: max}", True),
        ("on: pull_request\nconcurrency: {group: a, queue: single}", False),
        ("on: pull_request\nconcurrency: gpu-${{ github.repository }}", False),
        ("on: pull_request\nconcurrency: ${{ inputs.group || github.ref }}", True),
        ("on: pull_request_target\nconcurrency: ${{ github.sha }}", False),
        (
            "on: pull_request\nconcurrency:\n  group: ${{ vars.G }}-${{ github.run_id }}\n"
            "  cancel-in-progress: true",
            True,
        ),
    ],
)
def test_superseded_runs(project, head, is_found):
    found = project.write({WORKFLOW: f"{head}\n{JOB}"}).findings()
    assert [each.split()[0] for each in found] == ["superseded-runs"] * is_found


@pytest.mark.parametrize("where", ["own", "needed", "called"])
@pytest.mark.parametrize(
    ("condition", "is_found"),
    [
        ("github.event_name == 'push'", False),
        ("github.ref == 'refs/heads/main'", False),
        ("startsWith(github.ref, 'refs/tags/')", False),
        ("github.event.label.name == 'gpu'", False),
        ("github.event.inputs.gpu == 'true'", False),
        ("github.ref != 'refs/heads/main'", True),
        ("contains(github.event.pull_request.labels.*.name, 'gpu')", True),
    ],
)
def test_a_job_that_no_push_to_a_pull_request_starts(project, where, condition, is_found):
    guard, called = f"    if: {condition}\n", ".github/workflows/b.yml"
    jobs = {
        "own": JOB + guard,
        "needed": f"{JOB}    needs: gate\n  gate:\n    runs-on: ubuntu-latest\n{guard}",
        "called": f"jobs:\n  a:\n    uses: ./{called}\n",
    }
    project.write({WORKFLOW: f"on: [push, pull_request]\n{jobs[where]}"})
    project.write({called: f"on: workflow_call\n{JOB}{guard}"})
    assert project.findings() == [f"superseded-runs {WORKFLOW}:1"] * is_found


def test_a_job_that_cleans_up_may_outlast_a_cancellation(project):
    job = JOB.replace("  t:", "  clean-up:") + "    if: always()\n"
    assert project.write({WORKFLOW: f"on: push\n{job}"}).findings() == []


@pytest.mark.parametrize("where", ["caller", "called", "nowhere"])
def test_a_group_on_either_side_of_a_call_counts(project, where):
    group = "concurrency: {group: '${{ github.ref }}', cancel-in-progress: true}\n"
    project.write(
        {
            WORKFLOW: "on: pull_request\njobs:\n  a:\n    uses: ./.github/workflows/b.yml\n"
            + f"    {group}" * (where == "caller"),
            ".github/workflows/b.yml": "on: workflow_call\n" + group * (where == "called") + JOB,
        }
    )
    assert project.findings() == [f"superseded-runs {WORKFLOW}:1"] * (where == "nowhere")


@pytest.mark.parametrize(
    ("condition", "script", "is_found"),
    [
        ("always() && needs.a.result == 'success'", "pytest", True),
        ("always() && !cancelled()", "pytest", False),
        ("always()", "docker system prune -f", False),
    ],
)
def test_uncancellable_job(job, condition, script, is_found):
    assert job.script(script, keys=f"if: {condition}").rules == ["uncancellable-job"] * is_found


@pytest.mark.parametrize(
    ("steps", "is_found"),
    [
        ("- run: pip list\n- {run: pytest, timeout-minutes: 9}", False),
        ("- {run: pip list, timeout-minutes: 9}\n- run: pytest", True),
    ],
)
def test_a_limit_on_each_step_that_works_will_do(job, steps, is_found):
    job.write({"labelcheck.toml": "rules.missing-timeout = 'warning'"})
    assert job.steps(steps).rules == ["missing-timeout"] * is_found


@pytest.mark.parametrize(
    ("step", "is_found"),
    [
        ("run: pip install ruff && ruff check .", True),
        ("run: sha256sum -c sums", True),
        ("run: pytest", False),
        ("run: make", False),
        ("run: nvidia-smi", False),
        ("run: rm -rf /data/cache", False),
        ("run: curl -o /models/a $URL", False),
        ("run: pip install .", False),
        ("uses: acme/bench@v1", False),
    ],
)
def test_cpu_job_on_gpu_runner(job, step, is_found):
    job.steps(f"- uses: actions/checkout@v4\n- {step}")
    assert [each["rule"] for each in job.all_findings] == ["cpu-job-on-gpu-runner"] * is_found


@pytest.mark.parametrize(
    ("script", "is_found"),
    [
        ("docker rm -f $(docker ps -aq)", True),
        ("for c in $(docker ps -q); do docker stop $c; done", True),
        ("nvidia-smi --query-compute-apps=pid --format=csv,noheader | xargs -r kill -9", True),
        ("fuser -k /dev/nvidia*", True),
        ("pkill -9 python", True),
        (
            "for c in $(docker ps -q); do docker inspect $c | grep -q $PWD && docker stop $c; done",
            False,
        ),
        ("docker rm $(docker ps -aq)", False),
        ("docker ps | grep $RUNNER_NAME | cut -d' ' -f1 | xargs docker stop", False),
        ("kill $(nvidia-smi -i $MINE --query-compute-apps=pid --format=csv,noheader)", False),
        ("pkill -f my_server", False),
        ("docker exec mine pkill python", False),
    ],
)
def test_host_wide_kill(job, script, is_found):
    assert job.script(script).rules == ["host-wide-kill"] * is_found
    assert job.script(script, runner="a100-box").rules == []


@pytest.mark.parametrize(
    ("task", "later", "is_found"),
    [
        (
            "pytest --junitxml=r.xml",
            "{uses: actions/upload-artifact@v4, with: {path: '*.xml'}}",
            True,
        ),
        ("./bench | tee out.log", "run: python3 plot.py out.log", True),
        ('docker run -v $PWD:/w -w /w i sh -c "t > o"', "run: cat o", True),
        ("./bench > out.log", "run: cat other.log", False),
        ("./bench > /tmp/out.log", "run: cat /tmp/out.log", False),
        ("./bench > out.log; mv out.log $GITHUB_WORKSPACE", "run: cat out.log", False),
        ("./bench > out.log; cat out.log", "run: ls", False),
    ],
)
def test_task_output_lost(job, task, later, is_found):
    job.steps(f"- run: {QUEUE} --task 1 a '{task}'\n- {later}")
    assert ("task-output-lost" in job.rules) is is_found


@pytest.mark.parametrize(
    ("runner", "lines", "count"),
    [
        ("gpu-box", "container: python:3.12\n    steps: [{run: nvidia-smi}]", 1),
        ("arc-gpu", "container: python:3.12\n    steps: [{run: nvidia-smi}]", 0),
        ("gpu-box", "steps: [{run: docker run -v /dev/null:/tmp/all app nvidia-smi}]", 1),
        (
            "gpu-box",
            "steps: [{run: docker run -v /dev/null:/var/run/nvidia-container-devices/all "
            "app nvidia-smi}]",
            0,
        ),
    ],
)
def test_other_ways_in_which_a_container_gets_gpus(project, runner, lines, count):
    workflow = f"on: push\njobs:\n  test:\n    runs-on: {runner}\n    {lines}\n"
    hints = project.write({".github/workflows/ci.yml": workflow}).json("check")["hints"]
    assert sum(each["rule"] == "container-without-gpu" for each in hints) == count
