import json

import pytest

from labelcheck.ci.runners.registry import Runners
from labelcheck.ci.runners.selectors import Selector
from labelcheck.project import Project


@pytest.mark.parametrize(
    ("labels", "has_gpu", "gpus"),
    [
        ("ubuntu-24.04-arm", False, 0),
        ("macos-15-xlarge", False, 0),
        ("16-core-ubuntu", False, 0),
        ("4-core-ubuntu-gpu-t4", True, None),
        ("linux-amd64-cpu8", False, 0),
        ("buildjet-4vcpu-ubuntu-2204", False, 0),
        ("linux.c7i.2xlarge", False, 0),
        ("self-hosted no-gpu", False, 0),
        ("self-hosted ubuntu-22.04", None, None),
        ("seismic-3", None, None),
        ("linux-tpu-8cpu", None, None),
        ("g6-2gpu-runner", True, 2),
        ("linux-mi350-8gpu", True, 8),
        ("h200 4gpu", True, 4),
        ("4-gpu-b200", True, 4),
        ("single-gpu-x64", True, 1),
        ("self-hosted gpus-4", True, 4),
        ("mthreads", True, None),
        ("L20x8", True, 8),
        ("linux-amd64-gpu-t4-latest-1", True, 1),
        ("linux.g5.12xlarge.nvidia.gpu", True, 4),
        ("g6-16xlarge", True, 1),
        ("a2-highgpu-2g", True, 2),
        ("ubuntu-22.04-gpu", True, None),
        ("cuda-12-gpu", True, None),
        ("linux-mi35x-4", True, None),
        ("8cpu-gpu", True, None),
        ("node-1-gpu", True, None),
        ("ubuntu-22.04gpu", True, None),
        ("mt-l-x86aavx2-45-167-a10g-4", True, 4),
        ("gr6.4xlarge", True, None),
        ("cuda-builder", None, None),
        ("namespace-profile-big", None, None),
        ("warp-runner", None, None),
        ("warp-ubuntu-latest-x64-4x", False, 0),
        ("0-gpu", False, 0),
    ],
)
def test_what_labels_say(labels, has_gpu, gpus):
    runner = Runners({}, []).describe((Selector(tuple(labels.split())),))
    assert (runner.has_gpu, runner.gpus) == (has_gpu, gpus)


@pytest.mark.parametrize(
    ("runs_on", "is_unknown"),
    [
        ("[self-hosted, Linux, X64, LINUX-8GPU]", False),
        ("windows-2022", False),
        ("{group: big}", False),
        ("${{ vars.RUNNER }}", False),
        ("pod-17", False),
        ("{labels: [linux-4gpu]}", True),
        ("[linux-8gpu, fast]", True),
        ("${{ vars.X && 'linux-8gpu' || 'linux-8pgu' }}", True),
    ],
)
def test_labels_that_no_runner_has(job, runs_on, is_unknown):
    job.write(
        {"labelcheck.toml": "runners_complete = true\nrunners = {linux-8gpu = {}, 'pod-*' = {}}"}
    )
    assert job.script("make", runner=runs_on).rules == ["unknown-runner"] * is_unknown


@pytest.mark.parametrize(
    ("script", "is_found"),
    [
        ("torchrun t.py --device cuda", True),
        ("ci/gpu_task_queue.py --task 1 a b", True),
        ("docker run --gpus all -e A=${A:-1} img pytest", True),
        ("accelerate launch --cpu t.py; torchrun --help; accelerate env", False),
        ("CUDA_VISIBLE_DEVICES='' torchrun t.py", False),
        ("if nvidia-smi; then torchrun t.py; fi", False),
        ("if nvidia-smi; then F='--gpus all'; fi; docker run $F img pytest", False),
    ],
)
def test_gpu_work_on_a_hosted_runner(job, script, is_found):
    assert job.script(script, runner="ubuntu-latest").rules == ["gpu-job-on-cpu-runner"] * is_found


def test_only_what_holds_for_every_alternative_is_reported(job):
    runner = "${{ vars.GPU && 'g5.xlarge' || 'ubuntu-latest' }}"
    assert job.script("torchrun t.py", runner=runner).rules == []


@pytest.mark.parametrize(
    ("runner", "is_found"),
    [
        ("[self-hosted, cpu]", True),
        ("c7i.2xlarge", True),
        ("[self-hosted, 8cpu]", False),
        ("[self-hosted, 8-cpu]", False),
        ("general", False),
        ("runner=4cpu-linux-x64/family=g5", False),
    ],
)
def test_a_size_does_not_rule_a_gpu_out(job, runner, is_found):
    job.script("torchrun t.py --device cuda", runner=runner)
    assert job.rules == ["gpu-job-on-cpu-runner"] * is_found


@pytest.mark.parametrize(("host", "is_found"), [("ssh://box", False), ("unix:///d.sock", True)])
def test_a_remote_daemon_has_its_own_gpus(job, host, is_found):
    keys = f"env:\n  DOCKER_HOST: {host}"
    job.script("docker run --gpus all img pytest", runner="ubuntu-latest", keys=keys)
    assert job.rules == ["gpu-job-on-cpu-runner"] * is_found


@pytest.mark.parametrize(
    ("rest", "is_found"),
    [
        ("8 img pytest", True),
        ("1 img torchrun --nproc_per_node=4 t.py", True),
        ("4 img torchrun --nproc_per_node=4 t.py", False),
    ],
)
def test_a_containers_number_of_gpus(job, rest, is_found):
    job.script(f"docker run --gpus {rest}", runner="g5.12xlarge")
    assert [each["rule"] for each in job.findings] == ["too-many-gpus"] * is_found


@pytest.mark.parametrize(
    ("step", "gpu"),
    [
        ("{run: nvidia-smi, if: needs.plan.outputs.changed}", True),
        ("{run: nvidia-smi, if: needs.plan.outputs.has_gpu}", None),
        ("run: npu-smi info", None),
    ],
)
def test_what_steps_say_of_an_unknown_runner(job, step, gpu):
    assert job.steps(f"- {step}", runner="box").listed["gpu"] is gpu


@pytest.mark.parametrize(
    ("label", "starts_pods"),
    [
        ("linux-x86-a3-8g-h100-8gpu", True),
        ("linux-x86-g2-16-l4-1gpu", True),
        ("mt-l-x86iamx-22-225-h100", True),
        ("arc-gpu", True),
        ("intel-arc", False),
        ("arc-a770", False),
        ("linux-x86-a100-8gpu", False),
    ],
)
def test_labels_of_pods(label, starts_pods):
    assert Runners({}, []).describe((Selector((label,)),)).starts_pods is starts_pods


@pytest.mark.parametrize(
    "runs_on",
    [
        "${{ vars.GPU_RUNNER }}",
        "[self-hosted, '${{ vars.gpu_runner }}']",
        "{group: '${{ vars.GPU_RUNNER }}'}",
        "${{ fromJSON(vars.GPU_RUNNER) }}",
        "${{ vars.GPU_RUNNER || 'ubuntu-latest' }}",
        """${{ fromJSON(vars.GPU_RUNNER || '["a", "b"]') }}""",
        "${{ matrix.r }}\n    strategy: {matrix: {r: ['${{ vars.GPU_RUNNER }}']}}",
    ],
)
def test_a_runner_that_a_variable_names_can_be_declared(project, runs_on):
    one_job(project, runs_on, "pytest")
    listing = project.run("jobs")
    assert '[runners."vars.GPU_RUNNER"]' in listing.out + listing.err
    project.run("init")
    draft = project.read("labelcheck.toml")
    assert '# "vars.GPU_RUNNER" = { gpus = 0 }' in draft
    declared = draft.replace(
        '# "vars.GPU_RUNNER" = { gpus = 0 }', '"vars.GPU_RUNNER" = { gpus = 2 }'
    )
    assert project.write({"labelcheck.toml": declared}).json("jobs")["jobs"][0]["gpu"] is True
    document = one_job(project, runs_on, "torchrun --nproc 4 t.py").json("check")
    assert document["blind_spots"] == []
    messages = [each["message"] for each in document["findings"]]
    assert any("`vars.GPU_RUNNER` has 2" in message for message in messages)


def one_job(project, runner, script, job="test", file="ci.yml"):
    steps = json.dumps([{"run": script}])
    text = f"on: push\njobs:\n  {job}:\n    runs-on: {runner}\n    steps: {steps}\n"
    return project.write({f".github/workflows/{file}": text})


@pytest.mark.parametrize(
    ("job", "file", "runner", "script", "gpu"),
    [
        ("unittest-gfx942", "ci.yml", "team", "pytest", True),
        ("test", "gpu.yml", "self-hosted", "pytest", True),
        ("test", "ci.yml", "self-hosted", "pytest", None),
        ("lint", "gpu.yml", "self-hosted", "pytest", None),
        ("test-cpu", "gpu.yml", "self-hosted", "pytest", None),
        ("test-nogpu", "gpu.yml", "self-hosted", "pytest", None),
        ("test-tpu", "gpu.yml", "self-hosted", "pytest", None),
        ("test-macos", "cuda.yml", "self-hosted", "pytest", None),
        ("test", "no-gpu.yml", "self-hosted", "pytest", None),
        ("test", "cpu-and-gpu.yml", "self-hosted", "pytest", None),
        ("test-gpu", "cpu-and-gpu.yml", "self-hosted", "pytest", True),
        ("test", "build-cuda.yml", "self-hosted", "pytest", True),
        ("publish-test-results", "gpu.yml", "self-hosted", "junit2html all.xml", None),
        ("trigger-gpu-tests", "ci.yml", "self-hosted", "node start.js", None),
        ("test-cuda-build", "ci.yml", "self-hosted", "pytest", None),
        ("gpu-test", "ci.yml", "self-hosted", "curl example.com/start", None),
        ("gpu-test", "ci.yml", "ubuntu-latest", "pytest", False),
    ],
)
def test_a_job_that_is_named_as_a_gpu_test(project, job, file, runner, script, gpu):
    one_job(project, runner, script, job, file)
    assert [each.gpu for each in Project.load(project.root).workflows.jobs] == [gpu]


@pytest.mark.parametrize(
    ("runner", "monitor", "count"),
    [
        ("h100", "nvidia-smi --query-gpu=memory.used", 1),
        ("[intel, gpu]", "nvidia-smi --query-gpu=memory.used", 1),
        ("[h100, pvc]", "nvidia-smi --query-gpu=memory.used", 1),
        ("[cuda, rocm]", "nvidia-smi --query-gpu=memory.used", 1),
        ("intel-b580", "nvidia-smi --query-gpu=memory.used", 0),
        ("mi300", "nvidia-smi --query-gpu=memory.used", 0),
        ("mi300", "rocm-smi --showuse", 1),
    ],
)
def test_a_poll_of_cards_that_the_runner_lacks(project, runner, monitor, count):
    project.write({"labelcheck.toml": "[gpu_queue]"})
    one_job(project, runner, f'until [ "$({monitor})" -lt 9 ]; do sleep 5; done')
    assert len(project.findings()) == count


@pytest.mark.parametrize(("pattern", "count"), [("*", 1), ("multi/*", 0)])
def test_a_launcher_that_an_undecided_branch_puts_behind_a_wrapper(project, pattern, count):
    script = (
        'f=$(find tests); cmd=(timeout 60m python3 "$f")\n'
        f'case "$f" in {pattern}) cmd=(timeout 60m torchrun --nproc_per_node=8 "$f");; esac\n'
        '"${cmd[@]}"'
    )
    assert len(one_job(project, "linux-1gpu", script).findings()) == count


@pytest.mark.parametrize(
    "script",
    [
        "${TORCHRUN:-torchrun} --nproc_per_node=8 train.py",
        "run=${TORCHRUN:-torchrun}; timeout 5m $run --nproc_per_node=8 train.py",
        "v=; if p; then v=-v; fi; ${TORCHRUN:-torchrun} --nproc_per_node=8 train.py $v",
    ],
)
def test_a_launcher_that_is_a_variables_default(project, script):
    assert len(one_job(project, "linux-1gpu", script).findings()) == 1
