import pytest

RUN = """
experiment_name: tune
compute:
  accelerator_type: {}
  num_accelerators: {}
environment:
  version: {}
  dependencies: {}
"""
BUNDLE = """
variables:
  cards: {default: 4}
resources:
  jobs:
    nightly:
      tasks:
        - task_key: fit
          environment_key: old
          ai_runtime_task:
            deployments:
              - compute: {accelerator_type: GPU_8xB300, accelerator_count: "${var.cards}"}
              - compute: {accelerator_type: "${var.kind}", accelerator_count: 3}
      environments:
        - {environment_key: new, spec: {environment_version: "6"}}
        - {environment_key: old, spec: {environment_version: "5"}}
"""
CPU_INDEX = "'--index-url https://download.pytorch.org/whl/cpu'"


@pytest.mark.parametrize(
    ("values", "finding"),
    [
        (("GPU_8xB300", 16, "DATABRICKS_AI_V6", "[numpy]"), None),
        (("GPU_1xH100", 3, 5, "[torch, onnxruntime]"), None),
        (("GPU_8xH100", 8.0, 5, "[]"), None),
        (("$KIND", "<count>", 5, "[]"), None),
        (("gpu_1xh100", 1, 5, "[]"), "unknown-accelerator run.yaml:3"),
        (("GPU_8xH100", 12, 5, "[]"), "invalid-gpu-count run.yaml:4"),
        (("GPU_1xA10", -1, 5, "[]"), "invalid-gpu-count run.yaml:4"),
        (("GPU_1xA10", 1.5, 5, "[]"), "invalid-gpu-request run.yaml:4"),
        (("GPU_8xB300", 8, 5, "[]"), "environment-too-old run.yaml:6"),
        (("GPU_1xH100", 1, 5, "[torch==2.6.0+cpu]"), "gpu-requested-for-cpu-image run.yaml:3"),
        (("GPU_1xH100", 1, 5, f"[{CPU_INDEX}, torch]"), "gpu-requested-for-cpu-image run.yaml:3"),
        (("GPU_1xH100", 1, 5, "[-r jax.txt]"), "gpu-requested-for-cpu-image run.yaml:3"),
        (("GPU_8xB300", 8, 6, "[torch==2.3.0]"), "cuda-unfit-for-accelerator run.yaml:3"),
    ],
)
def test_a_run_file(project, values, finding):
    project.write({"run.yaml": RUN.format(*values), "jax.txt": "jax\n"})
    assert project.findings() == ([finding] if finding else [])


def test_a_bundle(project):
    assert project.write({"databricks.yml": BUNDLE}).findings() == [
        "invalid-gpu-count databricks.yml:11",
        "environment-too-old databricks.yml:15",
    ]


VARIABLES = "variables: {kind: {default: GPU_8xH100}, count: {default: 1}}\n"
COMPUTE = "{accelerator_type: '${var.kind}', accelerator_count: '${var.count}'}"


def job(task=f"ai_runtime_task: {{deployments: [{{compute: {COMPUTE}}}]}}", more=""):
    return f"resources: {{jobs: {{j: {{tasks: [{{task_key: t, {task}}}], {more}}}}}}}"


def tasks(project):
    found = project.json("workloads")["workloads"]
    return sorted((each["name"], each["accelerator"], each["gpus"]) for each in found)


@pytest.mark.parametrize(
    ("targets", "expected", "is_valid"),
    [
        ("{}", [("t", "GPU_8xH100", 1)], False),
        ("{a: {variables: {count: 8}}}", [("t", "GPU_8xH100", 8)], True),
        ("{a: {variables: {count: {default: 8}}}}", [("t", "GPU_8xH100", 8)], True),
        ("{a: {variables: {count: {lookup: {job: x}}}}}", [("t", "GPU_8xH100", None)], True),
        ("{a: {mode: development}, b: null}", [("t", "GPU_8xH100", 1)], False),
        (
            "{a: {variables: {kind: GPU_1xA10}}, b: {variables: {count: 12}}}",
            [("t (a)", "GPU_1xA10", 1), ("t (b)", "GPU_8xH100", 12)],
            False,
        ),
    ],
)
@pytest.mark.parametrize("is_split", [False, True])
def test_each_target_has_its_own_variables(project, targets, expected, is_valid, is_split):
    parts = {"conf/job.yml": job(), "conf/targets.yml": f"targets: {targets}"}
    if is_split:
        project.write({"databricks.yml": VARIABLES + "include: [conf/*.yml]", **parts})
    else:
        project.write({"databricks.yml": VARIABLES + "\n".join(parts.values())})
    assert tasks(project) == expected
    assert len(project.findings()) == (not is_valid)


def test_a_file_that_is_not_included_has_no_variables(project):
    project.write({"databricks.yml": VARIABLES + "include: ['**/*.yml']", "a/b/job.yml": job()})
    assert tasks(project) == [("t", None, None)]


def test_a_target_overrides_a_task_by_its_key(project):
    base, override = (job(f"compute: {{hardware_accelerator: {n}}}") for n in ("x", "GPU_1xA10"))
    project.write({"databricks.yml": f"{base}\ntargets: {{a: {{{override}}}}}"})
    assert tasks(project) == [("t", "GPU_1xA10", None)]


@pytest.mark.parametrize(("key", "findings"), [("old", 1), ("new", 0), ("twice", 0)])
def test_a_target_chooses_a_tasks_environment(project, key, findings):
    specs = ", ".join(
        f"{{environment_key: {name}, spec: {{environment_version: {version}}}}}"
        for name, version in (("old", 5), ("new", 6), ("twice", 5), ("twice", 6))
    )
    task = "environment_key: old, compute: {hardware_accelerator: GPU_8xB300}"
    target = job(f"environment_key: {key}")
    text = f"{job(task, f'environments: [{specs}]')}\ntargets: {{a: {{{target}}}}}"
    assert len(project.write({"databricks.yml": text}).findings()) == findings


def test_another_platforms_accelerator_is_not_ours(project):
    project.write({"a.yaml": "compute: {accelerator_type: NVIDIA_TESLA_T4}\n"})
    assert project.json("workloads")["workloads"] == []
