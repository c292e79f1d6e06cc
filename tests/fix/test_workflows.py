"""`fix --workflows`. The steps are run in bash, before and after, against stand-ins."""

import os
import re
import shutil
import subprocess
from textwrap import dedent, indent

import pytest
from ruamel.yaml import YAML

from tests.jobs import WORKFLOW

# It runs each task in a copy of the checkout, which it then deletes.
QUEUE = """
    import os, shutil, subprocess, sys, tempfile
    _, flag, ranks, name, command = sys.argv
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(os.environ["GITHUB_WORKSPACE"], folder, dirs_exist_ok=True)
        env = {**os.environ, "GPU_DEVICES": f"{ranks} cards"}
        sys.exit(subprocess.call(["bash", "-c", command], cwd=folder, env=env))
"""
ALLOCATOR = """
    export GPU_DEVICES="$1 cards"
    echo "GPU_DEVICES=$1 cards" >> "$GITHUB_ENV"
"""
# Records where it ran, with which GPUs and arguments. It fails if its first argument says so.
PROGRAM = """#!/bin/bash
    { printf '%s on %s:' "$(cat .here)" "$GPU_DEVICES"; printf ' <%s>' "$@"; echo; } >> "$RECORD"
    mkdir -p results; echo done > "results/$1"; [ "$1" != fail ]
"""
VALUES = {"matrix.n": "2", "inputs.filter": "a b", "github.sha": "abc"}
HEAD = """\
on: {workflow_dispatch: {inputs: {filter: {type: string}}}}
jobs:
  test:
    runs-on: [self-hosted]  # the big host
    strategy: {matrix: {n: [1, 2]}}
    steps:
"""
ACQUIRE = "- run: bash ci/acquire_gpus.sh ${{ matrix.n }}\n"
UPLOAD = "- uses: actions/upload-artifact@v4\n  with: {path: results/}\n"

STEPS = {
    "one line": ACQUIRE + "# Keep me.\n- run: work a ${{ matrix.n }}  # and me\n",
    "results": ACQUIRE + "- run: work a\n" + UPLOAD + "- run: bash ci/release_gpus.sh\n",
    "a failure": ACQUIRE + "- run: |\n    work fail\n    work never\n" + UPLOAD,
    "quotes": ACQUIRE + """- run: work 'a $b' "c'd" \\$e\n""",
    "inputs": ACQUIRE
    + "- run: |\n"
    + """    work a ${{ inputs.filter }} "${{ inputs.filter }}" '-${{ inputs.filter }}'\n""",
    "inputs beside other variables": ACQUIRE
    + "- env:\n    A: b\n  run: work $A ${{ inputs.filter }} ${{ github.sha }}\n",
    "the grant as an expression": ACQUIRE + '- run: work a "${{ env.GPU_DEVICES }}"\n',
    "one step": "- run: |\n    N=2\n    size=big\n    source ci/acquire_gpus.sh $N\n"
    "    work $size\n    bash ci/release_gpus.sh\n",
    "two steps": ACQUIRE + "- run: work a\n- run: echo between\n- run: work $(cat results/a)\n",
    "a folder": ACQUIRE + "- run: work a\n  working-directory: sub\n- run: cat sub/results/a\n",
    "a pipe": ACQUIRE + "- shell: bash\n  run: work fail | cat\n",
    "folded": ACQUIRE + "- name: Test\n  run: >-\n    work a\n    b\n",
}


@pytest.fixture
def legacy(job):
    job.write(
        {
            "ci/gpu_task_queue.py": QUEUE,
            "ci/acquire_gpus.sh": ALLOCATOR,
            "ci/release_gpus.sh": 'echo released >> "$RECORD"',
            ".here": "root",
            "sub/.here": "sub",
        }
    )
    return lambda steps: job.project.write({WORKFLOW: (HEAD + indent(steps, " " * 6)).encode()})


def run_job(project, folder):
    """What the program was asked to do, whether the job passed, and which results are there."""
    workspace, record, variables = folder / "workspace", folder / "record", folder / "env"
    shutil.copytree(project.root, workspace)
    (folder / "work").write_text(dedent(PROGRAM))
    (folder / "work").chmod(0o755)
    variables.touch()
    record.touch()
    passes = True
    for step in YAML(typ="safe").load(project.read(WORKFLOW))["jobs"]["test"]["steps"]:
        if "run" not in step or not (passes or step.get("if")):
            continue
        env = dict(line.split("=", 1) for line in variables.read_text().splitlines())
        values = VALUES | {f"env.{name}": value for name, value in env.items()}

        def fill(text, values=values):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: values[match[1]], text)

        env |= {name: fill(value) for name, value in step.get("env", {}).items()}
        env |= {"PATH": f"{folder}:{os.environ['PATH']}", "RECORD": str(record)}
        env |= {"GITHUB_ENV": str(variables), "GITHUB_WORKSPACE": str(workspace)}
        flags = ["-eo", "pipefail"] if step.get("shell") else ["-e"]
        cwd = workspace / step.get("working-directory", "")
        passes &= not subprocess.call(["bash", *flags, "-c", fill(step["run"])], cwd=cwd, env=env)
    results = sorted(str(path.relative_to(workspace)) for path in workspace.glob("**/results/*"))
    return record.read_text().splitlines(), passes, results


@pytest.mark.parametrize("name", STEPS)
def test_the_moved_job_does_the_same(legacy, tmp_path, tool, name):
    project = legacy(STEPS[name])
    calls, passes, results = run_job(project, tmp_path / "before")
    done = project.json("fix", "--workflows")
    assert [fix["withheld"] for fix in done["fixes"]] == [None]
    assert done["findings"] == []
    new_calls, new_passes, new_results = run_job(project, tmp_path / "after")
    assert new_calls == [call for call in calls if call != "released"] + ["released"]
    assert new_passes == passes
    if "results" in STEPS[name]:
        assert results and set(new_results) <= set(results) and new_results[0] == results[0]
    assert all(
        comment in project.read(WORKFLOW) for comment in re.findall("#.*", HEAD + STEPS[name])
    )
    subprocess.run([tool("actionlint"), "-shellcheck=", WORKFLOW], check=True)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (ACQUIRE + "  if: matrix.n > 1\n- run: work\n", "under a condition"),
        (ACQUIRE + "- run: work\n" + ACQUIRE + "- run: work\n", "more than once"),
        (ACQUIRE + "- {run: work}\n", "flow style"),
        (ACQUIRE + "- run: work &\n- run: work b\n", "a process"),
        (ACQUIRE + "- run: work\n  shell: bash -l {0}\n", "a shell"),
        ("- run: |\n    cd sub\n    . ../ci/acquire_gpus.sh 1\n    work\n", "would not inherit"),
        ("- run: G=$(bash ci/acquire_gpus.sh 1); work\n", "a line of its own"),
        (ACQUIRE, "no step after it"),
    ],
)
def test_what_cannot_be_proved_is_withheld(legacy, steps, reason):
    project = legacy(steps)
    before = project.read(WORKFLOW)
    assert reason in project.json("fix", "--workflows")["fixes"][0]["withheld"]
    assert project.read(WORKFLOW) == before


def test_the_help_is_the_edit(legacy):
    project = legacy(STEPS["one line"])
    cure = project.json("check")["findings"][0]["cure"]
    assert project.run("fix", "--workflows", "--diff").status == 1
    assert "acquire" in project.read(WORKFLOW)
    project.run("fix", "--workflows")
    assert "${{ matrix.n }}" in cure and cure.split("\n")[-1] in project.read(WORKFLOW)


def test_line_ends_and_encoding_stay(legacy):
    project = legacy(STEPS["results"])
    saved = "\ufeff" + project.read(WORKFLOW).replace("\n", "\r\n")
    project.write({WORKFLOW: saved.encode()}).run("fix", "--workflows")
    text = project.read(WORKFLOW)
    assert text[0] == "\ufeff" and "--task" in text and "\n" not in text.replace("\r\n", "")


def test_a_cancelling_group_is_added_only_with_the_flag(job, tool):
    project = job.script("pytest", on="pull_request", runner="[self-hosted, gpu]").project
    project.run("fix", "--unsafe")
    assert job.rules == ["superseded-runs"]
    project.run("fix", "--workflows")
    assert job.rules == []
    subprocess.run([tool("actionlint"), "-ignore=label", WORKFLOW], check=True)


@pytest.mark.parametrize("queue", [{}, {"ci/gpu_task_queue.py": ""}])
def test_it_says_why_a_job_with_no_allocator_script_stays(project, queue):
    job = "on: push\njobs:\n  t:\n    runs-on: a100\n    steps:\n      - run: "
    project.write({WORKFLOW: job + "CUDA_VISIBLE_DEVICES=6,7 pytest\n", **queue})
    assert project.json("fix")["fixes"] == []
    assert "calls an allocator script" in project.run("fix", "--workflows", "--diff").err
