"""Questions to git that run no program which the repository names, and fetch nothing."""

import os
import subprocess
from pathlib import Path

from labelcheck import limits
from labelcheck.files.paths import from_system, to_system

# In a hook, these describe the committing repository, which may not be the one asked about.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_READ_ONLY = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops a partial clone's fetch where git is too old for the above
    "GIT_OPTIONAL_LOCKS": "0",
}


def start(folder: Path, *arguments: str) -> "subprocess.Popen[bytes]":
    """git, with a pipe at each end. Raises OSError if it is not installed."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    return subprocess.Popen(
        ["git", "-c", "core.fsmonitor=false", *map(to_system, arguments)],
        cwd=folder,
        env=inherited | _READ_ONLY,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def ask(folder: Path, *arguments: str) -> str | None:
    """What a command prints; None if it fails."""
    try:
        with start(folder, *arguments) as process:
            try:
                output, _ = process.communicate(timeout=limits.GIT_SECONDS)
            finally:
                process.kill()
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if process.returncode else from_system(output)


def records(folder: Path, command: str, *arguments: str) -> list[str] | None:
    """The records of a command that takes `-z`; None if it fails."""
    output = ask(folder, command, "-z", *arguments)
    return None if output is None else output.split("\0")[:-1]
