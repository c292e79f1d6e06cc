"""An unlabelled worker works on the gpu queue, so only a proof may send it to the cpu queue."""

import pytest

FILE = "workers/a/Dockerfile"
PLAIN = "FROM python:3.12\n"
COPIES = PLAIN + "WORKDIR /app\nCOPY . .\n"


def worker(dockerfile, files):
    return {FILE: dockerfile + "\n"} | {f"workers/a/{name}": text for name, text in files.items()}


def running(command, **files):
    return worker(f"{COPIES}RUN {command}", files)


def shipping(name, text):
    return worker(COPIES, {name: text})


DOUBTFUL = {
    "git": running("pip install git+https://example.com/seg.git"),
    "wheel": running("pip install ./seg-1.0-py3-none-any.whl"),
    "sdist": running("pip install https://example.com/seg-1.0.tar.gz"),
    "links": running("pip install -f https://example.com/wheels seg"),
    "local links": running("pip install -f wheels seg", **{"wheels/.gitignore": "*.whl\n"}),
    "listed links": running("pip install -r list", list="-f wheels\nseg\n"),
    "private index": running("pip install -i https://example.com/simple seg"),
    "absent program": worker(COPIES + "CMD python made/main.py", {}),
    "absent script": worker(COPIES + "CMD ./made/start.sh", {}),
    "optix": worker(PLAIN + "CMD blender -b -- --cycles-device OPTIX", {}),
    "missing list": running("pip install -r /opt/list.txt"),
    "git in a list": running("pip install -r list", list="seg @ git+https://example.com/s\n"),
    "name in a list": running("pip install -r list", list="acme-gpu-tools\n"),
    "piped script": running("curl -s https://example.com/get | sh"),
    "unknown address": running('sh -c "$(curl -s $WHERE)"'),
    "python script": running("python prepare", prepare="print(1)\n"),
    "other script": running("./prepare", prepare="#!/usr/bin/perl\n"),
    "nested script": running("sh prepare", prepare="cpanm Seg\n"),
    "deb": running("apt-get install -y /tmp/seg.deb"),
    "npm name": running("npm install @tensorflow/tfjs-node-gpu"),
    "npm repository": running("npm install acme/seg"),
    "npm list": running("npm ci"),
    "compiler": running("go build ."),
    "argument": worker(PLAIN + "ARG P=acme-cuda-tools\nRUN pip install $P", {}),
    "heredoc": worker(PLAIN + "COPY <<EOF /main.py\nimport cupy\nEOF", {}),
    "builder": worker(
        "FROM debian AS b\nRUN curl -o /x https://example.com/x\nFROM debian\nCOPY --from=b /x /x",
        {},
    ),
    "other image": worker(PLAIN + "COPY --from=acme/tools /usr/local/bin/x /x", {}),
    "missing source": worker(PLAIN + "COPY dist/seg /seg", {}),
    "binary": shipping("seg", b"\x7fELF\2\1\1" + bytes(200)),
    "library": shipping("libseg.so.1", "stub"),
    "locked repository": shipping("Pipfile.lock", '{"seg": {"git": "https://example.com/s"}}'),
    "numba": shipping("main.py", "from numba import cuda\n"),
    "device": shipping("lib/net.py", 'x.to("cuda",non_blocking=True)\n'),
    "provider": shipping("main.py", 'providers = ["CUDAExecutionProvider"]\n'),
    "framework": shipping("main.py", "import tensorflow\n"),
    "kernel": shipping("kernel.cu", "\n"),
    "settings": shipping("settings.yaml", "useGpu: true\n"),
    "variable": worker(PLAIN + "ENV CUDA_VISIBLE_DEVICES=0", {}),
    "hidden devices": worker(PLAIN + 'RUN pip install torch\nENV CUDA_VISIBLE_DEVICES=""', {}),
    "command": worker(PLAIN + 'CMD ["seg", "--device", "cuda"]', {}),
    "launch": worker(COPIES + 'CMD ["sh", "go.sh"]', {"go.sh": "pip install $EXTRA\n"}),
    "misspelt key": worker(PLAIN + "LABEL isGpuWorker=true", {}),
    "discarded stage": worker("FROM debian\nLABEL isGPUWorker=yes\n" + PLAIN, {}),
    "grant": worker(PLAIN + "LABEL com.nvidia.volumes.needed=nvidia_driver", {}),
    "invalid value": worker(PLAIN + "LABEL isGPUWorker=ture", {}),
    "past the log's limit": running(
        "".join(f"pip install torch-{n} && pip uninstall torch-{n} && " for n in range(120))
        + "pip install git+https://example.com/seg.git"
    ),
}
PROVED = {
    "packages": running("apt-get update && apt-get install -y git && python3 -m pip install numpy"),
    "list": running("pip install -r list && rm -rf /root/.cache", list="scipy==1.14.0\n"),
    "script": running("set -e; chmod +x prepare; ./prepare", prepare="pip install pillow\n"),
    "own wheels": running("pip wheel -w /w numpy && pip install -f /w numpy"),
    "environment": running("python -m venv /v && . /v/bin/activate && /v/bin/pip install numpy"),
    "conda": worker("FROM condaforge/miniforge3\nRUN conda install -y numpy && conda clean -a", {}),
    "npm": worker("FROM node:20\nRUN npm install -g express@4", {}),
    "cpu build": worker(
        COPIES + "RUN pip install tensorflow-cpu", {"main.py": "import tensorflow\n"}
    ),
    "comment": shipping("main.py", "import json  # no GPU is needed\nbarracuda = 1\n"),
    "prose": shipping("README.md", "It needs no GPU.\n"),
    "picture": shipping("logo.png", bytes(20)),
    "hidden devices": worker(PLAIN + 'ENV CUDA_VISIBLE_DEVICES=""', {}),
    "misspelt key": worker(PLAIN + "LABEL isGpuWorker=false", {}),
    "unused stage": worker("FROM golang\nRUN go build .\n" + PLAIN, {}),
}


def help_of(project, rule):
    return next(f["cure"] for f in project.json("check")["findings"] if f["rule"] == rule)


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubt_keeps_a_worker_off_the_cpu_queue(project, case):
    [fix] = project.write(DOUBTFUL[case]).json("fix")["fixes"]
    assert not fix["applied"]
    assert "no GPU stack was found, but" in fix["withheld"]
    assert project.json("manifest", "sync")["added"] == []
    advice = help_of(project, "invalid-label" if case == "invalid value" else "missing-label")
    assert '"true"' in advice
    project.run("fix", "--unsafe")
    assert "isGPUWorker=false" in project.read(FILE).replace('"', "")


@pytest.mark.parametrize("case", PROVED)
def test_a_proved_cpu_worker_is_labelled(project, case):
    [fix] = project.write(PROVED[case]).json("fix")["fixes"]
    assert fix["applied"], fix
    assert 'isGPUWorker="false"' in project.read(FILE)


def test_a_cpu_row_outranks_a_doubt(project):
    project.write({**DOUBTFUL["git"], "workers.tsv": "name,queue\na,cpu\n"}).run("fix")
    assert 'isGPUWorker="false"' in project.read(FILE)


def test_a_copied_folder_that_git_ignores_is_a_doubt(project):
    files = worker(PLAIN + "COPY dist /app", {"dist/main.py": "", ".gitignore": "dist/\n"})
    project.write(files).commit()
    [fix] = project.json("fix")["fixes"]
    assert not fix["applied"]
