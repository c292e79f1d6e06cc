import json

import pytest

FILES = {
    ".github/workflows/ci.yml": "on: push\njobs:\n  lint: {runs-on: ubuntu-latest, steps: []}\n",
    "labelcheck.toml": "required_checks = 'rules.json'",
}


def ruleset(enforcement="active", **check):
    rule = {"type": "required_status_checks", "parameters": {"required_status_checks": [check]}}
    return {"name": "gone", "enforcement": enforcement, "rules": [{"type": "deletion"}, rule]}


@pytest.mark.parametrize(
    ("document", "severities"),
    [
        (ruleset(context="lint"), []),
        (ruleset(context="gone", integration_id=15368), ["error"]),
        (ruleset(context="gone", integration_id=254), []),
        (ruleset("evaluate", context="gone"), ["warning"]),
        (ruleset("disabled", context="gone"), []),
        ([ruleset(context="gone")], ["error"]),
        (ruleset(context="gone")["rules"], ["error"]),
        ({"required_status_checks": {"contexts": ["lint", "gone"]}}, ["error"]),
        ({"contexts": ["gone"], "checks": [{"context": "gone", "app_id": 254}]}, []),
        (["gone"], ["error"]),
    ],
)
def test_each_exported_form(project, document, severities):
    project.write({**FILES, "rules.json": json.dumps(document, indent="\t")})
    findings = project.json("check")["findings"]
    assert [each["severity"] for each in findings] == severities
    lines = project.read("rules.json").splitlines()
    assert all('"name"' not in lines[each["line"] - 1] for each in findings)


def test_a_workflow_that_is_not_read_may_report_it(project):
    config = "required_checks = ['gone']\nexclude = ['other.yml']"
    project.write({**FILES, "labelcheck.toml": config, ".github/workflows/other.yml": ""})
    result = project.json("check")
    assert (result["findings"], len(result["blind_spots"])) == ([], 1)


@pytest.mark.parametrize("files", [{}, {"rules.json": "{"}, {"rules.json": '{"a": 1}'}])
def test_a_file_that_cannot_be_used(project, files):
    done = project.write(FILES | files).run("check")
    assert (done.status, "rules.json" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("on", "is_reported"),
    [
        ("pull_request", True),
        ("{push: {branches: [main], tags: ['v*']}}", True),
        ("[workflow_dispatch, deployment_status]", True),
        ("workflow_dispatch", False),
        ("{schedule: [{cron: '0 3 * * *'}]}", False),
        ("{push: {tags: ['v*']}}", False),
    ],
)
def test_only_a_run_that_counts_for_a_pull_request_reports_it(project, on, is_reported):
    path = ".github/workflows/ci.yml"
    project.write({**FILES, path: FILES[path].replace("push", on), "rules.json": '["lint"]'})
    done = project.run("check")
    assert (done.status == 0, "no pull request runs" not in done.out) == (is_reported, is_reported)


def test_a_deeply_nested_ruleset_is_read(project):
    nested = '{"rules": ' * 600 + '["absent"]' + "}" * 600
    assert "required check `absent`" in _with_ruleset(project, nested).out


def test_the_limit_on_checks_is_exact(project, monkeypatch):
    monkeypatch.setattr("labelcheck.limits.REQUIRED_CHECKS", 2)
    assert _with_ruleset(project, '["a", "b"]').status == 1
    refused = _with_ruleset(project, '["a", "b", "c"]')
    assert "rules.json:1: more than the limit of 2 checks" in refused.err


def _with_ruleset(project, text):
    return project.write({**FILES, "rules.json": text}).run("check")
