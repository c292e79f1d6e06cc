import pytest

from labelcheck.project import Project

PATH = ".github/workflows/ci.yml"


def load(project, head, job=""):
    text = f"{head}\njobs:\n  j:\n    runs-on: x\n    steps: [{{run: make}}]\n    {job}\n"
    return Project.load(project.write({PATH: text}).root).workflows


@pytest.mark.parametrize("on", ["push", "[push]", "{push: null}"])
def test_each_form_of_on(project, on):
    workflow = load(project, f"on: {on}").by_path[PATH]
    assert (workflow.name, list(workflow.triggers)) == (PATH, ["push"])


def test_crons_filters_and_the_events_of_a_job(project):
    head = "on:\n  push: {tags: [v*]}\n  schedule: [{cron: '0 2 * * *'}]"
    workflows = load(project, head, "if: github.event_name != 'push'")
    push, schedule = workflows.by_path[PATH].triggers.values()
    assert (push.filters, schedule.crons, schedule.span.line) == (("tags",), ("0 2 * * *",), 3)
    assert workflows.jobs[0].events == ("schedule",)


@pytest.mark.parametrize(
    ("group", "cancel", "event", "expected"),
    [
        (
            "${{ github.workflow }}-${{ github.head_ref }}",
            "true",
            "pull_request",
            ("CI-{branch}", True),
        ),
        ("${{ github.head_ref || github.run_id }}", "true", "push", ("{run}", True)),
        (
            "${{ github.event.pull_request.number || 0 }}",
            "false",
            "pull_request",
            ("{branch}", False),
        ),
        ("g", "${{ github.event_name != 'push' }}", "push", ("g", False)),
        ("g", "${{ github.ref != 'refs/heads/main' }}", "pull_request", ("g", True)),
        ("g", "${{ github.ref != 'refs/heads/main' }}", "push", ("g", None)),
    ],
)
def test_a_group_depends_on_the_event(project, group, cancel, event, expected):
    head = f"name: CI\non: push\nconcurrency:\n  group: {group}\n  cancel-in-progress: {cancel}"
    assert load(project, head).by_path[PATH].concurrency.groups[event][:2] == expected


def test_a_job_has_a_group_for_each_leg(project):
    job = "concurrency: gpu-${{ matrix.n }}\n    strategy: {matrix: {n: [1, 2]}}"
    legs = load(project, "on: push", job).jobs[0].legs
    assert [leg.concurrency.groups["push"][:2] for leg in legs] == [
        ("gpu-1", False),
        ("gpu-2", False),
    ]
