"""`fix --workflows` adds a cancelling group only where a cancelled run loses nothing."""

import re
import subprocess

import pytest

from tests.jobs import WORKFLOW

GPU = "[self-hosted, gpu]"
TEST = "- run: pytest"


@pytest.mark.parametrize(
    ("on", "keys"),
    [
        ("pull_request", ""),
        ("[push, pull_request, workflow_dispatch]", "permissions: {contents: read}"),
        (
            "{pull_request: {types: [synchronize, ready_for_review]}}",
            "if: github.event.pull_request.draft == false",
        ),
    ],
)
def test_a_group_is_added_only_with_the_flag(job, tool, on, keys):
    project = job.steps(TEST, GPU, on, keys).project
    project.run("fix", "--unsafe")
    assert job.rules == ["superseded-runs"]
    cure = job.findings[0]["cure"]
    project.run("fix", "--workflows")
    assert job.rules == []
    assert cure.removeprefix("give the workflow:\n") in project.read(WORKFLOW)
    subprocess.run([tool("actionlint"), "-ignore=label", WORKFLOW], check=True)


@pytest.mark.parametrize(
    ("on", "steps", "keys", "reason"),
    [
        ("{pull_request: {types: [synchronize, labeled]}}", TEST, "", "`labeled` event"),
        ("[pull_request, pull_request_review]", TEST, "", "cancel one another"),
        ("[pull_request, pull_request_target]", TEST, "", "cancel one another"),
        ("[pull_request, workflow_call]", TEST, "", "that call it"),
        ("pull_request", TEST, "if: github.event.action != 'reopened'", "might skip"),
        ("pull_request", TEST + "\n  if: github.actor != 'bot'", "", "might skip"),
        ("pull_request", TEST, "environment: preview", "has `environment`"),
        ("pull_request", TEST, "permissions: {packages: write}", "may publish"),
        ("pull_request", TEST, "env: {KEY: '${{ secrets.KEY }}'}", "may publish"),
        ("pull_request", TEST + "\n- run: docker push acme/dev", "", "may publish"),
        ("pull_request", TEST + "\n- uses: acme/ship@v1", "", "may publish"),
        ("pull_request", "- run: python3 ci/gpu_task_queue.py --task 1 t pytest", "", "keep its"),
    ],
)
def test_any_other_workflow_is_withheld(job, on, steps, keys, reason):
    project = job.steps(steps, GPU, on, keys).write({"ci/release_gpus.sh": ""})
    before = project.read(WORKFLOW)
    done = project.json("fix", "--workflows")
    [cure] = [each["cure"] for each in done["findings"] if each["rule"] == "superseded-runs"]
    assert reason in cure and [fix["withheld"] for fix in done["fixes"]] == [cure]
    assert project.read(WORKFLOW) == before


def test_a_job_that_never_runs_for_a_pull_request_may_publish(job):
    project = job.steps(TEST, GPU, "[push, pull_request]").project
    ship = "  ship:\n    if: github.event_name == 'push'\n    runs-on: ubuntu-latest\n"
    text = project.read(WORKFLOW) + ship + "    steps:\n      - run: twine upload dist/*\n"
    project.write({WORKFLOW: text.encode()}).run("fix", "--workflows")
    assert "cancel-in-progress" in project.read(WORKFLOW)


def test_no_two_workflows_get_the_same_group(job):
    project = job.steps(TEST, GPU, "pull_request").project
    text = project.read(WORKFLOW)
    names = ["ci.yml", "ci.yaml", "a-b.yml", "a.b.yml", "gpu.yml", "GPU.yml", "old.yml", "z.yml"]
    files = {f".github/workflows/{name}": text for name in names}
    files[".github/workflows/z.yml"] += (
        "concurrency:\n  group: OLD.yml-${{ github.event.number }}\n"
    )
    project.write(files).run("fix", "--workflows")
    groups = re.findall(r"group: (.*)-\$", "".join(map(project.read, files)))
    assert groups == ["ci.yml", "ci.yaml", "a-b.yml", "a.b.yml", "OLD.yml"]


@pytest.mark.parametrize("command", ["bash ci/all.sh", "make check"])
def test_a_job_whose_script_publishes_is_withheld(project, command):
    workflow = f"on: pull_request\njobs:\n  t:\n    runs-on: {GPU}\n    steps: [run: {command}]\n"
    scripts = {"Makefile": "check:\n\tbash ci/all.sh\n", "ci/all.sh": "pytest\n. ci/end.sh\n"}
    for last, is_added in (("docker push acme/a", False), ("echo done", True)):
        project.write({".github/workflows/ci.yml": workflow, "ci/end.sh": last, **scripts})
        project.run("fix", "--workflows")
        assert ("concurrency" in project.read(".github/workflows/ci.yml")) == is_added
