"""The help of the rules about what a workload or a row asks for."""

from tests.rules.help.harness import HelpCase, assert_help_works, over

POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n"
WORKER = {
    "workers/a/Dockerfile": "FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04\nLABEL isGPUWorker=true\n"
}
STACKS = ("nvidia/cuda:12.4.1-base-ubuntu22.04", "rocm/dev-ubuntu-24.04", "intel/vllm:0.10.2-xpu")


def service(*settings):
    return {"compose.yaml": "services:\n  a:\n" + "".join(f"    {each}\n" for each in settings)}


def air_run(kind, count, version=6):
    compute = f"compute:\n  accelerator_type: {kind}\n  num_accelerators: {count}\n"
    return {"a.yaml": f"experiment_name: a\n{compute}environment:\n  version: {version}\n"}


def row(**cells):
    lines = (["name", "queue", *cells], ["a", "gpu", *cells.values()])
    return WORKER | {"workers.tsv": "".join("\t".join(line) + "\n" for line in lines)}


def paste(advice):
    advice.append(advice.pasted, depth=4)


def paste_over(old):
    return lambda advice: advice.replace(old, advice.pasted)


def write_in_cell(old):
    return lambda advice: advice.replace(f"\t{old}\n", f"\t{advice.quoted[0]}\n")


CASES = [
    *(
        HelpCase("gpu-not-requested", files, paste)
        for image in STACKS
        for files in (
            service(f"image: {image}", "environment: [DEVICE=gpu]"),
            {"a.yaml": f"{POD}    image: {image}\n    args: [--device, gpu]\n"},
        )
    ),
    HelpCase(
        "gpu-requested-for-cpu-image",
        service("image: redis:7", "gpus: all"),
        lambda advice: advice.says("remove the request").replace("gpus: all", ""),
    ),
    HelpCase(
        "invalid-gpu-request",
        service("image: vllm/vllm-openai", "gpus: some"),
        lambda advice: paste(advice.replace("    gpus: some\n", "")),
    ),
    HelpCase(
        "unknown-accelerator",
        air_run("gpu_8xh100", 8),
        lambda advice: advice.replace("gpu_8xh100", advice.finding["message"].split("`")[3]),
    ),
    HelpCase("invalid-gpu-count", air_run("GPU_8xH100", 9), paste_over("num_accelerators: 9")),
    HelpCase("invalid-gpu-count", row(accelerator="GPU_8xH100", gpus="9"), write_in_cell("9")),
    HelpCase("invalid-gpu-count", row(gpus="0"), write_in_cell("0")),
    HelpCase("environment-too-old", air_run("GPU_8xB300", 8, 5), paste_over("version: 5")),
    HelpCase(
        "environment-too-old",
        row(accelerator="GPU_8xB300", gpus="8", env_version="5"),
        write_in_cell("5"),
    ),
    HelpCase(
        "invalid-memory-plan",
        row(memory_mb="32000", memory_max_mb="16000"),
        lambda advice: advice.says("lower `memory_mb`").replace("32000", "8000"),
    ),
    HelpCase(
        "invalid-memory-plan",
        {"a.yaml": "pipetask: {a: {requestMemory: 4000}}\nmemoryMultiplier: 0.5\n"},
        lambda advice: advice.says("remove").replace(f"{advice.quoted[0]}: 0.5", ""),
    ),
]


@over(CASES)
def test_the_help_mends_the_fault(project, case):
    assert_help_works(project, case)
