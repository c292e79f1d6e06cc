"""What `cat` and the simplest `jq` filters print of a JSON file."""

import json
import re
from collections.abc import Callable

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import read_options
from labelcheck.source import Source

_PATH = re.compile(r"\.|(\.[A-Za-z_]\w*)+")


def printed_json(command: Command, read: Callable[[str], Source | None]) -> str | None:
    """On one line, as a runner's file needs it. None for anything but a plain path of keys."""
    options = read_options(command.words, ())
    operands = options.positional
    path = operands.pop(0).strip() if command.program == "jq" and operands else "."
    source = read(operands[0]) if len(operands) == 1 and operands[0].endswith(".json") else None
    text = source.text if source else None if operands else command.stdin
    if text is None or not _PATH.fullmatch(path) or (not source and command.program == "cat"):
        return None
    try:
        value = json.loads(text)
        for key in filter(None, path.split(".")):
            value = value[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_raw = isinstance(value, str) and options.has("-r", "--raw-output")
    return (value if is_raw else json.dumps(value)) + "\n"
