import json
import re
import subprocess

import pytest
from sarif_pydantic import Sarif

from labelcheck.report.formats.sarif import line_hashes
from labelcheck.source import Source

ODD = "workers/a,b:c %0A\n::error::x/Dockerfile"
NASTY = "\x1b[2J\u202e\u0085##[error] <img src=x> [a](http://x) | {0}"
FILES = {
    "workers/0/Dockerfile": "FROM debian\nLABEL isGPUWorker=true\n",
    ODD: f"FROM debian\nLABEL isGPUWorker='{NASTY}'\n",
}


@pytest.mark.parametrize(
    "arguments",
    [
        *(["check", "--format", name] for name in ("text", "json", "github", "sarif", "gitlab")),
        ["workers"],
        ["explain", ODD],
        ["fix", "--diff"],
        ["manifest", "sync", "--diff"],
        ["fix"],
        ["manifest", "sync"],
    ],
    ids=lambda arguments: " ".join(arguments[:3:2]),
)
def test_users_text_stays_text(project, arguments):
    done = project.write(FILES).run(*arguments)
    output = done.out + done.err
    assert "a,b" in output or "a%2Cb" in output
    assert not re.search("[\x1b\u202e\u0085]|##\\[", output)
    assert not re.search(r"^\s*::error::", output, re.MULTILINE)


def test_annotations_are_escaped_and_errors_come_first(project):
    error, warning, summary = (
        project.write(FILES).run("check", "--format", "github").out.splitlines()
    )
    assert error.startswith(
        "::error file=workers/a%2Cb%3Ac %250A%0A%3A%3Aerror%3A%3Ax/Dockerfile,"
        "line=2,endLine=2,col=7,endColumn=18,title=invalid-label::"
    )
    assert warning.startswith("::warning file=workers/0/Dockerfile,")
    assert summary.startswith("Checked 2 workers")


def test_an_independent_reader_takes_the_sarif(project):
    [run] = Sarif.model_validate_json(
        project.write(FILES).run("check", "--format", "sarif").out
    ).runs
    error, warning = run.results
    place = error.locations[0].physical_location
    assert (
        place.artifact_location.uri == "workers/a%2Cb%3Ac%20%250A%0A%3A%3Aerror%3A%3Ax/Dockerfile"
    )
    assert (place.region.start_line, place.region.start_column, place.region.end_column) == (
        2,
        7,
        18,
    )
    assert "\\[a\\](http://x) | {{0}}" in error.message.text
    assert warning.related_locations[0].physical_location.region.start_line == 1
    assert run.tool.driver.rules[error.rule_index].id == error.rule_id == "invalid-label"


def test_every_sarif_rule_has_what_code_scanning_requires(project):
    document = json.loads(project.write(FILES).run("check", "--format", "sarif").out)
    for rule in document["runs"][0]["tool"]["driver"]["rules"]:
        assert rule["help"]["text"]
        assert (
            0
            < len(rule["shortDescription"]["text"])
            <= len(rule["fullDescription"]["text"])
            <= 1024
        )


def test_line_hashes_are_polynomials_of_what_follows_the_line():
    def polynomial(text):
        units = [*map(ord, text), 0xFFFF, *[0] * 100][:100]
        return f"{sum(unit * 37 ** (99 - at) for at, unit in enumerate(units)) % 2**64:x}"

    assert line_hashes(Source("f", " a\tb\r\nc")) == [
        f"{polynomial('ab' + chr(10) + 'c')}:1",
        f"{polynomial('c')}:1",
    ]
    assert line_hashes(Source("f", "same\n" * 50))[1].endswith(":2")


def test_gitlab_fingerprints_differ_and_survive_a_move(project):
    def fingerprints():
        issues = json.loads(project.run("check", "--format", "gitlab").out)
        return {issue["fingerprint"] for issue in issues}

    rows = "name,queue\n0,gpu\ngone,cpu\ngone,cpu\n"
    project.write({"workers/0/Dockerfile": "FROM debian\n", "workers.tsv": rows})
    before = fingerprints()
    project.write({"workers.tsv": f"# moved\n{rows}"})
    assert (len(before), fingerprints()) == (3, before)


def test_code_hosts_get_paths_from_the_top_of_the_repository(project):
    project.write({"sub/labelcheck.toml": "", "sub/workers/a/Dockerfile": "FROM debian\n"})
    subprocess.run(["git", "init", "-q"], check=True)
    for name in ("github", "sarif", "gitlab"):
        assert "sub/workers/a/Dockerfile" in project.run("check", "sub", "--format", name).out


def test_the_job_page_gets_a_summary(project, monkeypatch, tmp_path, snapshot):
    page = tmp_path / "summary.md"
    page.write_text("Earlier steps.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    project.write(FILES).run("check")
    assert page.read_text() == snapshot


def test_a_line_with_two_notes_is_quoted_once(project):
    base = "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime"
    project.write({"workers/a/Dockerfile": f"{base}\nLABEL isGPUWorker=false\n"})
    out = project.run("check").out
    assert (out.count(base), "by its tag; the base holds" in out) == (1, True)
