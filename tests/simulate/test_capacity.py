"""Replays, sweeps, and one revision against another."""

import json
import subprocess

import pytest

from tests.job_records import one_runner, record
from tests.jobs import WORKFLOW

REPLAY = ("simulate", "queue", "--history", "jobs.json")
ALLOCATING = """
    name: CI
    on: push
    jobs:
      bench:
        name: Bench ${{ matrix.kernel }}
        runs-on: [self-hosted, linux-8gpu]
        strategy: {matrix: {kernel: [gemm, scan, sort]}}
        steps:
          - {name: Acquire, run: ci/acquire_gpus.sh 8}
          - run: torchrun ${{ matrix.kernel }}.py
"""
QUEUED = """
    name: CI
    on: push
    jobs:
      all:
        runs-on: [self-hosted, linux-8gpu]
        steps:
          - run: >
              python ci/gpu_task_queue.py --task 8 c 'torchrun sort.py'
              --task 8 a 'torchrun gemm.py' --task 8 b 'torchrun scan.py'
"""


@pytest.fixture
def recorded(project):
    other = record(0, 0, 50, labels=["mac"], name="<script>alert(1)</script>")
    return project.write({"jobs.json": json.dumps([*one_runner(), other])})


def test_a_replay_gives_the_recorded_waits(recorded):
    pool, _ = recorded.json(*REPLAY)["pools"]
    assert pool["wait"] == pool["recorded_wait"] == {"mean": 100, "median": 100, "p90": 180}


def test_a_sweep_changes_only_the_chosen_pool(recorded):
    sides = recorded.json(*REPLAY, "--set", "runners=1,2,3", "--pool", "LINUX-8gpu")["comparison"]
    assert [[pool["runners"] for pool in side["pools"]] for side in sides] == [
        [1, 1],
        [2, 1],
        [3, 1],
    ]
    assert [round(side["pools"][0]["wait"]["mean"]) for side in sides] == [100, 33, 0]


@pytest.mark.parametrize(("values", "least"), [("4,3,2,1", 2), ("1", None)])
def test_the_least_that_meets_a_target(recorded, values, least):
    arguments = (*REPLAY, "--set", f"runners={values}", "--target", "wait_p90=90")
    met_by = recorded.json(*arguments)["target"]["met_by"]
    assert (met_by and met_by["settings"]["runners"]) == least
    assert recorded.run(*arguments).status == (least is None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set runner=2", "did you mean `runners`"),
        ("--set runners", "takes NAME=VALUE, where NAME is one of runners"),
        ("--set runners=0", "from 1 to"),
        ("--set slots=1.5", "whole numbers"),
        ("--set runners=2 --pool windows", "no pool has windows"),
        ("--target p90=nan", "wait_p90"),
        ("--html jobs.json", "will not overwrite"),
        ("--against nowhere", "git"),
    ],
)
def test_bad_usage(recorded, arguments, message):
    done = recorded.run(*REPLAY, *arguments.split())
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_scenario_is_fitted_to_the_records(project):
    runs = [record(n * 1800, n * 1800, n * 1800 + 100 + n, run_id=n + 1) for n in range(101)]
    project.write({"jobs.json": json.dumps(runs)}).run(*REPLAY, "--write-scenario", "fitted.yaml")
    text = project.read("fitted.yaml")
    assert ("per_hour: 2.02" in text, "{median: 150, p90: 190}" in text) == (True, True)
    assert 70 < project.json("simulate", "queue", "fitted.yaml")["metrics"]["ran"] < 130


def test_names_stay_text_in_the_page(recorded):
    recorded.run(*REPLAY, "--set", "runners=1,2", "--html", "page.html")
    assert "<script>alert" not in recorded.read("page.html")
    assert "<polyline" in recorded.read("page.html")


@pytest.fixture
def migrated(job):
    job.write({WORKFLOW: ALLOCATING}).commit()
    return job.write({WORKFLOW: QUEUED})


def test_the_same_work_takes_as_long_in_both_revisions(migrated):
    def durations(*arguments):
        tasks = migrated.json("simulate", "queue", *arguments)["tasks"]
        return {task["task"]: round(task["finished"] - task["started"], 3) for task in tasks}

    before = durations("--against", "HEAD", "--write-scenario", "today.yaml")
    after = durations("today.yaml")
    assert len(set(before.values())) == 3
    assert list(before.values()) == [after["a"], after["b"], after["c"]]


def test_the_recorded_load_in_both_revisions(migrated):
    times = {"gemm": (0, 100), "scan": (120, 320), "sort": (360, 660)}
    records = [
        record(0, 0, end, f"Bench {kernel}", steps=[("Acquire", 0, start)])
        for kernel, (start, end) in times.items()
    ]
    migrated.write({"jobs.json": json.dumps(records)})
    result = migrated.json(*REPLAY, "--against", "HEAD")
    minutes = [side["metrics"]["slot_minutes"] * 60 for side in result["comparison"]]
    assert list(map(round, minutes)) == [100 + 320 + 660, 605]
    assert result["answer"][1].startswith("Better: ")


def steps(keys, on="pull_request", top=""):
    return f"""
        on: {on}
        {top}
        jobs:
          test:
            runs-on: [self-hosted, linux-8gpu]
            steps:
              - run: python ci/gpu_task_queue.py --task 1 a b
              - {{if: always(), run: release_gpus.sh}}
            {keys}
    """


def tasks_of(job, *arguments):
    return job.project.json("simulate", "queue", *arguments)["tasks"]


@pytest.mark.parametrize("cron", ["30 2 * * *", "30 2 * JAN-DEC SUN-SAT"])
def test_a_nightly_workflow_runs_by_its_schedule(job, cron):
    nightly = steps("", on=f"{{schedule: [{{cron: '{cron}'}}]}}")
    job.write({WORKFLOW: steps(""), ".github/workflows/nightly.yml": nightly})
    assert [task["job"] for task in tasks_of(job)] == ["push#1/ci/test"]
    starts = [task["queued"] for task in tasks_of(job, "--hours", 48) if "nightly" in task["job"]]
    assert starts == [9000, 9000 + 86400]


def test_a_timeout(job):
    job.write({WORKFLOW: steps("timeout-minutes: 1")})
    assert [task["outcome"] for task in tasks_of(job)] == ["timed-out"]


def test_max_parallel(job):
    job.write({WORKFLOW: steps("strategy: {max-parallel: 2, matrix: {n: [1, 2, 3]}}")})
    first, second, third = tasks_of(job)
    assert 0 < third["started"] - min(first["finished"], second["finished"]) <= 10


@pytest.mark.parametrize(
    ("group", "cancels"),
    [("${{ github.ref }}", True), ("one", True), ("${{ github.run_id }}", False)],
)
def test_a_newer_push_cancels_the_run_in_its_group(job, group, cancels):
    top = f"concurrency: {{group: '{group}', cancel-in-progress: true}}"
    job.write({WORKFLOW: steps("", top=top)})
    assert any(task["outcome"] == "cancelled" for task in tasks_of(job, "--hours", 500)) == cancels


@pytest.mark.parametrize("key", ["concurrency", "workflow_concurrency"])
def test_a_group_that_queues_holds_across_runs(project, key):
    scenario = """
        version: 1
        hosts: [{name: node, gpus: 1, count: 3}]
        load:
          - name: push
            every: 1
            count: 3
            jobs:
              - {name: a, allocator: none, tasks: [{gpus: 1, seconds: 10}], KEY: GROUP}
    """
    scenario = scenario.replace("KEY", key).replace("GROUP", "{group: gpu, queue: max}")
    tasks = project.write({"s.yaml": scenario}).json("simulate", "queue", "s.yaml")["tasks"]
    assert [task["started"] for task in tasks] == [0, 10, 20]


def test_a_hosts_count(project):
    scenario = """
        version: 1
        hosts: [{name: node, gpus: 1, count: 2}]
        load: [{name: l, every: 0, count: 3, jobs: [{name: a, tasks: [{gpus: 1, seconds: 10}]}]}]
    """
    tasks = project.write({"s.yaml": scenario}).json("simulate", "queue", "s.yaml")["tasks"]
    assert [(task["host"], task["started"]) for task in tasks] == [
        ("node#1", 0),
        ("node#2", 0),
        ("node#1", 15),
    ]


def test_a_revision_called_today_is_a_side_of_its_own(migrated):
    subprocess.run(["git", "branch", "today"], cwd=migrated.root, check=True)
    sides = migrated.json("simulate", "queue", "--against", "today")["comparison"]
    assert [side["name"] for side in sides] == ["revision today", "today"]
    assert sides[0]["metrics"]["slot_minutes"] > sides[1]["metrics"]["slot_minutes"]
