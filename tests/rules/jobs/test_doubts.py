"""A problem that rests on a guess is held back, and its doubt names the guess."""

import pytest

from labelcheck.checker import run_rules
from labelcheck.project import Project
from labelcheck.reasons import Assumed

LAUNCH = "torchrun --nproc_per_node 4 t.py"
BRANCH = f'if [ -n "$X" ]; then {LAUNCH}; fi'


@pytest.mark.parametrize(
    ("runner", "step", "rule", "why"),
    [
        ("linux-8cpu", f"run: {LAUNCH}", "gpu-job-on-cpu-runner", Assumed.RUNNER_SIZE_ONLY),
        (
            "ubuntu-latest",
            f"{{if: vars.GPU, run: {LAUNCH}}}",
            "gpu-job-on-cpu-runner",
            Assumed.CONDITIONAL_WORK,
        ),
        ("g6-2gpu-runner", f"run: {BRANCH}", "too-many-gpus", Assumed.UNDECIDED_BRANCH),
        ("linux-8gpu", f"run: {BRANCH}", "queue-bypassed", Assumed.UNDECIDED_BRANCH),
        ("linux-8gpu", f"run: bash $X\n- run: {LAUNCH}", "queue-bypassed", Assumed.GRANT_IN_GAP),
        (
            "box",
            "run: flock /tmp/device.lock pytest",
            "adhoc-allocator",
            Assumed.LOCK_ON_ANY_DEVICE,
        ),
    ],
)
def test_a_doubted_problem_is_not_reported(job, runner, step, rule, why):
    outcome = run_rules(Project.load(job.steps(f"- {step}", runner=runner).project.root))
    assert outcome.findings == []
    assert [(each.rule, each.assumption.kind) for each in outcome.hints] == [(rule, why)]
