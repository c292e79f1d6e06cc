"""What a new user is likely to try first with job records."""

import json

import pytest

REPLAY = ("simulate", "queue", "--history", "jobs.json")


@pytest.fixture
def records(project):
    """Two jobs that arrive together, and take turns on one runner."""
    jobs = [
        {
            "id": number,
            "name": "test",
            "labels": ["self-hosted", "gpu", "linux"],
            "runner_name": "one",
            "created_at": "2026-03-01T09:00:00Z",
            "started_at": f"2026-03-01T09:{number}0:00Z",
            "completed_at": f"2026-03-01T09:{number + 1}0:00Z",
        }
        for number in (0, 1)
    ]
    return project.write({"jobs.json": json.dumps({"jobs": jobs})})


@pytest.mark.parametrize("command", [("history", "jobs.json"), REPLAY])
def test_errors_among_the_downloaded_pages_are_reported(records, command):
    complete = records.run(*command)
    error = json.dumps({"message": "API rate limit exceeded", "documentation_url": "docs"})
    partial = records.write({"jobs.json": records.read("jobs.json") + error * 2}).run(*command)
    assert (complete.err, partial.status, partial.out) == ("", 0, complete.out)
    assert partial.err == (
        "warning: jobs are missing, since GitHub answered 2 requests with an error; "
        "the first, in jobs.json, is: API rate limit exceeded\n"
    )


def test_records_given_as_a_scenario_point_to_the_option(records):
    done = records.run("simulate", "queue", "jobs.json")
    assert done.status == 2
    assert "replay them with --history jobs.json" in done.err


def test_a_pool_is_chosen_by_the_name_that_tables_print(records):
    assert "\ngpu+linux " in records.run("history", "jobs.json").out
    sweep = (*REPLAY, "--set", "runners=1,2", "--pool")
    assert records.run(*sweep, "gpu+linux") == records.run(*sweep, "gpu")
    assert "no pool has gpu+windows" in records.run(*sweep, "gpu+windows").err


def test_a_missed_target_with_nothing_to_vary_suggests_a_sweep(records):
    done = records.run(*REPLAY, "--target", "wait_p90=60")
    assert done.status == 1
    assert done.out.startswith("The target is missed, with a p90 wait of ")
    assert "--set runners=" in done.out


def test_a_target_with_a_unit_asks_for_seconds(records):
    assert "a number of seconds" in records.run(*REPLAY, "--target", "wait_p90=2m").err


def test_the_page_shows_code_without_backticks(records):
    records.run(*REPLAY, "--html", "page.html")
    assert "its <code>needs</code>" in records.read("page.html")
