"""Follows each guide as a reader would. `--snapshot-update` rewrites the output that it shows.

A guide starts in a committed copy of the first `fixtures/NAME` that it mentions. A shell runs the
commands of its `console` blocks, and each `diff` block replaces one text in the file that it names.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.images.from_archive import wheels

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DATE = "2026-01-01T00:00:00Z"  # so that the commit's id is always the same


def save_images(project):
    """Write the archives that the guide to built images gets from Docker."""
    layers = wheels.onnxruntime() | wheels.nvidia(), {"detect.py": "import onnxruntime"}
    steps = ["ADD rootfs.tar /", "RUN pip install onnxruntime-gpu[cuda,cudnn]", "COPY detect.py /"]
    fields = {"name": "acme/detect:latest", "steps": steps, "Cmd": ["python", "detect.py"]}
    wheels.save(project, *layers, file="detect.tar", Labels={}, **fields)
    advice = project.run("inspect", "detect.tar").out
    path = re.search(r'ENV LD_LIBRARY_PATH="?([^"\s]+)', advice)[1]
    variables = [f"LD_LIBRARY_PATH={path}"]
    wheels.save(project, *layers, file="fixed.tar", Labels={}, Env=variables, **fields)


def edit(project, block):
    name, old, new = re.fullmatch(r"--- (.+)\n-(.+)\n\+(.+)\n", block).groups()
    text = project.read(name)
    assert text.count(old) == 1
    project.write({name: text.replace(old, new).encode()})


def run_session(block):
    """Return the block's commands, each followed by all that it prints."""
    session = ""
    for command in re.findall(r"^\$ (.+)$", block, re.MULTILINE):
        done = subprocess.run(f"exec 2>&1; {command}", shell=True, text=True, capture_output=True)
        assert done.returncode in ((0, 1) if command.startswith("labelcheck") else (0,)), done
        session += f"$ {command}\n{done.stdout}"
    return session


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda path: path.stem)
def test_a_reader_sees_what_the_guide_shows(guide, project, monkeypatch, request):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GIT_AUTHOR_DATE", DATE)
    monkeypatch.setenv("GIT_COMMITTER_DATE", DATE)
    text = guide.read_text(encoding="utf-8")
    if fixture := re.search(r"`(fixtures/[\w-]+)`", text):
        shutil.copytree(ROOT / fixture[1], project.root, dirs_exist_ok=True)
        project.commit()
    else:
        save_images(project)

    def follow(block):
        if block[1] == "diff":
            edit(project, block[2])
            return block[0]
        return f"```console\n{run_session(block[2])}```"

    followed = BLOCK.sub(follow, text)
    if request.config.option.update_snapshots:
        guide.write_text(followed, encoding="utf-8")
    assert guide.read_text(encoding="utf-8") == followed
