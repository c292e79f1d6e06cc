"""The help of the rules about workers, their code, and the check itself."""

import re
import shlex

from tests.rules.help.harness import HelpCase, assert_help_works, over

FILE, MANIFEST = "workers/a/Dockerfile", "workers.tsv"
SLIM, CUDA = "FROM python:3.12-slim\n", "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n"
TORCH = "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\n"
CPU, GPU = 'LABEL isGPUWorker="false"\n', 'LABEL isGPUWorker="true"\n'
STARTS = 'COPY run.py /\nCMD ["python3", "/run.py"]\n'
# Beside this worker, a move to the gpu queue needs the grant label too.
GRANTED = {"workers/b/Dockerfile": CUDA + GPU + 'LABEL com.nvidia.volumes.needed="nvidia_driver"\n'}
BUILT = '[{"RepoTags": ["acme/a:latest"], "Config": {"Labels": %s}}]'


def rows(queue):
    return {MANIFEST: f"name\tqueue\na\t{queue}\nb\tgpu\n"} | GRANTED


def first_choice(advice):
    """Write the labels, and move the row, as the first alternative of the help says."""
    choice = advice.text.partition(", or ")[0]
    if labels := re.findall(r'[\w.]+="\w+"', choice):
        text = advice.project.read(FILE)
        if "isGPUWorker" in choice:
            text = re.sub(r"LABEL isGPUWorker=.*\n", "", text)
        advice.project.write({FILE: f"{text}LABEL {' '.join(labels)}\n"})
    if queue := re.search(r"move its row to (\w+)", choice):
        advice.project.write(rows(queue[1]))


def run_the_command(advice):
    program, *arguments = shlex.split(advice.quoted[-1])
    assert (program, advice.project.run(*arguments).status) == ("labelcheck", 0)


def choose_the_device(old):
    return lambda advice: advice.replace(old, re.search(r'"cuda" if .* else "cpu"', advice.text)[0])


def code(text):
    return {"workers/a/run.py": f"import torch\n{text}\n"}


CASES = [
    HelpCase("missing-label", {FILE: SLIM} | rows("cpu"), first_choice),
    HelpCase("missing-label", {FILE: CUDA} | rows("gpu"), first_choice),
    HelpCase("invalid-label", {FILE: CUDA + "LABEL isGPUWorker=ture\n"} | GRANTED, first_choice),
    HelpCase("nonstandard-label", {FILE: CUDA + "LABEL isGPUWorker=Yes\n"}, first_choice),
    HelpCase("gpu-image-on-cpu-queue", {FILE: CUDA + CPU} | rows("cpu"), first_choice),
    HelpCase("cpu-image-on-gpu-queue", {FILE: SLIM + GPU} | rows("gpu"), first_choice),
    HelpCase("gpu-not-granted", {FILE: CUDA + GPU} | GRANTED, first_choice),
    HelpCase("manifest-mismatch", {FILE: CUDA + CPU} | rows("gpu"), first_choice),
    HelpCase("manifest-mismatch", {FILE: SLIM + CPU} | rows("gpu"), first_choice),
    HelpCase("manifest-mismatch", {FILE: SLIM + GPU} | rows("cpu"), first_choice),
    HelpCase("unlisted-worker", {FILE: SLIM + CPU, MANIFEST: "name\tqueue\n"}, run_the_command),
    HelpCase("stale-manifest-row", rows("cpu"), run_the_command),
    HelpCase(
        "invalid-manifest-row",
        {FILE: SLIM + CPU, MANIFEST: "name\tqueue\na\tcpu\na\tcpu\n"},
        lambda advice: advice.says("remove one").replace("a\tcpu\na\tcpu", "a\tcpu"),
    ),
    HelpCase(
        "stale-image",
        {FILE: SLIM + CPU, "built.json": BUILT % "null"},
        lambda advice: advice.says("rebuild").replace(
            "null", '{"isGPUWorker": "false"}', "built.json"
        ),
        ("--images", "built.json"),
    ),
    HelpCase(
        "code-needs-gpu",
        {FILE: SLIM + STARTS + CPU} | code('torch.ones(1).to("cuda")'),
        choose_the_device('"cuda"'),
    ),
    HelpCase(
        "code-needs-gpu",
        {
            FILE: SLIM + "RUN pip install cellpose\n" + STARTS + CPU,
            "workers/a/run.py": "from cellpose import models\nmodels.CellposeModel(gpu=True)\n",
        },
        lambda advice: advice.says("route the image for a GPU").replace(CPU, GPU, FILE),
    ),
    HelpCase(
        "code-ignores-gpu",
        {FILE: TORCH + STARTS + GPU} | code('torch.ones(1, device="cpu")'),
        choose_the_device('"cpu"'),
    ),
    HelpCase(
        "code-ignores-gpu",
        {FILE: TORCH + STARTS + GPU} | code("if torch.cuda.is_available:\n    print()"),
        lambda advice: advice.replace("is_available", advice.quoted[0]),
    ),
    HelpCase(
        "unreadable-file",
        {FILE: SLIM + CPU.replace("LABEL", "LABLE")},
        lambda advice: advice.says("correct it").replace("LABLE", "LABEL"),
    ),
    HelpCase(
        "unverified",
        {FILE: "FROM acme/base:1\n" + CPU, "labelcheck.toml": 'rules.unverified = "error"\n'},
        lambda advice: advice.says("[bases]").append(
            '[bases]\n"acme/base" = "cpu"', "labelcheck.toml"
        ),
    ),
    HelpCase(
        "unused-ignore",
        {FILE: SLIM + "# labelcheck: ignore[missing-label]\n" + CPU},
        lambda advice: advice.says("remove it").replace("# labelcheck: ignore[missing-label]", ""),
    ),
    HelpCase(
        "invalid-ignore",
        {FILE: SLIM + "# labelcheck: ignore[mising-label]\n" + CPU},
        lambda advice: advice.says("remove it").replace("# labelcheck: ignore[mising-label]", ""),
    ),
]


@over(CASES)
def test_the_help_mends_the_fault(project, case):
    assert_help_works(project, case)
