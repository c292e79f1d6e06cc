"""`skipped-check-passes`: which failures get past the required checks."""

from textwrap import indent

import pytest

from tests.jobs import WORKFLOW

RULE = "skipped-check-passes"
JOBS = """\
on: pull_request
jobs:
  build: {runs-on: ubuntu-latest, steps: [{run: make}]}
  test: {needs: build, runs-on: gpu, steps: [{run: pytest}]}
"""
ON_FAILURE = "- {if: \"contains(needs.*.result, 'failure')\", run: exit 1}"
RESULT = "${{ needs.test.result }}"


def gate(steps=ON_FAILURE, needs="test", condition="always()"):
    keys = f"needs: [{needs}]\nif: {condition}\nruns-on: ubuntu-latest\nsteps:\n{steps}\n"
    return "  gate:\n" + indent(keys, "    ")


def script(text):
    return "- env: {NEEDS: '${{ toJSON(needs) }}'}\n  run: |\n" + indent(text, "    ")


def action(uses, **inputs):
    given = "".join(f"\n    {k.replace('_', '-')}: |\n      {v}" for k, v in inputs.items())
    return f"- uses: {uses}\n  with:{given}"


def reported(project, workflow, required=("gate",), **others):
    config = "" if required is None else f"required_checks = {list(required)}"
    files = {f".github/workflows/{name}.yml": text for name, text in others.items()}
    project.write({WORKFLOW: workflow, "labelcheck.toml": config, **files})
    document = project.json("check", "--select", RULE)
    return ["finding"] * len(document["findings"]) + ["hint"] * len(document["hints"])


GREEN = {"uses": "re-actors/alls-green@release/v1", "jobs": "${{ toJSON(needs) }}"}
JQ = """bad=$(echo "$NEEDS" | jq -r '.[] | select(%s)')\n[ -z "$bad" ] || exit 1"""
ACCEPTING = [
    ON_FAILURE,
    script(f'if [[ "{RESULT}" == failure ]]; then exit 1; fi\necho "success or skipped"'),
    script(f"for r in {RESULT}; do\n  [[ $r == success || $r == skipped ]] || exit 1\ndone"),
    script(f"case {RESULT} in success|skipped) ;; *) exit 1;; esac"),
    script(f"[ {RESULT} != failure ]\necho done"),
    script("# Only success and skipped may pass.\n" + JQ % '.result == "failure"'),
    action(**GREEN, allowed_skips="lint, test"),
    action("actions/github-script@v7", script=f"if ('{RESULT}' == 'failure') core.setFailed('no')"),
]
REFUSING = [
    "- {if: \"contains(needs.*.result, 'skipped')\", run: exit 1}",
    "- {if: needs.test.result != 'success', run: 'false'}",
    script(f"[[ {RESULT} == success ]]\necho done"),
    script(f"test {RESULT} = success && echo good"),
    script(f"bad=0\n[ {RESULT} = success ] || bad=1\nexit $bad"),
    script("""echo "$NEEDS" | jq -e 'all(.result == "success")'"""),
    script(JQ % '.result != "success"'),
    script('echo "Not needed; skipped jobs are fine."\n' + JQ % '.result != "success"'),
    script("gh run view $GITHUB_RUN_ID --exit-status"),
    script("./ci/verdict.sh"),
    action(**GREEN),
    action("actions/github-script@v7", script="await github.rest.actions.listJobs()"),
    action("actions/download-artifact@v4", name="report") + "\n" + ON_FAILURE,
]


@pytest.mark.parametrize("steps", ACCEPTING)
def test_a_gate_that_accepts_a_skip(project, steps):
    assert reported(project, JOBS + gate(steps)) == ["finding"]
    assert reported(project, JOBS + gate(steps), required=["gate", "build"]) == []


@pytest.mark.parametrize("steps", REFUSING)
def test_a_gate_that_refuses_a_skip_or_is_not_understood(project, steps):
    assert reported(project, JOBS + gate(steps)) == []


@pytest.mark.parametrize("steps", [ON_FAILURE, ACCEPTING[5], ACCEPTING[6]])
def test_a_gate_that_sees_the_failure(project, steps):
    assert reported(project, JOBS + gate(steps, needs="build, test")) == []


def test_needing_a_job_is_not_enough(project):
    assert reported(project, JOBS + gate(ACCEPTING[1], needs="build, test")) == ["finding"]


def test_an_unfollowed_script_with_both_words_is_a_hint(project):
    steps = script(JQ % '.result != "success" and .result != "skipped"')
    assert reported(project, JOBS + gate(steps)) == ["hint"]


def test_a_gate_that_is_skipped_itself_is_reported_once(project):
    workflow = JOBS + gate("- run: echo ok", condition="success()")
    assert reported(project, workflow) == ["finding"]


@pytest.mark.parametrize(
    "workflow",
    [
        JOBS.replace("{runs-on: ubuntu", "{continue-on-error: true, runs-on: ubuntu") + gate(),
        JOBS.replace("{needs: build", "{if: '!cancelled()', needs: build") + gate(),
        JOBS.replace("{needs: build", "{if: github.event_name == 'push', needs: build") + gate(),
        JOBS.replace("needs: build", "if: github.event.pull_request.draft") + gate(),
        JOBS.replace("runs-on: gpu", "runs-on: ubuntu-latest") + gate(),
        JOBS + gate(script(f"echo {RESULT}")),  # The GPU job was never meant to block.
        JOBS.replace("pull_request", "workflow_dispatch") + gate(),
    ],
)
def test_what_is_no_loophole(project, workflow):
    assert reported(project, workflow) == []


def test_the_legs_of_a_skipped_matrix_stay_pending(project):
    workflow = JOBS.replace("{needs: build", "{strategy: {matrix: {n: [1]}}, needs: build")
    assert reported(project, workflow, required=["test (1)"]) == []


def test_a_called_workflow(project):
    inner = JOBS.replace("pull_request", "workflow_call")
    outer = "on: pull_request\njobs:\n  test: {uses: ./.github/workflows/gpu.yml}\n"
    assert reported(project, outer, ["test / test"], gpu=inner) == ["finding"]
    assert reported(project, outer + gate(), ["test / test", "gate"], gpu=inner) == []


def test_a_skipped_call_leaves_its_checks_pending(project):
    inner = "on: workflow_call\njobs:\n  test: {runs-on: gpu, steps: [{run: pytest}]}"
    outer = JOBS.replace(
        "runs-on: gpu, steps: [{run: pytest}]", "uses: ./.github/workflows/gpu.yml"
    )
    assert reported(project, outer, ["test / test"], gpu=inner) == []
    assert reported(project, outer + gate(), gpu=inner) == ["finding"]


def test_without_required_checks_only_a_gate_gets_a_hint(project):
    assert reported(project, JOBS + gate(), required=None) == ["hint"]
    assert reported(project, JOBS, required=None) == []
    assert reported(project, JOBS + gate(script(f"echo {RESULT}")), required=None) == []


def test_a_circle_of_needs_and_a_missing_job_are_survived(project):
    workflow = JOBS.replace("build: {", "build: {needs: [test, absent], ") + gate()
    assert reported(project, workflow, required=["gate", "build"]) == []
