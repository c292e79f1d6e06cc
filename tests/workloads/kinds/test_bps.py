import pytest

TASK = "pipetask:\n  stack: {requestMemory: 4000}\n"
PANDA = "wmsServiceClass: lsst.ctrl.bps.panda.PanDAService\n"
PARSL = "wmsServiceClass: lsst.ctrl.bps.parsl.ParslService\n"
SITES = "site: {far: {memoryLimit: 5000}, near: {memoryLimit: 1}}\n"
FAR = [4000, 5000]
CLUSTER = "cluster: {c: {pipetasks: stack, requestMemory: 100}}\n"


def ladders(project):
    return {each["name"]: each["attempts_mb"] for each in project.json("workloads")["workloads"]}


@pytest.mark.parametrize(
    ("text", "ladder"),
    [
        ("", [4000, 8000, 16000, 32000, 64000, 128000]),
        ("requestMemoryMax: 20000", [4000, 8000, 16000, 20000]),
        (PANDA + "requestMemoryMax: 20000", [4000, 8000, 16000, 20000, 20000]),
        ("requestMemoryMax: 20000\nmemoryLimit: 9000", [4000, 8000, 9000]),
        ("numberOfRetries: 1\npayload: {requestMemory: 100}", [100, 200]),
        (
            "computeSite: far\nsite: {far: {memoryLimit: 5000}, near: {memoryLimit: 1}}",
            [4000, 5000],
        ),
        ("cluster: {c: {pipetasks: 'crop, stack', numberOfRetries: 0}}", [4000]),
        ("memoryMultiplier: null", [4000]),
        ("memoryMultiplier: 1\nrequestMemoryMax: 3000", [4000]),
        (PANDA + "memoryLimit: 3000\nnumberOfRetries: 2", [4000, 8000]),
        (PARSL + "memoryLimit: 3000", [4000]),
        (SITES + "computeSite: near\ncluster: {c: {pipetasks: stack, computeSite: far}}", FAR),
        (SITES + "computeSite: '{chosen}'", None),
        (SITES, None),
        (CLUSTER + "clusterAlgorithm: single_quantum_clustering\nmemoryLimit: 5000", FAR),
        (CLUSTER + "payload: {requestMemory: 200}\nnumberOfRetries: 0", [100]),
        ("wmsServiceClass: lsst.ctrl.bps.parsl.ParslService", [4000]),
    ],
)
def test_the_ladder(project, text, ladder):
    assert ladders(project.write({"submit.yaml": TASK + text}))["stack"] == ladder
    assert project.findings() == []


def test_a_tasks_own_site_gives_its_limit_and_nothing_else(project):
    text = """
        computeSite: near
        site:
          near: {memoryLimit: 1, memoryMultiplier: 3}
          far: {memoryLimit: 20000, memoryMultiplier: 4}
        pipetask: {stack: {requestMemory: 4000, computeSite: far, memoryLimit: 2}}
    """
    assert ladders(project.write({"submit.yaml": text}))["stack"] == [4000, 12000, 20000]


def test_a_cluster_gets_the_most_that_its_tasks_ask_for(project):
    text = TASK + "  crop: {requestMemory: 10, requestMemoryMax: 5000}\nrequestMemoryMax: 3000\n"
    project.write({"submit.yaml": text + "cluster: {c: {pipetasks: 'crop, stack'}}"})
    assert (ladders(project), project.findings()) == ({"stack": FAR, "crop": FAR}, [])


@pytest.mark.parametrize("text", [TASK + SITES, TASK.replace("4000", "'{size}'")])
def test_a_task_whose_memory_is_unknown_is_not_judged(project, text):
    assert "1 could not be judged" in project.write({"submit.yaml": text}).run("check").out


def test_a_later_include_outranks_an_earlier_and_the_file_outranks_both(project):
    project.write(
        {
            "runs/submit.yaml": "includeConfigs: [a.yaml, '${DIR}/bps/b.yaml']\nnumberOfRetries: 1",
            "runs/a.yaml": TASK + "memoryMultiplier: 5\nnumberOfRetries: 4",
            "bps/b.yaml": "memoryMultiplier: 3\nincludeConfigs: runs/a.yaml",
        }
    )
    assert ladders(project) == {"stack": [4000, 12000]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (TASK + "memoryLimit: 3000", 2),
        (TASK.replace("4000", "500000"), 2),
        (TASK + "requestMemoryMax: 4000\nmemoryMultiplier: 2", 4),
        (TASK + "memoryMultiplier: 0.5", 3),
        (TASK + "memoryMultiplier: 2\nnumberOfRetries: 0", 3),
        (TASK.replace("pipetask", "pipetasks"), 1),
        (TASK + "requestMemoryMax: 4000", None),
        (PANDA + TASK.replace("4000", "600000") + "requestMemoryMax: 900000", None),
        (TASK + "finalJob: {requestMemory: 500000}", 3),
        (TASK + "finalJob: {requestMemory: 500000, whenRun: NEVER}", None),
        (TASK + "  crop: {requestMemory: 10}\nrequestMemoryMax: 4000\nmemoryMultiplier: 2", None),
        (TASK.replace("4000", "500000") + "includeConfigs: ['${SITE_DIR}/site.yaml']", None),
    ],
)
def test_faults(project, text, line):
    findings = project.write({"submit.yaml": text}).findings()
    assert findings == [f"invalid-memory-plan submit.yaml:{line}"] * bool(line)


def test_what_cannot_be_read_is_said(project):
    project.write({"submit.yaml": TASK.replace("4000", "4GB") + "includeConfigs: [gone.yaml]"})
    assert [spot["line"] for spot in project.json("check")["blind_spots"]] == [2, 3]


def test_the_dispatcher_takes_a_tasks_memory_plan(project):
    scenario = """
        version: 1
        pools: [{name: box, queues: [cpu], concurrency: 1, memory_mb: 64000}]
        requests: [{worker: stack, type: compute, at: 0, seconds: 10, needs_mb: 9000}]
    """
    project.write({"submit.yaml": TASK, "scenario.yaml": scenario})
    [request] = project.json("simulate", "dispatch", "scenario.yaml")["requests"]
    assert [each["memory_mb"] for each in request["attempts"]] == [4000, 8000, 16000]
