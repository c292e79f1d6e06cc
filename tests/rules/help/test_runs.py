"""Following the help of each rule about GPU jobs that do not run mends the fault."""

from tests.jobs import SHARED_HOST, WORKFLOW
from tests.rules.help.harness import HelpCase, assert_help_works, over
from tests.rules.jobs.test_overlaps import (
    CALL,
    CANCELS,
    QUEUED,
    THREE,
    TWO,
    WAITS,
    callee,
    calls,
    legs,
    workflow,
)
from tests.rules.jobs.test_skipped_checks import JOBS, gate

CALLED = ".github/workflows/gpu.yml"


def gated(text, required):
    text = text.replace("pull_request", "merge_group")
    return {WORKFLOW: text, "labelcheck.toml": f'required_checks = ["{required}"]'}


def run_always(advice):
    advice.says("add `build` to its `needs`").replace("[test]", "[build, test]")
    advice.replace("if: success()", advice.quoted[2]).append(advice.pasted, depth=4)


def extend_group(advice):
    before, _, after = advice.project.read(advice.finding["path"]).rpartition("g-${{ github.ref }}")
    advice.project.write({advice.finding["path"]: f"{before}g{advice.quoted[0]}{after}"})


CASES = [
    HelpCase(
        "skipped-check-passes",
        gated(JOBS + gate(), "gate"),
        lambda advice: advice.says("add `build` to its `needs`").replace("[test]", "[build, test]"),
    ),
    HelpCase(
        "skipped-check-passes",
        gated(JOBS + gate("- run: echo ok", condition="success()"), "gate"),
        run_always,
    ),
    HelpCase(
        "skipped-check-passes",
        gated(JOBS, "test"),
        lambda advice: advice.replace("[", f'["{advice.quoted[0]}", ', "labelcheck.toml"),
    ),
    *(
        HelpCase("concurrency-collision", files, extend_group)
        for files in (
            {WORKFLOW: workflow(a=CANCELS, b=CANCELS)},
            {WORKFLOW: workflow(a=f"{CANCELS}, {THREE}")},
            {WORKFLOW: workflow(f"on: push\n{CANCELS}", a=CANCELS)},
            {WORKFLOW: workflow(**calls()), CALLED: callee(CANCELS)},
            {WORKFLOW: workflow(**calls()), CALLED: callee("", f"{CANCELS}, {TWO}")},
            {
                WORKFLOW: workflow(**calls()),
                CALLED: callee("", f"{CANCELS}, {THREE.replace('3', '3, 4, 5')}"),
            },
            {WORKFLOW: workflow(f"on: push\n{CANCELS}", a=CALL), CALLED: callee(CANCELS)},
            {WORKFLOW: workflow(f"on: push\n{CANCELS}", a=f"{CANCELS}, {TWO}")},
        )
    ),
    HelpCase(
        "concurrency-collision",
        {WORKFLOW: workflow(a=f"{WAITS}, {THREE}")},
        lambda advice: advice.replace(WAITS, f"concurrency: {{group: g, {advice.quoted[0]}}}"),
    ),
    HelpCase(
        "stale-path-filter",
        {WORKFLOW: workflow("on: {push: {paths: [src]}}", a="name: a"), "src/a.cu": ""},
        lambda advice: advice.replace(advice.quoted[1], advice.quoted[0]),
    ),
    HelpCase(
        "slots-exhausted",
        SHARED_HOST | {WORKFLOW: workflow(steps=QUEUED, a=legs(4, 4, 4, 4, more=", x"))},
        lambda advice: advice.replace(", x}", f", {advice.quoted[0]}}}"),
    ),
]


@over(CASES)
def test_following_the_help(project, case):
    assert_help_works(project, case)
