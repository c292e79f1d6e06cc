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


def test_another_platforms_accelerator_is_not_ours(project):
    project.write({"a.yaml": "compute: {accelerator_type: NVIDIA_TESLA_T4}\n"})
    assert project.json("workloads")["workloads"] == []
