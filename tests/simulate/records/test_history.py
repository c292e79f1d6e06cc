import json

import pytest

from tests.job_records import at, one_runner, record

LOG = f"""
{at(30)} [GPU-QUEUE] start big on GPUs 0,1,2,3 (waited 20s)
{at(100)} [GPU-QUEUE] start small on GPUs 4 (waited 90s)
{at(200)} | Task | GPUs | Waited | Ran | Result |
{at(200)} | big | 4 | 20s | 50s | passed |
{at(200)} | small | 1 | 1m 30s | 1m 40s | passed |
"""


def history(project, records, *arguments):
    return project.write({"jobs.json": json.dumps(records)}).json(
        "history", "jobs.json", *arguments
    )


@pytest.mark.parametrize(
    "save",
    [
        json.dumps,
        lambda jobs: json.dumps({"total_count": 3, "jobs": jobs}, indent=2),
        lambda jobs: "".join(json.dumps({"jobs": [job]}) for job in jobs),
        lambda jobs: json.dumps([{"jobs": [job]} for job in jobs]),
        lambda jobs: "\r\n".join(map(json.dumps, jobs)),
        lambda jobs: "\n".join(json.dumps({"workflow_job": job}) for job in jobs),
        lambda jobs: json.dumps(jobs).replace("Z", ".000+00:00").encode("utf-16"),
    ],
)
def test_each_form_gives_the_same_figures(project, save):
    [pool] = project.write({"jobs": save(one_runner())}).json("history", "jobs")["pools"]
    assert (pool["labels"], pool["jobs"], pool["runners"]) == (["linux-8gpu", "self-hosted"], 3, 1)
    assert pool["wait"] == {"mean": 100, "median": 100, "p90": 180}
    assert (pool["slot_minutes"], pool["utilisation"], pool["waiting_share"]) == (5, 1, None)


def test_what_is_left_out_is_counted(project):
    kept = one_runner()
    others = [
        kept[0],
        {**kept[1], "id": 0, "run_attempt": 2, "created_at": at(900)},
        record(0, 1, 0, conclusion="skipped", labels=[], runner_name=None),
        {**record(0, 0, 0), "status": "in_progress", "completed_at": None},
        record(0, 0, 9000, conclusion="cancelled", runner_name=""),
        record(0, 500, 100),
    ]
    result = history(project, kept + others)
    assert result["pools"] == history(project, kept)["pools"]
    causes = ("skipped", "unfinished", "never_started", "inconsistent")
    assert result["left_out"] == {"repeated": 2, **dict.fromkeys(causes, 1)}


def test_time_that_is_lost(project):
    records = [record(0, 0, 60, conclusion="cancelled"), record(0, 0, 120, conclusion="failure")]
    [workflow] = history(project, records)["workflows"]
    assert (workflow["cancelled_minutes"], workflow["failed_minutes"]) == (1, 2)


def test_an_allocators_step_is_a_wait_for_gpus(job):
    job.steps("- {name: Get cards, run: ci/acquire_gpus.sh 4}\n- run: torchrun a.py")
    result = history(job.project, [record(0, 0, 100, steps=[("Get cards", 10, 50)])])
    [joined], [pool] = result["jobs"], result["pools"]
    assert (joined["job"], joined["allocation"], joined["gpus"]) == ("test", "adhoc", 4)
    assert (pool["gpu_wait"]["median"], pool["waiting_share"]) == (40, 0.4)
    assert pool["gpu_utilisation"] == 4 * 50 / (8 * 100)


@pytest.mark.parametrize("prefix", ["", "test\tRun tasks\t"])
def test_the_queues_log_shows_the_waits_inside_a_step(project, prefix):
    project.write({"log.txt": "".join(prefix + line for line in LOG.lstrip().splitlines(True))})
    result = history(project, [record(0, 0, 200), record(300, 300, 500)], "log.txt")
    assert [task["gpu_wait"]["mean"] for task in result["tasks"]] == [20, 90]
    assert result["pools"][0]["waiting_share"] == (20 + 20) / 400


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r"), ("[GPU-QUEUE]", "\x1b[1;32m[GPU-QUEUE]\x1b[0m"), (" on GPUs", "\xa0on GPUs")],
)
def test_a_log_as_a_terminal_or_a_browser_saves_it(project, old, new):
    project.write({"log.txt": LOG.replace(old, new).encode()})
    result = history(project, [record(0, 0, 200)], "log.txt")
    assert [task["gpu_wait"]["mean"] for task in result["tasks"]] == [20, 90]
    assert result["pools"][0]["waiting_share"] == (20 + 20) / 200


def test_before_and_after(project):
    later = [record(7200, 7200, 7300, run_id=2)]
    result = history(project, one_runner() + later, "--split", "2026-03-02T10:00")
    assert [result[side]["pools"][0]["wait"]["mean"] for side in ("before", "after")] == [100, 0]
    assert "falls from 3 min to 0 s" in project.run("history", "jobs.json", "--split", at(3600)).out
    assert project.run("history", "jobs.json", "--split", "2030-01-01").status == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"databaseId": 1, "createdAt": "2026-03-02T09:00:00Z"}]', "gh api --paginate"),
        ('{"workflow_runs": [{"id": 1, "created_at": "2026-03-02T09:00:00Z"}]}', "a list of runs"),
        ('{"total_count": 0, "jobs": []}', "no job"),
        ('[\n{"id": 1},\n{"id"', "jobs.json:3"),
        (json.dumps([{**record(0, 0, 0), "started_at": "noon"}], indent=1), "jobs.json:11"),
        ("", "neither job records nor a log"),
    ],
)
def test_bad_input(project, text, message):
    done = project.write({"jobs.json": text.encode()}).run("history", "jobs.json")
    assert (done.status, message in done.err) == (2, True), done.err
