"""Hints in each format and beside ignores and baselines, `--select`, and the hook's options."""

import json
import shlex

import pytest
import yaml

from labelcheck.data import load_data
from labelcheck.reasons import Assumed

HINT = {"cpu/Dockerfile": "FROM python:3.12-slim\nRUN pip install torch==2.5.1\n"}
RULE = "cuda-wheels-in-cpu-image"
SETTLED = {"labelcheck.toml": '[[builds]]\ndockerfile = "cpu/Dockerfile"\nhardware = "cpu"\n'}
SOUND = {"workers/a/Dockerfile": 'FROM debian:12\nLABEL isGPUWorker="false"\n'}
FAULTS = {
    "workers/a/Dockerfile": "FROM debian:12\nLABEL isGPUWorker=No\n",
    "workers/b/Dockerfile": "FROM debian:12\n",
}
BASELINE = ("--baseline", "baseline.json")


def entries(project):
    return [each["rule"] for each in json.loads(project.read("baseline.json"))["entries"]]


def test_each_assumption_has_its_words():
    table = load_data("assumptions")
    assert table.keys() == set(Assumed)
    assert all(entry.keys() == {"assumes", "settle"} for entry in table.values())


def test_a_hint_is_counted_and_never_fails_a_run(project):
    project.write(HINT | {"labelcheck.toml": f'rules.{RULE} = "error"\n'})
    done = project.run("check", "--fail-on", "warning")
    assert (done.status, done.out.count("\n")) == (0, 1)
    assert done.out.endswith("no findings; 1 hint (see --hints).\n")
    assert project.run("check", "--hints").status == 0
    assert project.run("check", "--quiet") == (0, "", "")


def test_the_line_that_a_hint_names_settles_it(project):
    [hint] = project.write(HINT).json("check")["hints"]
    assert "the folder `cpu`" in hint["assumes"]
    assert '`dockerfile = "cpu/Dockerfile"`' in hint["cure"]
    assert (project.write(SETTLED).findings(), project.hints()) == (
        [f"{RULE} cpu/Dockerfile:1"],
        [],
    )


@pytest.mark.parametrize(
    ("format", "mark"),
    [
        ("text", f"hint[{RULE}]"),
        ("github", "::notice file=cpu/Dockerfile"),
        ("sarif", '"uri": "cpu/Dockerfile"'),
        ("gitlab", '"severity": "info"'),
    ],
)
def test_a_format_shows_hints_only_when_asked(project, format, mark):
    assert mark not in project.write(HINT).run("check", "--format", format).out
    assert mark in project.run("check", "--format", format, "--hints").out
    for _ in range(2):  # The second run must recognise the first one's report.
        assert project.run("check", "--format", format, "--hints", "--output", "out").status == 0


def test_a_hint_does_not_enter_a_baseline(project):
    project.write(HINT).run("check", *BASELINE, "--update-baseline")
    assert entries(project) == []


def test_a_baseline_entry_stays_in_use_when_its_finding_becomes_a_hint(project):
    project.write(HINT | SETTLED).run("check", *BASELINE, "--update-baseline")
    result = project.write({"labelcheck.toml": ""}).json("check", *BASELINE)
    assert (result["hints"], result["unneeded"], result["summary"]["in_baseline"]) == ([], [], 1)
    project.run("check", *BASELINE, "--update-baseline")
    assert entries(project) == [RULE]


def test_an_ignore_that_covers_a_hint_is_in_use(project):
    text = f"# labelcheck: ignore[{RULE}]\n{HINT['cpu/Dockerfile']}"
    assert project.write({"cpu/Dockerfile": text}).reported() == []


def test_diff_lists_only_new_hints_and_a_hint_resolves_nothing(project):
    project.write(HINT | SETTLED).commit()
    project.write({"labelcheck.toml": "", "a-cpu/Dockerfile": HINT["cpu/Dockerfile"] + "USER 1\n"})
    result = project.json("diff", "HEAD")
    assert ([each["path"] for each in result["hints"]], result["resolved"]) == (
        ["a-cpu/Dockerfile"],
        [],
    )


@pytest.mark.parametrize(
    ("arguments", "rules"),
    [
        (["missing-label"], ["missing-label"]),
        (["missing-label, nonstandard-label,"], ["nonstandard-label", "missing-label"]),
        (
            ["missing-label", "--select", "nonstandard-label"],
            ["nonstandard-label", "missing-label"],
        ),
        (["stale-image"], []),
    ],
)
def test_select_runs_only_those_rules(project, arguments, rules):
    found = project.write(FAULTS | HINT).reported("--select", *arguments)
    assert [each.split()[0] for each in found] == rules


@pytest.mark.parametrize("name", ["mising-label", "", "missing-label,,x"])
def test_an_unknown_rule_is_refused_with_the_nearest(project, name):
    done = project.write(FAULTS).run("check", "--select", name)
    assert done.status == 2
    assert "; the nearest is `" + ("missing-label" if name == "mising-label" else "") in done.err


def test_a_selected_rule_runs_although_it_is_off(project):
    project.write(FAULTS | {"labelcheck.toml": 'rules.missing-label = "off"\n'})
    [finding] = project.json("check", "--select", "missing-label")["findings"]
    assert finding["severity"] == "warning"


def test_select_judges_no_ignore_or_baseline_entry_of_another_rule(project):
    project.write(FAULTS).run("check", *BASELINE, "--update-baseline")
    assert project.json("check", *BASELINE, "--select", "missing-label")["unneeded"] == []
    project.run("check", *BASELINE, "--update-baseline", "--select", "missing-label")
    assert entries(project) == ["nonstandard-label", "missing-label"]
    project.write({"workers/b/Dockerfile": "# labelcheck: ignore[missing-label]\nFROM debian:12\n"})
    assert project.findings("--select", "unused-ignore") == []
    assert project.findings("--select", "stale-image") == []


def test_a_file_that_the_selected_rules_could_not_see_is_a_blind_spot(project):
    result = project.write({"workers/a/Dockerfile": "FORM x\n"}).json("check", "--select", RULE)
    assert [each["path"] for each in result["blind_spots"]] == ["workers/a/Dockerfile"]


@pytest.fixture(params=["labelcheck", "labelcheck-fix"])
def hook(request, project, checkout):
    hooks = yaml.safe_load((checkout / ".pre-commit-hooks.yaml").read_text())
    [entry] = [each["entry"] for each in hooks if each["id"] == request.param]
    return lambda: project.run(*shlex.split(entry)[1:])


def test_the_hook_counts_blind_spots_in_two_lines(project, hook):
    project.write(SOUND | {f"{at}/compose.yaml": "services: [" for at in range(30)}).commit()
    done = hook()
    assert (done.status, (done.out + done.err).count("\n")) == (0, 2)
    assert "30 blind spots" in done.out
    assert project.run("check").err.count("\n") == 30


def test_the_hook_leaves_out_a_draft_until_it_is_staged(project, hook):
    project.write(SOUND).commit()
    drafts = {"workers/b/Dockerfile": "FORM x\n", "workers/a/Dockerfile.new": "FROM debian:12\n"}
    project.write(drafts)
    assert hook() == (0, "", "")
    assert {path: project.read(path) for path in drafts} == drafts
    assert project.run("check").status == 1
    project.git("add", "workers/b")
    assert hook().status == 1


def test_the_hook_reads_a_configuration_that_is_not_committed_yet(project, hook):
    project.write({"workers/a/Dockerfile": "FORM x\n", "workers/b/Dockerfile": "FORM x\n"} | SOUND)
    project.commit()
    project.write({"labelcheck.toml": 'exclude = ["workers/b"]\n'})
    assert hook() == (0, "", "")
