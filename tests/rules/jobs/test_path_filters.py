"""`stale-path-filter`, and GitHub's patterns."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelcheck import limits
from labelcheck.ci.runs.path_filters import FilterPattern
from labelcheck.limits import Budget
from tests.jobs import WORKFLOW

FILES = {"src/kernels/scan.cu": "", "tests/test_scan.py": ""}


def matches(pattern, path):
    return FilterPattern(pattern).matches(path, Budget(100_000, "a test"))


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("*", "a.md", "docs/a.md"),
        ("*.jsx?", "a.js a.jsx", "a.jsxx a.jsy"),
        ("**.cu", "a.cu src/k/a.cu", "a.cuh"),
        ("src/**", "src/a src/k/a", "src lib/src/a"),
        ("src/**/*.cu", "src/a.cu src/k/l/a.cu", "srca.cu"),
        ("**/docs/**", "docs/a b/docs/c/d", "mydocs/a"),
        ("**/*src/**", "a/src/b my-src/c/d", "src"),
        ("v[0-9]+/[CB]at", "v1/Cat v10/Bat", "v/Cat v1/cat"),
        (r"c\+\+/*", "c++/a", "c/a"),
        ("*.{c,h}", "a.{c,h}", "a.c"),
        ("src", "src", "src/a"),
        ("./src/*", "", "src/a"),
    ],
)
def test_patterns(pattern, matching, others):
    paths = f"{matching} {others}".split()
    assert [path for path in paths if matches(pattern, path)] == matching.split()


REGEXES = {"**/": "(.*/)?", "**a": ".*a", "*b": "[^/]*b", "a?": "a?", "b+": "b+", "a/": "a/"}


@given(st.lists(st.sampled_from(sorted(REGEXES)), max_size=5), st.text("ab/", max_size=7))
def test_patterns_agree_with_regular_expressions(pieces, path):
    expected = re.fullmatch("".join(map(REGEXES.get, pieces)), path)
    assert matches("".join(pieces), path) == bool(expected)


def test_a_pattern_that_would_backtrack_stays_within_the_budget():
    assert not matches("**a" * 30 + "[b]", "a" * 200)


def check(project, trigger, keys="runs-on: gpu"):
    text = f"on: {json.dumps(trigger)}\njobs:\n  test: {{{keys}, steps: [{{run: pytest}}]}}\n"
    return project.write(FILES | {WORKFLOW: text}).json("check", "--select", "stale-path-filter")


@pytest.mark.parametrize(
    ("trigger", "findings", "hints"),
    [
        ({"push": {"paths": ["src/*.cu", "test/**", "!src/**"]}}, 1, 0),
        ({"push": {"paths": "lib/**"}}, 1, 0),
        ({"push": {"paths": ["src/**"]}, "pull_request": {"paths": ["lib/**"]}}, 1, 0),
        ({event: {"paths": ["src/**", "lib/**"]} for event in ("push", "pull_request")}, 0, 1),
        ({"push": {"paths": ["src/**", "!lib/**"]}}, 0, 0),
        ({"push": {"paths-ignore": ["lib/**"]}}, 0, 0),
        ({"push": {"paths": ["lib/**"], "tags": ["v*"]}}, 0, 0),
        ({"push": {"paths": ["node_modules/**"]}}, 0, 0),
        ({"push": {"paths": []}}, 0, 0),
    ],
)
def test_triggers(project, trigger, findings, hints):
    document = check(project, trigger)
    assert (len(document["findings"]), len(document["hints"])) == (findings, hints)


@pytest.mark.parametrize(
    "keys", ["runs-on: ubuntu-latest", "runs-on: gpu, if: github.event_name != 'push'"]
)
def test_only_an_event_that_starts_a_gpu_job_counts(project, keys):
    assert check(project, {"push": {"paths": ["lib/**"]}}, keys)["findings"] == []


@pytest.mark.parametrize("pattern", ["vendor/cutlass", "vendor/cutlass/**", "vendor/*"])
def test_a_submodule_is_matched_by_its_path(project, pattern):
    project.write({".gitmodules": '[submodule "cutlass"]\n\tpath = vendor/cutlass\n'})
    assert check(project, {"push": {"paths": [pattern]}})["findings"] == []


def test_files_outside_a_sparse_checkout_count(project):
    project.write({"lib/a.cu": ""}).commit()
    project.git("sparse-checkout", "set", ".github", "src", "tests")
    assert check(project, {"push": {"paths": ["lib/*.cu"]}})["findings"] == []
    assert check(project, {"push": {"paths": ["lib/*.py"]}})["findings"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("./src/**", "src/**"),
        ("tests/", "tests/**"),
        ("src/*.cu", "src/**/*.cu"),
        ("src/scan.cu", "src/kernels/scan.cu"),
        ("tests/test_scans.py", "tests/test_scan.py"),
        ("/src/**", "src/**"),
        ("**/.cu", "**/*.cu"),
        (".github/workflows/kernels.yml", ".github/workflows/ci.yml"),
    ],
)
def test_the_help_offers_a_pattern_that_matches(project, written, meant):
    (finding,) = check(project, {"push": {"paths": [written]}})["findings"]
    assert f"`{meant}` instead of `{written}`" in finding["cure"]


def test_filters_past_the_limit_are_a_blind_spot(project, monkeypatch):
    monkeypatch.setattr(limits, "FILTER_STEPS", 3)
    document = check(project, {"push": {"paths": ["lib/**"]}})
    assert document["findings"] == []
    assert "past the limit of 3 steps" in document["blind_spots"][0]["message"]
