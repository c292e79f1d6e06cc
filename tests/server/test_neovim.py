"""The manual's set-up must work in a real editor."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import TOOLS_REQUIRED
from tests.server.samples import MISROUTED, SLIM, WORKER


@pytest.fixture
def neovim():
    """Debian's Neovim is too old for the set-up, so each one on PATH is tried."""
    for program in filter(None, (shutil.which("nvim", path=each) for each in os.get_exec_path())):
        version = re.search(r"v(\d+)\.(\d+)", subprocess.getoutput(f"'{program}' --version"))
        if version and tuple(map(int, version.groups())) >= (0, 11):
            return program
    return (pytest.fail if TOOLS_REQUIRED else pytest.skip)("Neovim 0.11 is not installed")


def test_neovim_shows_a_finding_explains_it_and_fixes_it(project, neovim, checkout, tmp_path):
    saved = SLIM + 'LABEL note="🔬" isGPUWorker="false"\n'
    project.write({WORKER: saved}).commit()
    manual = (checkout / "docs/editors.md").read_text(encoding="utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    folders = {f"XDG_{name}_HOME": str(tmp_path / name) for name in ("CONFIG", "DATA", "STATE")}
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    script = Path(__file__).with_name("neovim.lua")
    done = subprocess.run(
        [neovim, "--headless", "-n", "-u", tmp_path / "init.lua", "-l", script],
        env=os.environ | folders | {"PATH": path},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["code"], seen["marked"]) == (MISROUTED, "isGPUWorker")
    assert "  verdict   | gpu" in seen["hover"]
    assert seen["label"] == 'LABEL note="🔬" isGPUWorker="true"'
    assert project.read(WORKER) == saved
