import pytest

from labelcheck.workers.manifest.memory import MemoryPlan, attempts

COLUMNS = "name,queue,accelerator,gpus,env_version,memory_mb,memory_multiplier,memory_max_mb\n"


@pytest.mark.parametrize(
    ("plan", "panda", "htcondor"),
    [
        ((4000, 2, 20000, 5), [4000, 8000, 16000, 20000, 20000], [4000, 8000, 16000, 20000]),
        ((4000, None, None, 2), [4000, 4000], [4000]),
        ((4000, 1, None, 0), [4000] * 3, [4000]),
        ((1001, 1.5, None, 2), [1001, 1501.5], [1001, 1501, 2252]),
        ((1000, 1.1, None, 2), [1000, 1100], [1000, 1100, 1210]),
        ((9000, 2, 8000, 2), [9000, 9000], [8000]),
        ((300000, 2, None, 2), [300000, 512000], [300000, 491520]),
        ((None, 2, None, None), [1024, 2048, 4096], [2048, 4096, 8192, 16384, 32768, 65536]),
    ],
)
def test_attempts(plan, panda, htcondor):
    assert attempts(MemoryPlan(*plan), "panda") == panda
    assert attempts(MemoryPlan(*plan), "htcondor") == htcondor


@pytest.mark.parametrize(
    ("cells", "rule", "words"),
    [
        ("GPU_8xH100,16,5,8000,1,8000", None, ""),
        ("GPU_4xL4,8", None, ""),
        ("GPU_8xH10", "unknown-accelerator", "the nearest is `GPU_8xH100`"),
        ("GPU_8xH100,12", "invalid-gpu-count", "8 or 16"),
        ("GPU_8xH100,0", "invalid-gpu-count", "count is 8"),
        ("GPU_8xB300,8,Databricks_AI_V5", "environment-too-old", "6 or later"),
        ("GPU_2xV100,2", "cuda-unfit-for-accelerator", "CUDA 13.0 has dropped the V100"),
        (",,,600000", "invalid-memory-plan", "above its cap of 512000"),
        (",,,8000,2,8000", "invalid-memory-plan", "already at the cap"),
        (",,,8000,0.5", "invalid-memory-plan", "below 1"),
    ],
)
def test_requests(project, cells, rule, words):
    project.write(
        {
            "workers/a/Dockerfile": "FROM nvidia/cuda:13.0.1-runtime\nLABEL isGPUWorker=true\n",
            "workers.tsv": f"{COLUMNS}a,gpu,{cells}\n",
            "labelcheck.toml": "[accelerators]\nGPU_4xL4.gpus_per_node = 4\n"
            "GPU_2xV100.gpus_per_node = 2",
        }
    )
    found = project.json("check")["findings"]
    assert [(f["rule"], words in f["message"]) for f in found] == ([(rule, True)] if rule else [])


@pytest.mark.parametrize(("cells", "faulty"), [(",0", False), (",1", True), ("GPU_1xA10", True)])
def test_gpus_on_the_cpu_queue(project, cells, faulty):
    files = {"workers/a/Dockerfile": "FROM debian\nLABEL isGPUWorker=false\n"}
    project.write({**files, "workers.tsv": f"{COLUMNS}a,cpu,{cells}\n"})
    assert project.findings() == ["invalid-gpu-count workers.tsv:2"] * faulty


@pytest.mark.parametrize(
    ("queue", "found"), [("gpu", ["invalid-gpu-count workers.tsv:2"]), ("cpu", [])]
)
def test_no_gpus_and_no_accelerator(project, queue, found):
    label = str(queue == "gpu").lower()
    project.write(
        {
            "workers/a/Dockerfile": f"FROM private\nLABEL isGPUWorker={label}\n",
            "workers.tsv": f"name,queue,gpus\na,{queue},0\n",
        }
    )
    assert project.findings() == found


def test_columns_go_by_the_names_of_air_and_bps_too(project):
    heading = "name queue accelerator_type num_accelerators requestMemory requestMemoryMax"
    worker = "FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04\nLABEL isGPUWorker=true\n"
    manifest = f"{heading}\na gpu GPU_8xB300 12 32000 16000\n".replace(" ", "\t")
    found = project.write({"workers/a/Dockerfile": worker, "workers.tsv": manifest}).findings()
    assert found == ["invalid-gpu-count workers.tsv:2", "invalid-memory-plan workers.tsv:2"]
