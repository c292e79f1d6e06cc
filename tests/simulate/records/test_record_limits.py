import json

import pytest

from labelcheck import limits
from tests.job_records import one_runner

START = "[GPU-QUEUE] start a on GPU 0 (waited 1s)\n"


@pytest.mark.parametrize(
    ("text", "what"),
    [(json.dumps(one_runner()), "job records"), (START * 3, "tasks of the queue")],
    ids=["records", "logs"],
)
def test_the_limit_is_exact_and_spans_the_files(project, monkeypatch, text, what):
    project.write({"a": text, "b": text})
    monkeypatch.setattr(limits, "JOB_RECORDS", 6)
    assert project.run("history", "a", "b").status == 0
    monkeypatch.setattr(limits, "JOB_RECORDS", 5)
    assert f"b:1: more than the limit of 5 {what}" in project.run("history", "a", "b").err


def test_long_json_with_no_jobs_is_refused_before_it_is_parsed(project):
    project.write({"a": json.dumps(one_runner()) + "[" + "[]," * limits.MB})
    assert "a:1: more than the limit of 2 MB with no job record" in project.run("history", "a").err


def test_jobs_may_go_on_past_the_limit_on_gaps(project):
    project.write({"a": json.dumps([{**each, "url": "x" * limits.MB} for each in one_runner()])})
    assert project.run("history", "a").status == 0
