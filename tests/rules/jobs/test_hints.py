"""What rests on a guess is a hint, and its help settles it either way."""

import re

import pytest

from tests.jobs import WORKFLOW

LAUNCH = "torchrun --nproc_per_node 4 t.py"
BRANCH = f'if [ -n "$X" ]; then {LAUNCH}; fi'
LOCK = "flock /var/lock/gpu0 env CUDA_VISIBLE_DEVICES=1 pytest"
USES_NCCL = {"t.py": 'init_process_group("nccl")\n'}
QUEUE = {"ci/gpu_task_queue.py": "# The queue.\n"}
ALLOCATOR = {
    "ci/acquire_gpus.sh": "# The allocator.\n",
    ".github/workflows/other.yml": "on: push\njobs:\n  a:\n    runs-on: gpu-box\n"
    "    steps: [run: bash ci/acquire_gpus.sh 1]\n",
}


def write(project, runner, script, job="test", on="push"):
    lines = f"runs-on: {runner}\n    steps:\n      - run: |\n          {script}\n"
    return project.write({WORKFLOW: f"on: {on}\njobs:\n  {job}:\n    {lines}"})


def outcome(project, rule):
    """Whether the rule has a finding, a hint or nothing in the workflow."""
    document = project.json("check")
    kinds = (
        kind
        for kind in ("findings", "hints")
        if any((each["rule"], each["path"]) == (rule, WORKFLOW) for each in document[kind])
    )
    return next(kinds, None)


def settling(project, rule):
    """What the advice on settling the rule's hint puts between backticks."""
    assert outcome(project, rule) == "hints"
    hints = project.json("check")["hints"]
    hint = next(each for each in hints if (each["rule"], each["path"]) == (rule, WORKFLOW))
    return hint["cure"].partition("; if it is a fault")[0].split("`")[1::2]


def assert_configuration_settles(project, rule):
    *lines, table = settling(project, rule)
    outcomes = set()
    for line in lines:
        outcomes.add(outcome(project.write({"labelcheck.toml": f"{table}\n{line}\n"}), rule))
    assert outcomes == {"findings", None}
    return table


@pytest.mark.parametrize(
    ("rule", "runner", "script", "files"),
    [
        ("adhoc-allocator", "gpu-box", LOCK, {}),
        ("adhoc-allocator", "box", "flock /tmp/device.lock pytest", QUEUE),
        ("queue-bypassed", "gpu-box", LAUNCH, ALLOCATOR),
        ("all-gpus-exposed", "gpu-box", "docker run --gpus all i pytest", ALLOCATOR | QUEUE),
        ("all-gpus-exposed", "gpu-box", 'docker run --gpus "device=${NV_GPU:-all}" i pytest', {}),
        ("gpus-not-passed", "gpu-box", "unset CUDA_VISIBLE_DEVICES; pytest", {}),
        ("host-wide-kill", "gpu-box", "pkill -9 python", {}),
        ("container-without-gpu", "gpu-box", "docker run i nvidia-smi", {}),
        ("gpu-job-on-cpu-runner", "linux-8cpu", LAUNCH, USES_NCCL),
    ],
)
def test_the_configuration_settles_a_hint(project, rule, runner, script, files):
    write(project.write(files), runner, script)
    assert assert_configuration_settles(project, rule) == f'[runners."{runner}"]'


def test_a_gpu_that_only_the_jobs_name_suggests(project):
    write(project, "box", "pytest", job="gpu-test", on="pull_request")
    assert_configuration_settles(project, "superseded-runs")


@pytest.mark.parametrize(
    ("runner", "key"),
    [
        ("self-hosted", "self-hosted"),
        ("[self-hosted, gpu, Rack.2]", "Rack.2"),
        ("{group: lab}", "lab"),
        ("${{ vars.GPU_RUNNER }}", "vars.GPU_RUNNER"),
        ("gpu-${{ needs.plan.outputs.card }}", "gpu-*"),
        ("""${{ fromJSON(format('["{0}"]', needs.a.outputs.b)) }}""", "needs.a.outputs.b"),
        ("${{ needs.plan.outputs.runner }}", "needs.plan.outputs.runner"),
        ("${{ github.ref_name == 'main' && 'a100' || 'ubuntu-latest' }}", "a100"),
    ],
)
def test_a_hint_names_the_runner(project, runner, key):
    write(project, runner, LOCK)
    assert assert_configuration_settles(project, "adhoc-allocator") == f'[runners."{key}"]'


def test_the_default_of_an_input_names_the_runner(project):
    on = "{workflow_dispatch: {inputs: {runner: {default: a100}}}}"
    write(project, "${{ inputs.runner }}", LOCK, on=on)
    assert assert_configuration_settles(project, "adhoc-allocator") == '[runners."a100"]'


@pytest.mark.parametrize(
    ("rule", "runner"),
    [("gpu-job-on-cpu-runner", "ubuntu-latest"), ("too-many-gpus", "linux-2gpu")],
)
@pytest.mark.parametrize(("value", "result"), [("1", "findings"), ("''", None)])
def test_a_variable_settles_a_condition(project, rule, runner, value, result):
    assert settling(write(project.write(USES_NCCL), runner, BRANCH), rule) == ["env"]
    project.write({WORKFLOW: project.read(WORKFLOW) + f"    env: {{X: {value}}}\n"})
    assert outcome(project, rule) == result


def test_the_command_settles_whether_a_launcher_needs_a_gpu(project):
    rule = "gpu-job-on-cpu-runner"
    project.write({"t.py": "import accelerate\n"})
    needed, waived = settling(write(project, "ubuntu-latest", LAUNCH), rule)
    assert outcome(write(project, "ubuntu-latest", f"{needed} {LAUNCH}"), rule) == "findings"
    assert outcome(write(project, "ubuntu-latest", f"{waived} {LAUNCH}"), rule) is None


def test_the_command_settles_what_unread_code_does(job):
    rule, project = "queue-bypassed", job.project
    (prefix,) = settling(write(project, "linux-8gpu", f"bash $X; {LAUNCH}"), rule)
    assert outcome(write(project, "linux-8gpu", f"bash $X; {prefix} {LAUNCH}"), rule) is None
    project.write({"x.sh": "true\n"})
    assert outcome(write(project, "linux-8gpu", f"bash x.sh; {LAUNCH}"), rule) == "findings"


@pytest.mark.parametrize(
    ("script", "on_cpus", "on_two_gpus"),
    [
        ('init_process_group("nccl")', "findings", "findings"),
        ('init_process_group("nccl" if is_available() else "gloo")', "hints", "findings"),
        ('init_process_group("gloo")', "hints", None),
        ("torch.cuda.set_device(rank % n_gpus)", "findings", None),
    ],
)
def test_what_a_launchers_script_shows(project, script, on_cpus, on_two_gpus):
    project.write({"t.py": script})
    assert outcome(write(project, "ubuntu-latest", LAUNCH), "gpu-job-on-cpu-runner") == on_cpus
    assert outcome(write(project, "linux-2gpu", LAUNCH), "too-many-gpus") == on_two_gpus


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ("-m pytest", "hints"),
        ("-m pytest tests/gpu", "findings"),
        ("-m pytest -m 'not gpu'", "hints"),
    ],
)
def test_what_a_launchers_arguments_show(project, arguments, result):
    write(project, "ubuntu-latest", f"torchrun {arguments}")
    assert outcome(project, "gpu-job-on-cpu-runner") == result


@pytest.mark.parametrize(
    ("runner", "script"),
    [
        ("ubuntu-latest", f"if command -v nvidia-smi; then {LAUNCH}; fi"),
        ("ubuntu-latest", f"docker run i {LAUNCH}"),
        ("ubuntu-latest", "DS_ACCELERATOR=cpu deepspeed t.py"),
        ("ubuntu-latest", "export ACCELERATE_USE_CPU=True; accelerate launch t.py"),
        ("ubuntu-latest", "unset CUDA_VISIBLE_DEVICES; pytest"),
        ("linux-2gpu", f'if [ "$(nvidia-smi -L | wc -l)" -ge 4 ]; then {LAUNCH}; fi'),
        ("g5.12xlarge", "pkill -9 python; pytest"),
        ("gpu-box", "docker run --gpus all i pytest"),
        ("linux-x86-a3-8g-h100-8gpu", "pkill -9 python; pytest"),
    ],
)
def test_no_hint_where_nothing_suggests_a_fault(project, runner, script):
    document = write(project, runner, script).json("check")
    assert document["findings"] + document["hints"] == []


@pytest.mark.parametrize(
    ("files", "severity"),
    [(QUEUE, "error"), ({"labelcheck.toml": "runners.box.slots = 2"}, "warning")],
)
def test_a_lock_is_a_finding_beside_a_queue_or_on_a_shared_host(project, files, severity):
    found = write(project.write(files), "box", LOCK).json("check")["findings"]
    assert [(each["rule"], each["severity"]) for each in found] == [("adhoc-allocator", severity)]


def test_a_hint_is_not_fixed(project):
    before = write(project, "box", "pytest", job="gpu-test", on="pull_request").read(WORKFLOW)
    project.run("fix", "--workflows")
    assert project.read(WORKFLOW) == before
    project.write({"labelcheck.toml": "runners.box.gpus = 1"}).run("fix", "--workflows")
    assert "cancel-in-progress" in project.read(WORKFLOW)


@pytest.mark.parametrize(
    "script",
    [
        'docker run --gpus all i "./run-$(id -u)"',
        'python3 ci/gpu_task_queue.py --task 9 "$(id -u)" pytest',
    ],
)
def test_no_marker_is_printed(project, script):
    project.write(QUEUE | {"labelcheck.toml": "runners.'linux-8gpu-*'.shared = true"})
    write(project, "[self-hosted, 'linux-8gpu-${{ vars.POOL }}']", script)
    text = project.run("check", "--hints").out
    worded = [line for line in text.splitlines() if script not in line]
    assert "…" in text
    assert not re.search(r"\$\{(id|vars_pool)\}|\ue000", "\n".join(worded))


@pytest.mark.parametrize(
    ("options", "rules"), [("--device /dev/dri", []), ("--gpus all", ["gpu-job-on-cpu-runner"])]
)
def test_a_display_device_is_no_request_that_a_cpu_runner_must_fail(job, options, rules):
    container = f"container: {{image: acme/ci, options: {options}}}"
    job.steps("- run: make", runner="[self-hosted, cpu]", keys=container)
    assert (job.rules, job.hinted) == (rules, [])


@pytest.mark.parametrize(("on", "is_hint"), [("push", False), ("workflow_dispatch", True)])
def test_an_occasional_job_may_look_after_its_runner(job, on, is_hint):
    job.steps("- run: echo alive", on=on)
    assert (bool(job.all_findings), bool(job.hinted)) == (not is_hint, is_hint)
