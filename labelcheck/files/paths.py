"""Converts between a project's paths, which are UTF-8, and Python's, which follow the locale."""

import os
import sys

_SAME = sys.getfilesystemencoding() == "utf-8"


def to_system(path: str) -> str:
    """Convert a project's path to the form that Python's file functions need."""
    return path if _SAME else os.fsdecode(path.encode("utf-8", "surrogateescape"))


def from_system(name: str | bytes) -> str:
    """Convert a name from the file system, the command line or git to a project's path."""
    return os.fsencode(name).decode("utf-8", "surrogateescape")
