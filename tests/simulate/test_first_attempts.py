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
