"""Follows files through a job: copies of the checkout, a task's results, and saved answers."""

import json
import posixpath
import re
from functools import partial
from itertools import pairwise

from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import derived, is_known

_JQ_KEYS = re.compile(r"\.|(\.[A-Za-z_]\w*)+")  # the only filters that are evaluated


def note_files(host: StepHost, command: Command) -> None:
    """Record the files that a command copies, creates or reads."""
    program, place = command.program, partial(host.chain_to, command)
    if program in names("programs", "makers"):
        _note_copies(host, command)
    if not (host.state.grant or host.state.has_private_files):
        return
    operands = read_options(command.words, ()).positional
    if program == "trap" and any("GITHUB_WORKSPACE" in w or WORKSPACE in w for w in operands):
        host.note("saved-file", (), "")  # as the task ends, whatever it has written by then
    elif program in ("cp", "mv", "rsync") and operands:
        *sources, target = operands
        for source in sources:
            if host.state.grant and not host.is_private(command.path(target)):
                # A copy that leaves the task's folder saves its source, wherever it goes.
                host.note("saved-file", (), host.name_of(command.path(source)) or "*")
            else:
                host.note_created(command.path(target), place)
    elif program in ("mkdir", "touch", "tee"):
        for word in operands:
            host.note_created(command.path(word), place)
        return
    for before, word in pairwise(command.words):
        flag, _, value = word.partition("=") if word.startswith("-") else (before, "", word)
        if value and pattern("programs", "output_options").fullmatch(flag):
            host.note_created(command.path(value), place)
        elif value and host.state.has_private_files and program not in ("rm", "test", "["):
            path = command.path(value)
            if not host.is_private(path) and (name := host.name_of(path)):
                host.note("read-file", place("reads it"), name)


def _note_copies(host: StepHost, command: Command) -> None:
    checkout = host.state.checkout
    for word in command.args:
        if ".github" in word:
            checkout = checkout.with_made(host.name_of(command.path(word)))
    if pattern("programs", "unpacking").match(" ".join((command.program, *command.args))):
        checkout, host.uses_alteration = checkout._replace(is_altered=True), True
    if command.program in ("cp", "rsync") and len(command.args) > 2:
        source, target = command.args[-2:]
        name = None if ":" in target else host.name_of(command.path(source.removesuffix("*")))
        if name == "":
            checkout = checkout.with_copy(command.path(target))
        elif name and not source.endswith(("/", ".", "*")) and host.tree.is_folder(name):
            checkout = checkout.with_part(command.path(target), name)
    host.update(checkout=checkout)


def with_files_read(host: StepHost, command: Command) -> Command:
    """Return a filter's command with the taints of the files that it names as its input."""
    if not host.state.files or command.program not in names("programs", "filters"):
        return command
    files = dict(host.state.files)
    marks = "".join(files.get(posixpath.normpath(command.path(w)), "") for w in command.args)
    return command._replace(stdin=derived("file", command.stdin or "", marks)) if marks else command


def printed_file(host: StepHost, command: Command) -> Outcome | None:
    """Return what `cat` or `jq` prints of a JSON file, on one line, as a step's output needs."""
    if command.program not in ("cat", "jq") or not all(map(is_known, command.args)):
        return None
    options = read_options(command.words, ())
    files = options.positional
    keys = files.pop(0).strip() if command.program == "jq" and files else "."
    text = command.stdin if command.program == "jq" and not files else None
    if (
        len(files) == 1
        and files[0].endswith(".json")
        and (file := host.read(command.path(files[0])))
    ):
        text = file.text
    if text is None or not _JQ_KEYS.fullmatch(keys):
        return None
    try:
        value = json.loads(text)
        for key in filter(None, keys.split(".")):
            value = value[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_raw = isinstance(value, str) and options.has("-r", "--raw-output")
    return Outcome(Status.TRUE, (value if is_raw else json.dumps(value)) + "\n")
