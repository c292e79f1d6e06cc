import pytest

INVALID, IDLE, MISSING = "invalid-gpu-request", "gpu-requested-for-cpu-image", "gpu-not-requested"
KSERVE = "serving.kserve.io/v1beta1 InferenceService"
ARGO, TEKTON, ACME = "argoproj.io/v1alpha1 Workflow", "tekton.dev/v1 Task", "acme.io/v1 Model"
ONE, ASKED = "{limits: {nvidia.com/gpu: 1}}", "{requests: {nvidia.com/gpu: 1}}"
UNEQUAL = "{limits: {nvidia.com/gpu: 1}, requests: {nvidia.com/gpu: 2}}"
SERVER = "image: vllm/vllm-openai, args: [--model, a]"


@pytest.mark.parametrize(
    ("type", "spec", "rules", "workloads"),
    [
        (KSERVE, "predictor: {model: {resources: ONE}}", [], 1),
        (KSERVE, "predictor: {model: {storageUri: a}}", [], 0),
        (KSERVE, "predictor: {model: {resources: UNEQUAL}}", [INVALID], 1),
        (KSERVE, "predictor: {triton: {resources: ASKED}}", [INVALID], 1),
        (KSERVE, "predictor: {model: {runtime: mine, resources: ASKED}}", [], 1),
        (KSERVE, "predictor: {containers: [{name: a, resources: UNEQUAL}]}", [INVALID], 1),
        (ARGO, "templates: [{script: {image: redis, resources: ONE}}]", [IDLE], 1),
        (ARGO, "templates: [{sidecars: [{SERVER}]}]", [MISSING], 1),
        (ARGO, "templates: [{container: {SERVER}, podSpecPatch: 'nvidia.com/gpu: 1'}]", [], 1),
        (TEKTON, "steps: [{image: redis, computeResources: ONE}]", [IDLE], 1),
        (TEKTON, "steps: [{image: redis, script: nvidia-smi, computeResources: ONE}]", [], 1),
        (TEKTON, "steps: [{image: a, computeResources: ASKED}]", [INVALID], 1),
        (TEKTON, "steps: [{SERVER}]", [MISSING], 1),
        (TEKTON, "steps: [{SERVER}], stepTemplate: {computeResources: ONE}", [], 1),
        (ACME, "worker: {image: redis, resources: ONE}", [IDLE], 1),
        (ACME, "resources: UNEQUAL", [INVALID], 1),
        (ACME, "roles: [{resources: {limits: {nvidia.com/gpus: 1}}}]", [INVALID], 1),
        (ACME, "resources: ASKED", [], 1),
        (ACME, "resources: {limits: {gpu: 1}}", [], 0),
        (ACME, "worker: {SERVER}", [], 0),
        ("acme.io/v1 TeamQuota", "resources: UNEQUAL", [], 0),
    ],
)
def test_containers(project, type, spec, rules, workloads):
    for name, text in {"ONE": ONE, "ASKED": ASKED, "UNEQUAL": UNEQUAL, "SERVER": SERVER}.items():
        spec = spec.replace(name, text)
    version, kind = type.split()
    text = f"apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {{{spec}}}\n"
    result = project.write({"Dockerfile": "FROM python:3.12-slim\n", "a.yaml": text}).json("check")
    assert [each["rule"] for each in result["findings"] + result["hints"]] == rules
    assert result["summary"]["workloads"] == workloads


def test_a_no_break_space_after_api_version_is_a_blind_spot(project):
    task = "apiVersion:\u00a0tekton.dev/v1\nkind: Task\nspec:\n  steps:\n    - image: redis:7\n"
    project.write({"Dockerfile": "FROM debian:12\n", "task.yaml": task})
    assert [each["path"] for each in project.json("check")["blind_spots"]] == ["task.yaml"]
