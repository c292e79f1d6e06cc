"""The builds that a workflow's steps run."""

from textwrap import indent

import pytest

from labelcheck.project import Project

FILES = {
    "Dockerfile": "ARG V\nFROM debian AS app\n",
    "sub/Dockerfile": "ARG V\nFROM debian\n",
    "docker-bake.hcl": """
        variable "V" { default = "plain" }
        target "default" {
          tags = ["app"]
          args = { V = V }
        }
        target "sub" {
          context = "sub"
          tags = ["sub"]
        }
        """,
    "sub/docker-bake.hcl": 'target "default" { tags = ["inner"] }\n',
    "other.hcl": 'target "default" { tags = ["other"] }\n',
}
UNIT = ("workflow", ".github/workflows/ci.yml")
JOB = """on: push
jobs:
  images:
    runs-on: ubuntu-latest
    strategy: {matrix: {v: [%s]}}
    steps:
      - uses: actions/checkout@v4
"""


def built(project, steps, matrix="one"):
    """Return each build as `images Dockerfile V`, followed by `pushed` if it is."""
    project.write({**FILES, ".github/workflows/ci.yml": JOB % matrix + indent(steps, " " * 6)})
    loaded = Project.load(project.root)
    assert not loaded.builds.blind_spots
    workflow = loaded.units.finished()["build file", UNIT]
    return [
        f"{','.join(each.images)} {each.dockerfile} {dict(each.args).get('V', '-')}"
        + (" pushed" if each.is_pushed else "")
        for each in workflow.builds
    ]


@pytest.mark.parametrize(
    ("steps", "builds"),
    [
        ("- run: docker build -t app .", ["app Dockerfile -"]),
        ("- {run: docker build -t app ., working-directory: sub}", ["app sub/Dockerfile -"]),
        ("- {run: docker build -t app --build-arg V ., env: {V: env}}", ["app Dockerfile env"]),
        ("- run: docker build -t app .\n- run: docker push app", ["app Dockerfile - pushed"]),
        ("- run: docker buildx bake sub --push", ["sub sub/Dockerfile - pushed"]),
        ("- run: docker build -t app --output type=local,dest=out .", []),
        ("- run: docker build -t app --target absent .", []),
        ("- run: ./generate\n- run: docker build -t app -f made.Dockerfile .", []),
    ],
)
def test_a_run_step(project, steps, builds):
    assert built(project, steps) == builds


def test_each_leg_of_a_matrix_gives_a_build(project):
    step = "- run: docker build -t app:${{ matrix.v }} --build-arg V=${{ matrix.v }} ."
    assert built(project, step, "a, b") == ["app:a Dockerfile a", "app:b Dockerfile b"]


def test_a_run_step_names_a_dockerfile_that_is_gone(project):
    steps = "      - run: docker build -t app -f gone.Dockerfile .\n"
    project.write({**FILES, ".github/workflows/ci.yml": JOB % "one" + steps})
    [spot] = project.json("check")["blind_spots"]
    assert spot["line"] == 8
    assert spot["message"] == "this builds gone.Dockerfile, which does not exist"


@pytest.mark.parametrize(
    ("settings", "builds"),
    [
        ("with: {}", ["app Dockerfile plain"]),
        ("env: {V: env}", ["app Dockerfile env"]),
        ("with: {push: true}", ["app Dockerfile plain pushed"]),
        ("with: {targets: 'default,sub'}", ["app Dockerfile plain", "sub sub/Dockerfile -"]),
        ("with: {set: '*.args.V=set'}", ["app Dockerfile set"]),
        ("with: {set: '*.output=type=registry'}", ["app Dockerfile plain pushed"]),
        ("with: {files: 'cwd://other.hcl'}", ["other Dockerfile -"]),
        ("with: {workdir: sub}", ["inner sub/Dockerfile -"]),
    ],
)
def test_the_bake_action(project, settings, builds):
    assert built(project, f"- uses: docker/bake-action@v6\n  {settings}") == builds


@pytest.mark.parametrize(
    ("inputs", "builds"),
    [
        ("tags: 'a,b', build-args: V=1, push: true", ["a,b Dockerfile 1 pushed"]),
        ("tags: a, context: '{{defaultContext}}:sub'", ["a sub/Dockerfile -"]),
        ("tags: a, file: sub/Dockerfile", ["a sub/Dockerfile -"]),
        ("tags: a, context: 'https://example.com/other.git'", []),
        ("tags: a, outputs: 'type=local,dest=out'", []),
    ],
)
def test_the_build_push_action(project, inputs, builds):
    assert built(project, f"- {{uses: docker/build-push-action@v6, with: {{{inputs}}}}}") == builds
