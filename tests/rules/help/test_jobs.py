"""Following the help of each rule about jobs mends the fault."""

import re
from textwrap import indent

from tests.jobs import WORKFLOW
from tests.rules.help.harness import HelpCase, assert_help_works, over

SHARED = {"labelcheck.toml": "runners.host = { gpus = 8, slots = 4, gpus_by_default = false }"}
OWNED = {"labelcheck.toml": "runners.host = { gpus = 2, slots = 1, gpus_by_default = false }"}
POD = {"labelcheck.toml": "runners.host = { gpus = 2, shared = true }"}
QUEUE = SHARED | {"ci/gpu_task_queue.py": "# The queue.\n"}
LEGACY = QUEUE | {"ci/acquire_gpus.sh": "# Takes GPUs.\n", "ci/release_gpus.sh": "# Frees them.\n"}
TASK = "python3 ci/gpu_task_queue.py --task 2 tests"
LAUNCH = "torchrun --nproc_per_node=4 bench.py"
AMD = "--device /dev/kfd --device /dev/dri"
SERVERS = "CUDA_VISIBLE_DEVICES=2 vllm serve a &\nCUDA_VISIBLE_DEVICES=5 vllm serve b"


def job(*scripts, files=QUEUE, runner="host", head="on: push", keys=""):
    steps = "".join(f"      - run: |\n{indent(script, ' ' * 10)}\n" for script in scripts)
    settings = indent(f"runs-on: {runner}\n{keys}\n", "    ")
    return files | {WORKFLOW: f"{head}\njobs:\n  test:\n{settings}    steps:\n{steps}"}


def quoted_for(old):
    """Put what the help quotes in the place of `old`."""
    return lambda advice: advice.replace(old, advice.quoted[0])


def quoted_before(old):
    return lambda advice: advice.replace(old, f"{advice.quoted[0]} {old}")


def queue_instead_of(old, command=lambda advice: ""):
    """Paste the call of the queue, with its placeholders filled, and any step that follows it."""

    def follow(advice):
        call, *rest = advice.pasted.splitlines()
        call = call.replace("RANKS", "1").replace("COMMAND", command(advice))
        advice.replace(old, call).append("\n".join(rest[1:]), depth=6)

    return follow


def with_quoted_flags(old, flags):
    return queue_instead_of(old, lambda advice: old.replace(flags, advice.quoted[0]))


def move_as_fix_does(advice):
    advice.replace("      - run: |\n          bash ci/acquire_gpus.sh 4\n", "")
    advice.replace(LAUNCH, advice.pasted)


def divided(advice):
    """Return the servers' commands, each with its own part of the grant."""
    first = advice.says("` for 2").quoted[0]
    return SERVERS.replace("=2", f"={first}").replace("=5", "=" + first.replace("-f1", "-f2"))


def divide_in_one_task(advice):
    call = advice.pasted.replace("COMMANDS", divided(advice).replace("\n", " "))
    assert "--task 2 " in call
    advice.replace(SERVERS.replace("\n", "\n" + " " * 10), call)


def divide_the_runners_list(advice):
    for old, new in zip(SERVERS.splitlines(), divided(advice).splitlines(), strict=True):
        advice.replace(old, new)


def ask_for_at_most(advice):
    advice.replace("=4", "=" + re.search(r"at most (\d+)", advice.text)[1])


def group_from(advice):
    advice.says("`cancel-in-progress: true`")
    group = next(text for text in advice.quoted if text.startswith("${{")).replace("JOB", "test")
    return f'concurrency: {{group: "{group}", cancel-in-progress: true}}'


def keep_the_lock_on_the_job(advice):
    lock = "concurrency: {group: gpu, queue: max}"
    advice.says("give the GPU job the present group").replace(lock, group_from(advice))
    advice.append(lock, depth=4)


def label_the_containers(advice):
    label, selection = advice.quoted
    advice.replace("docker run", f"docker run {label}").replace("ps -q", f"ps -q {selection}")


def kill_by_id(advice):
    record, stop = advice.quoted
    advice.replace("./serve &", f"./serve & {record}").replace("pkill python", stop)


def pass_the_input_as_data(advice):
    advice.says('put it under `env`, and read it as "$NAME" inside a single-quoted command')
    advice.replace('"./sweep ${{ inputs.sizes }}"', "'./sweep \"$NAME\"'")
    advice.append("env:\n  NAME: ${{ inputs.sizes }}", depth=8)


def take_the_nearest_name(advice):
    (note,) = advice.says("give a job that name").finding["related"]
    advice.replace("  test:\n", "  test:\n    name: tests\n", note["path"])


def composed(request, files):
    service = "image: acme/dev\ncommand: torchrun t.py\n" + request
    return job(UP, files=files | {"compose.yaml": f"services:\n  test:\n{indent(service, '    ')}"})


def quoted_keys_for(request):
    """Replace a service's request with the keys that the help quotes, and call any queue."""

    def follow(advice):
        _, keys, *variable = advice.says("give service `test`").quoted
        keys += f"\n    environment:\n      {variable[0]}" if variable else ""
        advice.replace(request.replace("\n", "\n    "), keys, "compose.yaml")
        if "ask the queue" in advice.text:
            queue_instead_of(UP, lambda _: UP)(advice)

    return follow


UP = "docker compose up"
PINNED = "CUDA_VISIBLE_DEVICES=6,7 pytest"
LOCKED = "flock /tmp/gpu.lock torchrun t.py"
EXPOSED = "docker run --gpus all acme/dev pytest"
BARE = "docker run --rm acme/dev nvidia-smi"
IN_POD = "docker run -d --name box {} acme/dev sleep 1d\ndocker exec -e {}=0 box pytest"

CASES = [
    HelpCase("adhoc-allocator", job(PINNED), queue_instead_of(PINNED)),
    HelpCase("adhoc-allocator", job(PINNED, files=LEGACY), queue_instead_of(PINNED)),
    HelpCase("adhoc-allocator", job(LOCKED), queue_instead_of(LOCKED, lambda _: "torchrun t.py")),
    HelpCase("adhoc-allocator", job(LOCKED, files=SHARED), quoted_for("flock /tmp/gpu.lock")),
    HelpCase("adhoc-allocator", job(SERVERS), divide_in_one_task),
    HelpCase("adhoc-allocator", job(SERVERS, files=SHARED), divide_the_runners_list),
    HelpCase(
        "adhoc-allocator",
        job("docker run --gpus device=3 acme/dev pytest"),
        with_quoted_flags("docker run --gpus device=3 acme/dev pytest", "--gpus device=3"),
    ),
    HelpCase(
        "adhoc-allocator",
        {
            name: text.replace("steps:\n", "steps:\n      - uses: actions/checkout@v4\n")
            + "      - if: always()\n        run: bash ci/release_gpus.sh\n" * (name == WORKFLOW)
            for name, text in job("bash ci/acquire_gpus.sh 4", LAUNCH, files=LEGACY).items()
        },
        move_as_fix_does,
    ),
    HelpCase("queue-bypassed", job(LAUNCH), queue_instead_of(LAUNCH)),
    HelpCase("queue-bypassed", job(LAUNCH, files=SHARED), quoted_before(LAUNCH)),
    HelpCase("queue-bypassed", job(EXPOSED), with_quoted_flags(EXPOSED, "--gpus all")),
    HelpCase(
        "queue-bypassed",
        job("pytest", keys="container: {image: acme/dev, options: --gpus all}"),
        queue_instead_of("pytest"),
    ),
    HelpCase(
        "queue-bypassed",
        job("apptainer exec --nv dev.sif pytest", files=SHARED),
        quoted_before("--nv"),
    ),
    HelpCase(
        "gpus-not-passed",
        job(f"{TASK} 'docker run --gpus 2 acme/dev pytest'"),
        quoted_for("--gpus 2"),
    ),
    HelpCase("gpus-not-passed", job(f"{TASK} 'docker run {AMD} i pytest'"), quoted_for(AMD)),
    HelpCase(
        "gpus-not-passed",
        job("docker run --gpus all -e NVIDIA_VISIBLE_DEVICES i pytest", files=SHARED),
        lambda advice: quoted_for("--gpus all -e NVIDIA_VISIBLE_DEVICES")(
            advice.says("${NVIDIA_VISIBLE_DEVICES:?}")
        ),
    ),
    HelpCase(
        "gpus-not-passed",
        job("unset CUDA_VISIBLE_DEVICES; pytest", files=SHARED),
        lambda advice: advice.says("do not unset CUDA_VISIBLE_DEVICES").replace(
            "unset CUDA_VISIBLE_DEVICES; ", ""
        ),
    ),
    HelpCase("all-gpus-exposed", job(EXPOSED, files=SHARED), quoted_for("--gpus all")),
    HelpCase(
        "all-gpus-exposed",
        job("pytest", files=SHARED, keys="container: {image: acme/dev, options: --gpus all}"),
        lambda advice: quoted_for("--gpus all")(advice.says("-e CUDA_VISIBLE_DEVICES`")),
    ),
    HelpCase(
        "all-gpus-exposed",
        job('docker run --gpus "device=${CUDA_VISIBLE_DEVICES:-all}" i pytest', files=SHARED),
        lambda advice: advice.replace(*reversed(advice.quoted)),
    ),
    HelpCase(
        "all-gpus-exposed",
        job(IN_POD.format(AMD, "HIP_VISIBLE_DEVICES"), files=POD),
        quoted_for(AMD),
    ),
    HelpCase(
        "all-gpus-exposed",
        job(IN_POD.format("--gpus all", "CUDA_VISIBLE_DEVICES"), files=POD),
        quoted_for("--gpus all"),
    ),
    HelpCase("container-without-gpu", job(BARE, files=OWNED), quoted_before("--rm")),
    HelpCase(
        "container-without-gpu",
        job("docker run --rm acme/dev torchrun t.py", files=SHARED),
        quoted_before("--rm"),
    ),
    HelpCase(
        "container-without-gpu",
        job("docker run --rm acme/dev torchrun t.py"),
        with_quoted_flags("docker run --rm acme/dev torchrun t.py", "--rm"),
    ),
    *(
        HelpCase(rule, composed(request, files), quoted_keys_for(request))
        for rule, request, files in [
            ("adhoc-allocator", "gpus: [{device_ids: ['4', '5']}]", QUEUE),
            ("adhoc-allocator", "gpus: [{device_ids: ['4', '5']}]", SHARED),
            ("all-gpus-exposed", "gpus: all", SHARED),
            ("all-gpus-exposed", "gpus: all\nenvironment: {CUDA_VISIBLE_DEVICES: '0'}", POD),
            ("all-gpus-exposed", "devices: [/dev/kfd, /dev/dri]", SHARED),
            ("container-without-gpu", "init: true", OWNED),
            ("container-without-gpu", "init: true", SHARED),
            ("container-without-gpu", "init: true", QUEUE),
        ]
    ),
    HelpCase("too-many-gpus", job(LAUNCH, files=OWNED), ask_for_at_most),
    HelpCase(
        "gpu-job-on-cpu-runner",
        job(f"{LAUNCH} --device cuda", runner="ubuntu-latest"),
        quoted_before(LAUNCH),
    ),
    HelpCase(
        "gpu-job-on-cpu-runner",
        job(EXPOSED, runner="ubuntu-latest"),
        lambda advice: advice.says("without GPU flags").replace("--gpus all ", ""),
    ),
    HelpCase(
        "gpu-job-on-cpu-runner",
        job(EXPOSED, runner="ubuntu-latest", files=OWNED),
        lambda advice: advice.says("use a GPU runner").replace("ubuntu-latest", "host"),
    ),
    HelpCase(
        "unknown-runner",
        job(
            "make",
            runner="hosts",
            files={"labelcheck.toml": "runners_complete = true\n" + OWNED["labelcheck.toml"]},
        ),
        lambda advice: advice.says("correct the label").replace(
            "hosts", advice.finding["message"].split("`")[-2]
        ),
    ),
    HelpCase(
        "invalid-queue-call",
        job("python3 ci/gpu_task_queue.py unit:4"),
        lambda advice: advice.says("--install git|").replace("unit:4", "--install git unit:4"),
    ),
    HelpCase(
        "expression-in-task",
        job(
            TASK + ' "./sweep ${{ inputs.sizes }}"',
            head="on: {workflow_dispatch: {inputs: {sizes: {type: string}}}}",
        ),
        pass_the_input_as_data,
    ),
    HelpCase(
        "missing-release",
        job(f"{TASK} pytest", files=LEGACY),
        lambda advice: advice.append(advice.pasted, depth=6),
    ),
    HelpCase(
        "missing-script",
        job("bash .github/bnech.sh", files=OWNED | {".github/bench.sh": "pytest\n"}),
        lambda advice: advice.says("correct the path").replace("bnech", "bench"),
    ),
    HelpCase(
        "superseded-runs",
        job("pytest", head="on: pull_request"),
        lambda advice: advice.append(advice.pasted),
    ),
    HelpCase(
        "superseded-runs",
        job("pytest", head="on: pull_request\nconcurrency: {group: gpu, queue: max}"),
        keep_the_lock_on_the_job,
    ),
    HelpCase(
        "superseded-runs",
        job("pytest", head="on: pull_request", keys="environment: lab"),
        lambda advice: advice.says("only the GPU jobs").append(group_from(advice), depth=4),
    ),
    HelpCase(
        "superseded-runs",
        job("pytest", head="on: {pull_request: {types: [labeled, synchronize]}}"),
        lambda advice: advice.append(group_from(advice)),
    ),
    HelpCase(
        "uncancellable-job",
        job("pytest", keys="if: always()"),
        lambda advice: advice.replace("always()", "${{ " + advice.quoted[0] + " }}"),
    ),
    HelpCase(
        "missing-timeout",
        job("pytest", files={"labelcheck.toml": "rules.missing-timeout = 'warning'"}, runner="gpu"),
        lambda advice: advice.append(f"{advice.quoted[0]}: 30", depth=4),
    ),
    HelpCase(
        "cpu-job-on-gpu-runner",
        job("ruff check"),
        lambda advice: advice.replace("host", advice.text.split()[-1]),
    ),
    HelpCase(
        "host-wide-kill",
        job("docker run -d redis", "docker ps -q | xargs -r docker stop"),
        label_the_containers,
    ),
    HelpCase("host-wide-kill", job("./serve &", "pkill python"), kill_by_id),
    HelpCase(
        "task-output-lost",
        job(f"{TASK} './sweep > out.csv'", "cat out.csv"),
        lambda advice: advice.replace("out.csv'", f"out.csv {advice.quoted[0]}'"),
    ),
    HelpCase(
        "required-check-missing",
        job("pytest", files={"labelcheck.toml": 'required_checks = ["tests"]'}, runner="gpu"),
        take_the_nearest_name,
    ),
]


@over(CASES)
def test_help_works(project, case):
    assert_help_works(project, case)
