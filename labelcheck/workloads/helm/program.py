"""Runs `helm template` with no cluster, plugin or network, and under limits."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from labelcheck import limits
from labelcheck.files.paths import to_system

OLDEST = (3, 16)  # the first with --skip-schema-validation
# A version manager's stand-in for helm needs these to find the real one. No template can read them.
_INHERITED = ("PATH", "HOME", "SYSTEMROOT", "USERPROFILE")
_OWN_PATHS = (
    "HELM_CACHE_HOME",
    "HELM_CONFIG_HOME",
    "HELM_DATA_HOME",
    "HELM_PLUGINS",
    "KUBECONFIG",
)
_ERROR_BYTES = 100_000


class Helm(NamedTuple):
    path: str
    version: str


class Output(NamedTuple):
    text: str = ""
    error: str = ""  # helm's own, if it refuses the chart


class Stopped(Exception):
    """helm gave no answer. The machine may be the cause, so this must not be cached."""


class NoHelm(Stopped):
    """There is no helm on PATH, or only one that is too old."""


def find_helm() -> Helm:
    """Return the helm on PATH. Raises Stopped if there is none that will do."""
    path = shutil.which("helm")
    # A relative entry of PATH could lead to a program of the project's.
    if path is None or not os.path.isabs(path):
        raise NoHelm("helm is not on PATH")
    try:
        status = os.stat(path)
    except OSError as error:
        raise Stopped(f"helm cannot be run: {error.strerror}") from None
    return _helm_at(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=1)
def _helm_at(path: str, stamp: object) -> Helm:
    """Ask helm for its version, and again only once its file changes. The server checks often."""
    output = _run([path, "version", "--short"], {})
    found = re.search(r"\bv(\d{1,9})\.(\d{1,9})\S*", output.text)
    if not found:
        raise Stopped("the helm on PATH does not give its version")
    if (int(found[1]), int(found[2])) < OLDEST:
        raise NoHelm(f"the helm on PATH is {found[0]}")
    return Helm(path, found[0])


def render(helm: Helm, release: str, chart: Mapping[str, bytes], values: Sequence[bytes]) -> Output:
    """Render a chart's files, with each of `values` on top in turn. Raises Stopped."""
    files = {f"values-{number}.yaml": data for number, data in enumerate(values)}
    options = [f"--values={name}" for name in (*files, "-")]
    files |= {f"chart/{name}": data for name, data in chart.items()}
    command = [helm.path, "template", release, "./chart", "--skip-schema-validation", *options]
    return _run(command, files)


def _run(command: list[str], files: Mapping[str, bytes]) -> Output:
    """Run helm in a temporary folder that holds only these files."""
    try:
        with TemporaryDirectory(prefix="labelcheck-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            for path, data in files.items():
                file = folder / to_system(path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
            return _output(folder, _status(command, folder))
    except OSError as error:
        raise Stopped(f"helm cannot be run: {error.strerror}") from None


def _status(command: list[str], folder: Path) -> int:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= dict.fromkeys(_OWN_PATHS, str(folder / "absent"))
    environment |= {"HELM_NO_PLUGINS": "1", "TZ": "UTC", "GOMAXPROCS": "2"}
    with (
        open(folder / "output", "wb") as output,
        open(folder / "errors", "wb") as errors,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
        ) as process,
    ):
        try:
            # helm reads its last values from standard input, so it waits until the limits are set.
            _limit(process.pid)
            process.communicate(timeout=limits.HELM_SECONDS)
        except subprocess.TimeoutExpired:
            raise Stopped(f"helm passed the limit of {limits.HELM_SECONDS} seconds") from None
        finally:
            process.kill()
    return process.returncode


def _limit(process: int) -> None:
    """Limit a running process, where the system can. `preexec_fn` is not safe among threads."""
    if sys.platform == "linux":
        import resource

        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_CPU, limits.HELM_CPU_SECONDS),
            (resource.RLIMIT_DATA, limits.HELM_MEMORY_BYTES),
            (resource.RLIMIT_FSIZE, limits.HELM_OUTPUT_BYTES + 1),
        ):
            with suppress(OSError, ValueError):  # It has ended, or has a lower limit already.
                resource.prlimit(process, kind, (most, most))


def _output(folder: Path, status: int) -> Output:
    if (folder / "output").stat().st_size > limits.HELM_OUTPUT_BYTES:
        raise Stopped(f"its output passed the limit of {limits.HELM_OUTPUT_BYTES // limits.MB} MB")
    if status == 0:
        return Output((folder / "output").read_bytes().decode(errors="replace"))
    with open(folder / "errors", "rb") as stream:
        errors = stream.read(_ERROR_BYTES).decode(errors="replace")
    if status == 1 and (found := re.search(r"^Error: (.+)", errors, re.MULTILINE | re.DOTALL)):
        return Output(error=found[1].partition("\nUse --debug")[0].replace(f"{folder}{os.sep}", ""))
    if re.search("out of memory|cannot allocate memory|stack overflow", errors):
        raise Stopped(f"helm passed the limit of {limits.HELM_MEMORY_BYTES // limits.MB:,} MB")
    if status == -9:
        limit = f"the limit of {limits.HELM_CPU_SECONDS} seconds of CPU time"
        raise Stopped(f"helm was killed, as it is at {limit}")
    raise Stopped(f"helm ended with status {status}")
