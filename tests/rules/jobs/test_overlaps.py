"""`concurrency-collision` and `slots-exhausted`: which parts of a run are under way together."""

import pytest

from labelcheck import limits
from tests.jobs import SHARED_HOST, WORKFLOW

CANCELS = "concurrency: {group: 'g-${{ github.ref }}', cancel-in-progress: true}"
WAITS = "concurrency: g"
TWO, THREE = "strategy: {matrix: {n: [1, 2]}}", "strategy: {matrix: {n: [1, 2, 3]}}"
GENERATED = "strategy: {matrix: '${{ fromJSON(vars.LEGS) }}'}"
CALL = "uses: ./.github/workflows/gpu.yml"


def cancelling(name, flag="true"):
    return f'concurrency: {{group: "{name}", cancel-in-progress: "{flag}"}}'


def when(condition):
    return f'if: "{condition}"'


def workflow(head="on: push", steps="runs-on: gpu, steps: [{run: pytest}]", **jobs):
    lines = (
        f"  {name}: {{{keys}{'' if 'uses' in keys else ', ' + steps}}}\n"
        for name, keys in jobs.items()
    )
    return f"{head}\njobs:\n{''.join(lines)}"


def reported(project, text, called="", rule="concurrency-collision"):
    project.write({WORKFLOW: text} | ({".github/workflows/gpu.yml": called} if called else {}))
    document = project.json("check", "--select", rule)
    assert document["blind_spots"] == []
    return ["finding"] * len(document["findings"]) + ["hint"] * len(document["hints"])


def pair(one, other):
    return {"a": f"{CANCELS}, {when(one)}", "b": f"{CANCELS}, {when(other)}"}


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ({"a": CANCELS, "b": CANCELS}, ["finding"]),
        ({"a": cancelling("GPU"), "b": cancelling("gpu")}, ["finding"]),
        ({"a": f"{CANCELS}, {TWO}"}, ["finding"]),
        ({"a": f"{WAITS}, {THREE}"}, ["finding"]),
        ({"a": f"{cancelling('${{ vars.A && 1 || 2 }}')}, {TWO}"}, ["finding"]),
        (pair("vars.A == 'x'", "vars.A == 'X' || vars.B"), ["finding"]),
        (pair("vars.A", "vars.B"), ["hint"]),
        ({"a": f"{CANCELS}, {GENERATED}"}, ["hint"]),
        ({"a": f"{cancelling('g', '${{ vars.CANCEL }}')}, {TWO}"}, ["hint"]),
        ({"a": f"{WAITS}, {TWO}"}, []),
        ({"a": f"concurrency: {{group: g, queue: max}}, {THREE}"}, []),
        ({"a": f"{WAITS}, {THREE[:-1]}, max-parallel: 2}}"}, []),
        ({"a": f"{CANCELS}, {TWO[:-1]}, max-parallel: 1}}"}, []),
        ({"a": f"{CANCELS}, {TWO[:-1]}, max-parallel: '${{{{ vars.N }}}}'}}"}, []),
        ({"a": CANCELS, "between": "needs: a", "b": f"{CANCELS}, needs: between"}, []),
        ({"a": f"{cancelling('${{ matrix.n }}')}, {TWO}"}, []),
        ({"a": f"{cancelling('${{ toJSON(matrix) }}')}, {TWO}"}, []),
        ({"a": f"{cancelling('${{ strategy.job-index }}')}, {TWO}"}, []),
        ({"a": f"{cancelling('${{ vars.A && matrix.n || 0 }}')}, {TWO}"}, []),
        ({"a": f"{cancelling('${{ matrix.n }}')}, {GENERATED}"}, []),
        (
            {
                "a": cancelling("${{ vars.A && 1 || 2 }}"),
                "b": cancelling("${{ vars.A && 3 || 4 }}"),
            },
            [],
        ),
        (dict.fromkeys("ab", cancelling("${{ github.job }}")), []),
        (pair("vars.A == 'x'", "vars.A == 'y'"), []),
        (pair("vars.A == 'x'", "vars.A != 'x'"), []),
        (pair("vars.A == false", "vars.A"), []),
        (pair("contains(vars.A, 'x')", "!contains(vars.A, 'x')"), []),
        (pair("github.event_name == 'schedule'", "true"), []),
        (
            {
                "x": when("!vars.A"),
                "a": f"{CANCELS}, needs: x",
                "b": f"{CANCELS}, {when('vars.A')}",
            },
            [],
        ),
    ],
)
def test_the_jobs_of_one_workflow(project, jobs, expected):
    assert reported(project, workflow(**jobs)) == expected


def callee(group, keys="name: run"):
    return workflow(
        f"on: {{workflow_call: {{inputs: {{card: {{type: string}}}}}}}}\n{group}", run=keys
    )


def calls(one="l4", other="h100", keys=""):
    return {
        "a": f"{CALL}, with: {{card: '{one}'}}{keys}",
        "b": f"{CALL}, with: {{card: '{other}'}}{keys}",
    }


BY_CARD = cancelling("${{ inputs.card }}")
EITHER = "${{ vars.A && 1 || %d }}"


@pytest.mark.parametrize(
    ("jobs", "called", "expected"),
    [
        (calls(), callee(CANCELS), ["finding"]),
        (calls(), callee("", CANCELS), ["finding"]),
        (calls(), callee(BY_CARD), []),
        (calls("l4", "l4"), callee(BY_CARD), ["finding"]),
        (calls(EITHER % 2, EITHER % 2), callee(BY_CARD), ["finding"]),
        (calls(EITHER % 2, EITHER % 3), callee(BY_CARD), []),
        (calls(keys=", concurrency: turns"), callee(CANCELS), []),
        (calls(), callee("", f"{CANCELS}, " + when("inputs.card == 'l4'")), []),
        (calls(), callee("", cancelling("${{ needs.x.outputs.card }}")), []),
        ({"a": f"{CALL}, {TWO}"}, callee(CANCELS), ["finding"]),
        ({"a": CALL}, callee(CANCELS, TWO), []),
    ],
)
def test_called_workflows(project, jobs, called, expected):
    assert reported(project, workflow(**jobs), called) == expected


def test_a_called_workflow_has_its_callers_name(project):
    group = cancelling("${{ github.workflow }}")
    assert reported(project, workflow(f"on: push\n{group}", a=CALL), callee(group)) == ["finding"]


def test_a_run_past_the_limit_is_a_blind_spot(project, monkeypatch):
    monkeypatch.setattr(limits, "RUN_STEPS", 3)
    document = project.write({WORKFLOW: workflow(a=CANCELS, b=CANCELS)}).json("check")
    assert document["findings"] == []
    assert "past the limit of 3 steps" in document["blind_spots"][0]["message"]


def legs(*sizes, more=""):
    return f"strategy: {{matrix: {{include: [{', '.join(f'{{n: {n}}}' for n in sizes)}]}}{more}}}"


QUEUE_CALL = "python3 ci/gpu_task_queue.py --task ${{ matrix.n }} t ./t"
QUEUED = f"runs-on: linux-8gpu, steps: [{{run: '{QUEUE_CALL}'}}]"


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ({"a": legs(8, 8, 8, 8)}, ["finding"]),
        ({"a": legs(1, 1, 1, 1, 8)}, ["finding"]),
        ({"a": legs(4, 4), "b": legs(1, 1)}, ["finding"]),
        ({"a": f"{legs(4, 4)}, if: vars.A", "b": f"{legs(4, 4)}, if: vars.B"}, ["hint"]),
        ({"a": legs(8, 8, 8)}, []),
        ({"a": legs(2, 2, 2, 2, 2, 2)}, []),
        ({"a": legs(8, 8, 8, 8, more=", max-parallel: 3")}, []),
        ({"a": legs(8, 8), "b": f"{legs(8, 8)}, needs: a"}, []),
        ({"a": f"{legs(8, 8, 8, 8)}, concurrency: {{group: g, queue: max}}"}, []),
    ],
)
def test_the_slots_of_a_host(project, jobs, expected):
    text = workflow(steps=QUEUED, **jobs)
    assert reported(project.write(SHARED_HOST), text, rule="slots-exhausted") == expected


@pytest.mark.parametrize(("entry", "expected"), [("gpus = 8", ["hint"]), ("slots = 1", [])])
def test_a_host_whose_slots_are_unknown(project, entry, expected):
    project.write(SHARED_HOST | {"labelcheck.toml": f"runners.linux-8gpu = {{ {entry} }}"})
    text = workflow(steps=QUEUED, a=legs(8, 8))
    assert reported(project, text, rule="slots-exhausted") == expected
