import os

import pytest


@pytest.fixture
def helm(tool):
    return tool("helm")


@pytest.fixture
def fake_helm(tmp_path, monkeypatch):
    """Put a shell script on PATH as helm. Returns a function that lists its calls so far."""

    def install(script):
        folder, log = tmp_path / "bin", tmp_path / "calls"
        folder.mkdir(exist_ok=True)
        log.write_text("")
        (folder / "helm").write_text(f'#!/bin/sh\necho "$1" >> "{log}"\n{script}\n')
        (folder / "helm").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        return lambda: log.read_text().split()

    return install
