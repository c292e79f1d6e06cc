"""Other processes change nothing but the time, and never outlive a run."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from labelcheck.engine import pool
from labelcheck.engine.units import Units
from labelcheck.files.disk import DiskTree

FIXTURES = Path(__file__).parents[2] / "fixtures"
STARTED_BY = """
import multiprocessing, sys
from labelcheck.cli.start import run
if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv.pop(1))
    run()
"""


def labelcheck(method, processes, *arguments, **options):
    environment = os.environ | {"LABELCHECK_PROCESSES": str(processes)}
    command = [sys.executable, "-c", STARTED_BY, method, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("fixture", ["imaging", "gpu-ci-before"])
def test_the_output_is_the_same_with_any_processes(fixture):
    arguments = ("check", "--no-cache", "--format", "json", "--root", FIXTURES / fixture)
    alone = labelcheck("fork", 1, *arguments)
    assert '"rule"' in alone[1]
    assert labelcheck("fork", 3, *arguments) == alone
    assert labelcheck("spawn", 2, *arguments) == alone


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_process_reads_a_revision_for_itself(project, method):
    project.write({f"workers/{n}/Dockerfile": f"FROM debian:{n}\n" for n in range(12)}).commit()
    project.write({"workers/3/Dockerfile": "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n"}).commit()
    arguments = ("diff", "HEAD~", "HEAD", "--format", "json")
    assert labelcheck(method, 3, *arguments) == project.run(*arguments, "--no-cache")


def test_a_bad_number_of_processes_is_an_error(project, monkeypatch):
    monkeypatch.setenv("LABELCHECK_PROCESSES", "many")
    done = project.write({"Dockerfile": "FROM debian\n"}).run("check")
    assert (done.status, "from 1 to 60, not `many`" in done.err) == (2, True)


class Toy:
    """Each unit gives the process that ran it. The main process waits for a helper to begin."""

    def __init__(self, root, in_helper=lambda: None):
        self.root, self.main, self.in_helper = root, os.getpid(), in_helper
        self.units = Units(DiskTree(root))

    def unit(self, kind, key):
        return self.units.run(kind, key, self.analyse)

    def sequels(self, kind, key):
        return ()

    def analyse(self):
        if os.getpid() != self.main:
            (self.root / "begun").touch()
            self.in_helper()
        while not (self.root / "begun").exists():
            time.sleep(0.01)
        return os.getpid()


def results(toy):
    pool.prepare(toy, "toy", range(4), pool.Processes(2, is_exact=True))
    return {toy.unit("toy", key) for key in range(4)}


@pytest.mark.parametrize(("seconds", "shared"), [(1, [[3, 2, 1, 0]]), (0.001, [])])
def test_a_batch_that_is_known_to_be_long_is_shared_at_once(tmp_path, monkeypatch, seconds, shared):
    batches = []
    monkeypatch.setattr(pool, "_share", lambda toy, kind, keys, helpers: batches.append(keys))
    monkeypatch.setattr(pool, "_TRIAL_SECONDS", float("inf"))
    (tmp_path / "begun").touch()
    pool.prepare(Toy(tmp_path), "toy", range(4), pool.Processes(2), lambda key: key * seconds)
    assert batches == shared


@pytest.mark.skipif(sys.platform != "linux", reason="the toy is handed over by a fork")
class TestHelpers:
    def test_their_results_are_used(self, tmp_path):
        assert results(Toy(tmp_path)) - {os.getpid()}

    @pytest.mark.parametrize("fault", [lambda: os._exit(1), lambda: 1 / 0], ids=["dies", "raises"])
    def test_the_main_process_does_the_work_of_one_that_fails(self, tmp_path, fault):
        assert results(Toy(tmp_path, fault)) == {os.getpid()}

    @pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
    def test_they_end_with_the_main_process(self, tmp_path, ending):
        program = (
            "import pathlib, sys, time\n"
            "from tests.engine.test_pool import Toy, results\n"
            "results(Toy(pathlib.Path(sys.argv[1]), lambda: print(flush=True) or time.sleep(600)))"
        )
        with subprocess.Popen(
            [sys.executable, "-c", program, tmp_path],
            cwd=FIXTURES.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as main:
            main.stdout.readline()
            main.send_signal(ending)
            # The pipe closes only once every process that holds it has ended.
            assert main.communicate(timeout=120)[0] == b""


@pytest.mark.skipif(os.name == "nt", reason="it needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_then_erases_it(monkeypatch):
    from labelcheck.cli import waiting

    reader, writer = os.openpty()
    with open(reader, "rb", buffering=0) as screen, open(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setattr(waiting, "QUIET_SECONDS", 0)
        with waiting.waiting("Checking"):
            shown = screen.read(200)
        assert shown.startswith(b"\rChecking: 0 files and builds")
        while not shown.endswith(b" \r"):
            shown += screen.read(200)
