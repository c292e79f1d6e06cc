"""Runs git so that it fetches nothing, and starts no program that the repository names."""

import os
import subprocess
from pathlib import Path

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.files.paths import from_system, to_system

# In a hook, these describe the committing repository, which may not be the one asked about.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_READ_ONLY = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops a partial clone's fetch where git is too old for the above
    "GIT_OPTIONAL_LOCKS": "0",
}
_ANSWER_IS_NO = 1  # the exit status; git ends with 128 when it cannot answer


class GitFailed(LabelcheckError):
    """git could not answer. The message has git's own reason, which often names the remedy."""

    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(f"git failed in {folder}: {reason}")
        self.reason = reason


def start(
    folder: Path, *arguments: str, errors: int = subprocess.PIPE
) -> "subprocess.Popen[bytes]":
    """Start git with a pipe at each end. Raises GitFailed."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        return subprocess.Popen(
            ["git", "-c", "core.fsmonitor=false", *map(to_system, arguments)],
            cwd=folder,
            env=inherited | _READ_ONLY,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
    except OSError as error:
        reason = f"it cannot be started ({error.strerror}); install git, or put it on PATH"
        raise GitFailed(folder, reason) from None


def ask(folder: Path, *arguments: str) -> str | None:
    """Return what a command prints, or None if its answer is no. Raises GitFailed."""
    with start(folder, *arguments) as process:
        try:
            output, errors = process.communicate(timeout=limits.GIT_SECONDS)
        except subprocess.TimeoutExpired:
            reason = f"`git {arguments[0]}` passed the limit of {limits.GIT_SECONDS} seconds"
            raise GitFailed(folder, reason) from None
        finally:
            process.kill()
    # A container's user is often warned that it cannot read git's settings in the home folder.
    only_warns = all(line.startswith(b"warning:") for line in errors.splitlines())
    if process.returncode == _ANSWER_IS_NO and only_warns:
        return None
    if process.returncode:
        lines = filter(None, map(str.strip, from_system(errors).splitlines()))
        reason = " ".join(line if line[-1] in ".:" else f"{line};" for line in lines)
        raise GitFailed(folder, reason.rstrip(";") or f"it ended with status {process.returncode}")
    return from_system(output)


def records(folder: Path, command: str, *arguments: str) -> list[str]:
    """Return the records of a command that takes `-z`. Raises GitFailed."""
    return (ask(folder, command, "-z", *arguments) or "").split("\0")[:-1]
