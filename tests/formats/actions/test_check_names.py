import pytest

from labelcheck.formats.actions.check_names import could_be
from labelcheck.unknowns import unknown

REST = "runs-on: x, steps: [{run: make}]"
CALLED = f"""
    on: {{workflow_call: {{inputs: {{flavour: {{type: string}}}}}}}}
    jobs:
      build: {{name: "Build ${{{{ inputs.flavour }}}}", {REST}}}
      off: {{if: false, {REST}}}
"""


def checks(project, job):
    text = f"name: CI\non: push\njobs:\n  j: {{{job}}}\n"
    project.write({".github/workflows/a.yml": text, ".github/workflows/called.yml": CALLED})
    found = project.json("jobs")["jobs"][0]["checks"]
    return [check["name"] + " ?" * (not check["settled"]) for check in found]


def matrix(text):
    return f"strategy: {{matrix: {text}}}"


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("needs: []", ["j"]),
        ("name: Unit tests", ["Unit tests"]),
        ("name: T, " + matrix("{b: [1, 3.10], a: [true]}"), ["T (1, true)", "T (3.1, true)"]),
        (matrix("{a: [{x: p, y: [q, r]}], b: [null], c: ['']}"), ["j (p, q, r)"]),
        (matrix("{a: [1], include: [{a: 1, b: x}, {b: y, a: 2}]}"), ["j (1)", "j (2, y)"]),
        (matrix("{include: [{a: 1, b: x}]}"), ["j (1, x)"]),
        (matrix(f"{{a: [{'x' * 96}, {'y' * 97}]}}"), [f"j ({'x' * 96})", f"j ({'y' * 94}..."]),
        ("name: 'T ${{ matrix.a }}', " + matrix("{a: [1, 2], b: [x]}"), ["T 1", "T 2"]),
        ("name: 'matrix ${{ 1 }}', " + matrix("{a: [x]}"), ["matrix 1 (x)"]),
        ("if: false, " + matrix("{a: [1, 2]}"), ["j"]),
        ("if: false, name: 'T ${{ matrix.a }}', " + matrix("{a: [1]}"), ["T ${{ matrix.a }}"]),
        ("name: 'T ${{ vars.V }}'", ["T ${vars_v} ?"]),
    ],
)
def test_a_job_of_steps(project, job, expected):
    assert checks(project, f"{job}, {REST}") == expected


def test_generated_legs_are_unsettled(project):
    generated = "'${{ fromJSON(needs.plan.outputs.legs) }}'"
    (whole,) = checks(project, f"{matrix(generated)}, {REST}")
    assert whole.startswith("j (…)") and whole.endswith(") ?")
    partly = checks(project, matrix(f"{{a: [1], include: {generated}}}") + f", {REST}")
    assert partly == ["j (${matrix}) ?", "j (1)"]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("name: Linux", ["Linux / Build gpu", "Linux / off"]),
        (matrix("{a: [1]}"), ["j (1) / Build gpu", "j (1) / off"]),
        ("if: false", ["j"]),
    ],
)
def test_a_caller(project, job, expected):
    call = "uses: ./.github/workflows/called.yml, with: {flavour: gpu}"
    assert checks(project, f"{job}, {call}") == expected


def test_the_jobs_of_a_remote_workflow_are_unsettled(project):
    assert checks(project, "uses: acme/ci/.github/workflows/test.yml@v1") == ["j / ${job} ?"]


def test_a_hole_matches_anything_and_the_rest_only_itself():
    name = f"test [a*] ({unknown('matrix')})"
    assert could_be(name, "test [a*] (1, 2)")
    assert could_be(name, "test [a*] (".ljust(97, "x") + "...")
    assert not could_be(name, "test a (1, 2)")
    assert not could_be("test", "test (1)")
