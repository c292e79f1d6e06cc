"""The Python that an image starts: which modules are found, and what they say of devices."""

import pytest

from labelcheck import limits

RUNTIME = "nvidia/cuda:12.4.1-runtime-ubuntu22.04"
START = 'COPY . /app\nCMD ["python3", "/app/run.py"]\n'
FOR_CPU = {"Dockerfile.cpu": f"FROM python:3.12-slim\n{START}"}
FOR_GPU = {"Dockerfile.gpu": f"FROM pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime\n{START}"}
DEMAND = 'import torch\ntorch.ones(1).to("cuda")\n'
ON_CPU = 'import torch\ntorch.ones(1, device="cpu")\n'


@pytest.mark.parametrize(
    "statement",
    [
        "import pack.model",
        "from pack import other, model",
        "from pack import (\n    other,  # noqa (kept)\n    model,\n)",
        "from  pack  import  model",
        "from pack import(model)",
        "from pack \\\n    import model",
        "if True: from pack import model",
        "import os\rfrom pack import model",
        "import os\r\nfrom pack import \\\r\n    model",
    ],
)
def test_an_import_is_followed_however_it_is_written(project, statement):
    project.write({**FOR_CPU, "run.py": f"{statement}\n".encode(), "pack/model.py": DEMAND})
    assert project.findings() == ["code-needs-gpu pack/model.py:2"]


@pytest.mark.parametrize(
    "code",
    [
        'import torch\nif torch.cuda.is_available():\n    torch.ones(1).to("cuda")\n',
        'import torch\ntry:\n    torch.ones(1).to("cuda")\nexcept RuntimeError:\n    pass\n',
        "import torch\nif torch.cuda.device_count():\n    d = torch.device('cuda')\n"
        "else:\n    d = torch.device('cpu')\ntorch.ones(1).to(d)\n",
        'import torch\ndef unused():\n    torch.ones(1).to("cuda")\n',
    ],
)
def test_a_demand_that_may_not_run(project, code):
    assert project.write({**FOR_CPU, "run.py": code}).findings() == []


@pytest.mark.parametrize(
    ("code", "count"),
    [
        (ON_CPU, 1),
        (ON_CPU + "x = " + "'a' + " * 400 + "'a'\n", 1),
        ('import torch\ndevice = "cpu"\ntorch.ones(1, device=device)\n', 1),
        ('import torch\ndevice = "cpu"\ndevice = pick()\ntorch.ones(1, device=device)\n', 0),
        (ON_CPU + DEMAND, 0),
    ],
)
def test_code_that_can_only_pick_the_cpu(project, code, count):
    assert len(project.write({**FOR_GPU, "run.py": code}).findings()) == count


@pytest.mark.parametrize(
    ("size", "cause"),
    [(limits.PYTHON_CHARS, "500,000 characters"), (limits.SOURCE_BYTES, "limit of 2 MB")],
)
def test_a_module_that_is_too_large_may_use_the_gpu(project, size, cause):
    files = {"run.py": f"import big\n{ON_CPU}", "big.py": DEMAND + "#" * size}
    result = project.write({**FOR_GPU, **files}).json("check")
    assert result["findings"] == []
    assert [(s["path"], cause in s["message"]) for s in result["blind_spots"]] == [("big.py", True)]


@pytest.mark.parametrize("limit", ["SHIPPED_MODULES", "SHIPPED_CHARS"])
def test_too_much_code_is_a_blind_spot(project, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    project.write({**FOR_CPU, "run.py": "import model\n", "model.py": DEMAND})
    result = project.json("check")
    assert result["findings"] == []
    assert ["past the limit of 1 " in spot["message"] for spot in result["blind_spots"]] == [True]


@pytest.mark.parametrize(
    ("image", "rule"),
    [
        ("FROM python:3.12-slim", "tag-contradicts-image"),
        (f"FROM {RUNTIME}\nRUN pip install jax", "cpu-framework-in-gpu-image"),
        (f"FROM {RUNTIME}\nRUN pip install onnxruntime-gpu", "missing-cuda-libraries"),
    ],
)
@pytest.mark.parametrize(
    ("line", "may_mend"),
    [
        ("pip install nvidia-cudnn-cu12", True),
        ('[ -e /done ] || /venv/bin/python3 -m pip install -q "jax[cuda12]"', True),
        ("sudo apt-get -y install cuda-toolkit-12-4", True),
        ("uv sync --extra gpu", True),
        ("pip install requests", False),
        ("pip install nvidia-ml-py", False),
        ("echo pip install nvidia-cudnn-cu12", False),
        ("uv run serve --gpu", False),
    ],
)
def test_an_entry_point_may_install_what_the_image_lacks(project, image, rule, line, may_mend):
    files = {
        "Dockerfile": f'{image}\nCOPY start.sh /\nENTRYPOINT ["/start.sh"]\n',
        "start.sh": f"#!/bin/sh\n{line}\n",
        "build.sh": "docker build -t acme/app:gpu .\n",
    }
    rules = [finding.split()[0] for finding in project.write(files).reported()]
    assert rules == ([] if may_mend else [rule])
