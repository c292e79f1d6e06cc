"""Workload files that grow as they are read are a blind spot that names the limit."""

import pytest

from labelcheck import limits
from labelcheck.project import Project

POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a@}\nspec:\n  containers:\n  - {image: a}\n"
RUN = "experiment_name: a\ncompute: {accelerator_type: GPU_1xA10, num_accelerators: 1}\n"
TASK = "{environment_key: e, ai_runtime_task: {deployments: [{compute: {accelerator_type: A10}}]}},"
SUBMIT = "pipelineYaml: a\n"


def numbered(text, count):
    return "".join(text.replace("@", str(n)).replace("~", str(n + 1)) for n in range(count))


def kustomized(settings, **files):
    pods = numbered(POD + "---\n", 20)
    return {"a.yaml": pods, "kustomization.yaml": f"resources: [a.yaml]\n{settings}", **files}


def job(dependencies, tasks=1):
    environment = f"{{environment_key: e, spec: {{dependencies: [{dependencies}]}}}}"
    return f"    j@: {{environments: [{environment}], tasks: [{TASK * tasks}]}}\n"


def chain(name, text, count):
    return {name.replace("@", str(n)): text.replace("~", str(n + 1)) for n in range(count)}


STEPS = "limit of 5,000 steps"
WORKLOADS = "limit of 100 workloads"
JOBS = "resources:\n  jobs:\n"
PAST = {
    "containers": ({"a.yaml": POD + "  - &c {image: a}\n" + "  - *c\n" * 200}, WORKLOADS),
    "aliased text": ({"a.yaml": POD + f"x: [&s {'x' * 5000}{', *s' * 200}]"}, STEPS),
    "missing patches": (kustomized(f"patches: [{'x, ' * 300}]"), STEPS),
    "images": (kustomized(f"images: [{'{name: b}, ' * 500}]"), STEPS),
    "images of many containers": (
        kustomized(f"images: [{'{name: b}, ' * 50}]")
        | {"a.yaml": POD + numbered("  - {image: a@}\n", 50)},
        STEPS,
    ),
    "prefix": (kustomized("namePrefix: " + "x" * 40_000), STEPS),
    "target": (
        kustomized(f"patches: [{{patch: 'a: 1', target: {{name: {'x|' * 20_000}}}}}]"),
        STEPS,
    ),
    "operations": (
        kustomized(
            "patches: [{path: p, target: {}}]",
            p=numbered("- {op: add, path: /a@, value: 1}\n", 100),
        ),
        STEPS,
    ),
    "bases": (
        {"a.yaml": POD, **chain("k@/kustomization.yaml", "resources: [../k~]", 34)},
        "bases go deeper than the limit of 32",
    ),
    "dependencies": ({"a.yaml": JOBS + job(numbered("p@, ", 300))}, STEPS),
    "requirements of each job": (
        {"a.yaml": JOBS + numbered(job("-r r.txt"), 10), "r.txt": "# a\n" * 2000},
        STEPS,
    ),
    "a run in flow style": ({"a.yaml": RUN + "x: " + "[" * 101}, "limit of 100 levels"),
    "tasks": (
        {"a.yaml": SUBMIT + "pipetask:\n" + numbered("  t@: {requestMemory: 1}\n", 200)},
        WORKLOADS,
    ),
    "retries": (
        {"a.yaml": SUBMIT + "pipetask:\n" + numbered("  t@: {numberOfRetries: 1000}\n", 101)},
        WORKLOADS,
    ),
    "includes that multiply": (
        chain("i@.yaml", SUBMIT + "includeConfigs: [i~.yaml, i~.yaml]", 20),
        STEPS,
    ),
    "bases that multiply": (
        {"a.yaml": POD, **chain("k@/kustomization.yaml", "resources: [../k~, ../k~]", 20)},
        STEPS,
    ),
    "services that multiply": (
        chain("c@/compose.yaml", "include: [../c~/compose.yaml, ../c~/compose.yaml]", 14)
        | {"c14/compose.yaml": "services: {a: {image: a}}"},
        STEPS,
    ),
    "includes": (
        chain("i@.yaml", SUBMIT + "includeConfigs: i~.yaml", 33) | {"i33.yaml": SUBMIT},
        "includes go deeper than the limit of 32",
    ),
    "nesting by includes": (
        chain("i@.yaml", "{a: " * 60 + "{includeConfigs: i~.yaml}" + "}" * 60, 2),
        "limit of 100 levels, once included",
    ),
}


@pytest.fixture(autouse=True)
def low_limits(project, monkeypatch):
    monkeypatch.setattr(limits, "YAML_NODES", 5000)
    monkeypatch.setattr(limits, "WORKLOADS", 100)
    project.write({"Dockerfile": "FROM debian\n"})


@pytest.mark.parametrize("case", PAST)
def test_past_a_limit(project, case):
    files, cause = PAST[case]
    spots = project.write(files).json("check")["blind_spots"]
    assert spots
    assert all(spot["path"] in files and cause in spot["message"] for spot in spots)


def test_tasks_that_share_an_environment_read_it_once(project):
    result = project.write({"a.yaml": JOBS + job(numbered("p@, ", 40), tasks=40)}).json("check")
    assert (result["summary"]["workloads"], result["blind_spots"]) == (40, [])


@pytest.mark.parametrize("limit", ["WORKLOAD_LINES", "YAML_NODES"])
def test_a_long_file_past_a_limit(project, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    (spot,) = project.write({"a.yaml": numbered(POD + "---\n", 700)}).json("check")["blind_spots"]
    assert "limit of 1,000" in spot["message"]


def test_a_long_file_of_runs_is_read(project):
    project.write({"a.yaml": f"{RUN}---\n{RUN}" + "# a\n" * limits.WHOLE_YAML_CHARS})
    assert project.json("check")["summary"]["workloads"] == 2


@pytest.mark.parametrize(("excess", "is_known"), [(0, True), (1, False)])
def test_a_long_default_of_a_variable_is_unknown(project, excess, is_known):
    default = "x" * (limits.BUNDLE_VARIABLE_CHARS + excess)
    text = JOBS + job("").replace("A10", "'${var.a}'") + f"variables: {{a: {{default: {default}}}}}"
    [run] = project.write({"a.yaml": text}).json("workloads")["workloads"]
    assert (run["accelerator"] == default) is is_known


def test_a_file_past_a_limit_leaves_the_others_checked(project):
    project.write({**PAST["containers"][0], "b.yaml": POD})
    assert [each.span.path for each in Project.load(project.root).workloads.items] == ["b.yaml"]


def test_contexts_that_multiply_are_cut_short(project):
    link = "  s@: {build: {context: ., additional_contexts: [a=service:s~, b=service:s~]}}\n"
    project.write({"compose.yaml": "services:\n" + numbered(link, 30) + "  s30: {build: .}\n"})

    def count(build):
        return 1 + sum(count(each.build) for _, each in build.named_contexts if each.build)

    services = Project.load(project.root).compose.project("compose.yaml").services
    assert count(services["s0"].build) == 1 + limits.CALL_DEPTH
