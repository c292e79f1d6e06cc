"""Writes files atomically: it takes a lock, checks that each is unchanged, and replaces it."""

import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from labelcheck.errors import LabelcheckError
from labelcheck.files.locking import locked

_PREFIX, _SUFFIX = ".labelcheck-", ".tmp"


class Replacement(NamedTuple):
    file: Path
    new: bytes
    old: bytes | None  # what the file must still hold; None if it must not exist

    @property
    def target(self) -> Path:
        return Path(os.path.realpath(self.file))


def replace_together(root: Path, replacements: Sequence[Replacement]) -> None:
    """Replace all of the files or, as far as the system allows, none."""
    folders = {replacement.target.parent for replacement in replacements}
    # The root's lock stands for all the folders in it, of which there may be thousands.
    locks = {root if folder.is_relative_to(root) else folder for folder in folders}
    with ExitStack() as stack:
        are_held = [stack.enter_context(locked(folder)) for folder in sorted(locks)]
        if all(are_held):
            for folder in folders:
                _clear_leftovers(folder)
        staged = [stack.enter_context(_staged(replacement)) for replacement in replacements]
        for replacement in replacements:
            if content_of(replacement.file) != replacement.old:
                raise LabelcheckError(f"{replacement.file} changed since it was read")
        done: list[Replacement] = []
        try:
            for replacement, temporary in zip(replacements, staged, strict=True):
                _move(temporary, replacement)
                done.append(replacement)
        except BaseException:
            for replacement in done:
                _undo(replacement)
            raise


def content_of(file: Path) -> bytes | None:
    """Return the present bytes of a file that is to be replaced; None if it does not exist."""
    with _explained(file):
        if not file.exists():
            return None
        if not file.is_file():
            raise LabelcheckError(f"cannot write {file}: not a regular file")
        return file.read_bytes()


def _clear_leftovers(folder: Path) -> None:
    """Delete the temporary files of runs that were killed. The caller holds the lock."""
    for leftover in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):
            leftover.unlink()


def _move(temporary: str, replacement: Replacement) -> None:
    with _explained(replacement.file):
        os.replace(temporary, replacement.target)


def _undo(replacement: Replacement) -> None:
    if replacement.old is None:
        with _explained(replacement.file):
            replacement.target.unlink()
    else:
        with _staged(replacement._replace(new=replacement.old)) as temporary:
            _move(temporary, replacement)


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabelcheckError(f"cannot write {file}: {error.strerror}") from None


@contextmanager
def _staged(replacement: Replacement) -> Iterator[str]:
    """Write the new content to a temporary file with the old file's folder, mode and owner."""
    file = replacement.target
    with _explained(replacement.file):
        status = file.stat() if file.exists() else None
        # A rename needs no permission on the file, so its mode has to be honoured here.
        if status and not (status.st_mode & 0o222 and os.access(file, os.W_OK)):
            raise LabelcheckError(f"cannot write {replacement.file}: it is read-only")
        handle, temporary = tempfile.mkstemp(dir=file.parent, prefix=_PREFIX, suffix=_SUFFIX)
    try:
        with _explained(replacement.file):
            with os.fdopen(handle, "wb") as stream:
                stream.write(replacement.new)
                stream.flush()
                os.fsync(handle)
            if status and hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(temporary, status.st_uid, status.st_gid)
            os.chmod(temporary, stat.S_IMODE(status.st_mode) if status else _new_file_mode())
        yield temporary
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _new_file_mode() -> int:
    mask = os.umask(0)
    os.umask(mask)
    return 0o666 & ~mask
