"""`[hosts]`, and the two rules that hold an image against it."""

import pytest

TORCH = "RUN pip install torch==2.4.0\n"
ON_12_4 = "FROM nvidia/cuda:12.4.1-runtime-ubuntu22.04\n"
ON_12_8 = "FROM nvidia/cuda:12.8.1-runtime-ubuntu24.04\n"
ON_13 = "FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04\n"


def write(project, hosts, dockerfile, name="Dockerfile"):
    return project.write({"labelcheck.toml": f"[hosts]\n{hosts}\n", name: dockerfile})


@pytest.mark.parametrize(
    ("driver", "cards", "dockerfile", "expected"),
    [
        ("550.54", [], ON_13, "finding"),
        ("580.65.06", [], ON_13, ""),
        ("525", [], ON_12_4, ""),
        ("525.53", [], ON_12_4, "finding"),
        ("418.39", [], "FROM nvidia/cuda:10.2-runtime-ubuntu18.04\n", "finding"),
        ("470.82", [], "FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04\n" + TORCH, "finding"),
        ("470.82", ["A100"], "FROM nvidia/cuda:11.8.0-runtime-ubuntu22.04\n" + TORCH, "finding"),
        ("470.82", [], "FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\n", "finding"),
        ("470.82", [], "FROM rocm/dev-ubuntu-22.04:6.2\n", ""),
        ("470.82", [], "FROM python:3.12\n" + TORCH, ""),
        # The base's own requirement holds, whichever CUDA the framework brings.
        ("550.54", [], ON_13 + TORCH, "finding"),
        ("550.54", [], ON_13 + TORCH + "ENV NVIDIA_DISABLE_REQUIRE=true\n", ""),
        # cuda-compat serves only data-centre cards, and only from some branch on.
        ("550.54", ["A100"], ON_13, "hint"),
        ("470.82", ["A100"], ON_13, "finding"),
        ("550.54", ["A100", "RTX 4090"], ON_13, "finding"),
        # The runtime refuses a later minor version only on a GeForce.
        ("550.54", ["RTX4090"], ON_12_8, "finding"),
        ("550.54", ["RTX A6000"], ON_12_8, ""),
        ("550.54", [], ON_12_8, "hint"),
        ("550.54", ["RTX4090"], ON_12_8 + 'ENV NVIDIA_REQUIRE_CUDA="cuda>=12.0"\n', ""),
    ],
)
def test_the_driver_is_held_against_the_image(project, driver, cards, dockerfile, expected):
    result = write(project, f'driver = "{driver}"\ngpu = {cards}', dockerfile).json("check")
    found = [(kind, e["rule"]) for kind in ("finding", "hint") for e in result[f"{kind}s"]]
    assert found == ([(expected, "driver-too-old")] if expected else [])


def test_each_card_of_the_hosts_is_held_against_an_image_for_gpus(project):
    write(project, 'gpu = ["L4", "V100", "MI300X"]', ON_13)
    project.write({"tools/Dockerfile": "FROM python:3.12\nRUN pip install torch\n"})
    assert project.findings() == ["cuda-unfit-for-accelerator Dockerfile:1"]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ('[[builds]]\ndockerfile = "workers/a/Dockerfile"\ngpu = "H100"', {}),
        ("", {"workers.tsv": "name\tqueue\taccelerator\na\tgpu\tGPU_1xH100\n"}),
    ],
)
def test_an_images_own_card_outranks_the_hosts(project, own, files):
    dockerfile = ON_13 + 'LABEL isGPUWorker="true"\n'
    assert write(project, 'gpu = "V100"', dockerfile, "workers/a/Dockerfile").findings()
    project.write({"labelcheck.toml": f'[hosts]\ngpu = "V100"\n{own}\n', **files})
    assert project.findings() == []


def test_a_purpose_that_is_only_suggested_makes_a_hint(project):
    write(project, 'driver = "470"\ngpu = "B200"', "FROM python:3.12\n" + TORCH, "gpu/Dockerfile")
    assert (project.findings(), len(project.hints())) == ([], 2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("driver = 550.54", 'did you mean "550.54"?'),
        ("driver = 535.10", 'did you mean "535.10"?'),
        ("driver = 550", 'did you mean "550"?'),
        ('driver = "r550"', 'did you mean "550"?'),
        ('driver = ">=550,54"', 'did you mean "550.54"?'),
        ('driver = "12.4"', 'a CUDA version; did you mean "550"'),
        ('driver = "latest"', 'such as "550.54"'),
        ('driver = ["550.54"]', 'did you mean "550.54"?'),
        ('gpu = ["L4", "A1000X"]', 'did you mean "A100"?'),
        ('gpu = "foo"', "give a model's name, such as L4"),
        ('gpu = "RTX 4091"', 'did you mean "RTX 4090"?'),
        ('gpu = "L4, A100"', 'did you mean ["L4", "A100"]?'),
        ("gpu = 4", "must be text or a list"),
        ('gpus = ["L4"]', "did you mean `gpu`?"),
    ],
)
def test_a_malformed_value_is_an_error_that_names_the_nearest(project, line, words):
    done = write(project, line, ON_13).run("check")
    assert done.status == 2
    assert "labelcheck.toml:2" in done.err
    assert words in done.err


def test_the_table_that_init_offers_is_valid(project):
    project.write({"Dockerfile": "FROM nvidia/cuda:10.2-runtime-ubuntu18.04\n"}).run("init")
    before, _, table = project.read("labelcheck.toml").partition("# [hosts]")
    project.write({"labelcheck.toml": f"{before}[hosts]{table.replace('# ', '')}"})
    assert set(project.findings()) == {"cuda-unfit-for-accelerator Dockerfile:1"}
