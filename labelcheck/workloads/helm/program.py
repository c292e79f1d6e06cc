"""Runs `helm template` with no cluster, plugin or network, and under limits."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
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
    stamp: tuple[int, int, int]  # changes when the file is replaced
    is_wrapper: bool  # as a version manager installs: its version can change while its file stays


class Output(NamedTuple):
    text: str = ""
    error: str = ""  # helm's own, if it refuses the chart


class Stopped(Exception):
    """helm gave no answer. The machine may be the cause, so this must not be cached."""


class NoHelm(Stopped):
    """There is no helm on PATH, or only one that is too old."""


def find_helm() -> Helm:
    """Return the helm on PATH, without starting it. Raises Stopped."""
    path = shutil.which("helm")
    # A relative entry of PATH could lead to a program of the project's.
    if path is None or not os.path.isabs(path):
        raise NoHelm("helm is not on PATH")
    try:
        status = os.stat(path)
        with open(path, "rb") as stream:
            is_script = stream.read(2) == b"#!"
    except OSError as error:
        raise Stopped(f"helm cannot be run: {error.strerror}") from None
    is_wrapper = is_script or not Path(path).resolve().name.lower().startswith("helm")
    return Helm(path, (status.st_ino, status.st_size, status.st_ctime_ns), is_wrapper)


@lru_cache(maxsize=1)  # The language server checks at every edit.
def version_of(helm: Helm) -> str:
    """Ask helm for its version. Raises Stopped."""
    found = re.search(r"\bv\d{1,9}\.\d{1,9}\S*", _run([helm.path, "version", "--short"], {}).text)
    if not found:
        raise Stopped("`helm version` did not print a version")
    return found[0]


def require_recent(version: str) -> None:
    """Raise NoHelm if a version is too old."""
    if tuple(map(int, re.findall(r"\d{1,9}", version)[:2])) < OLDEST:
        raise NoHelm(f"the helm on PATH is {version}")


def values_name(number: int) -> str:
    """Return the name under which helm gets a values file. Its own name may contain a comma."""
    return f"values-{number}.yaml"


def render(helm: Helm, release: str, chart: Mapping[str, bytes], values: Sequence[bytes]) -> Output:
    """Render a chart's files, with each of `values` on top in turn. Raises Stopped."""
    files = {values_name(number): data for number, data in enumerate(values)}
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
        # Waiting with a timeout would poll, and add up to 50 ms to each chart.
        began, timer = time.monotonic(), Timer(limits.HELM_SECONDS, process.kill)
        try:
            timer.start()
            # helm reads its last values from standard input, so it waits until the limits are set.
            _limit(process.pid)
            process.communicate()
        finally:
            timer.cancel()
            process.kill()
    if process.returncode and time.monotonic() - began >= limits.HELM_SECONDS:
        raise Stopped(f"helm ran longer than the limit of {limits.HELM_SECONDS} seconds")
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
        most = limits.HELM_OUTPUT_BYTES // limits.MB
        raise Stopped(f"its output is larger than the limit of {most} MB")
    if status == 0:
        return Output((folder / "output").read_bytes().decode(errors="replace"))
    with open(folder / "errors", "rb") as stream:
        errors = stream.read(_ERROR_BYTES).decode(errors="replace")
    if status == 1 and (found := re.search(r"^Error: (.+)", errors, re.MULTILINE | re.DOTALL)):
        return Output(error=found[1].partition("\nUse --debug")[0].replace(f"{folder}{os.sep}", ""))
    if re.search("out of memory|cannot allocate memory|stack overflow", errors):
        most = limits.HELM_MEMORY_BYTES // limits.MB
        raise Stopped(f"helm needed more memory than the limit of {most:,} MB")
    if status == -9:
        limit = f"the limit of {limits.HELM_CPU_SECONDS} seconds of CPU time"
        raise Stopped(f"helm was killed, probably because it reached {limit}")
    raise Stopped(f"helm exited with status {status}")
