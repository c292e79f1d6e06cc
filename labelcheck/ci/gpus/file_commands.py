"""Follows files through a job: copies of the checkout, a task's results, and saved answers."""

import posixpath
from functools import partial
from itertools import pairwise

from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.allocation.recognition import Place
from labelcheck.ci.gpus.json_files import printed_json
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import derived, is_known


def note_files(host: StepHost, command: Command) -> None:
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
            _note_transfer(host, command, source, target)
    elif program in ("mkdir", "touch", "tee"):
        for word in operands:
            host.made(command.path(word), place)
        return
    for before, word in pairwise(command.words):
        flag, _, value = word.partition("=") if word.startswith("-") else (before, "", word)
        if value and pattern("programs", "output_options").fullmatch(flag):
            host.made(command.path(value), place)
        elif value and program not in ("rm", "test", "["):
            note_read(host, command.path(value), place)


def note_read(host: StepHost, path: str, place: Place) -> None:
    if (
        host.state.has_private_files
        and not host.state.checkout.is_private(path, host.state.container)
        and (name := host.name_of(path))
    ):
        host.note("read-file", place("reads it"), name)


def _note_transfer(host: StepHost, command: Command, source: str, target: str) -> None:
    """A copy that leaves the task's folder saves what it takes, wherever it goes."""
    checkout, container = host.state.checkout, host.state.container
    place = partial(host.chain_to, command)
    if checkout.is_private(command.path(target), container):
        host.made(command.path(target), place)
    elif host.state.grant:
        host.note("saved-file", (), host.name_of(command.path(source)) or "*")
    else:
        host.made(command.path(target), place)


def _note_copies(host: StepHost, command: Command) -> None:
    checkout = host.state.checkout
    for word in command.args:
        if ".github" in word:
            checkout = checkout.with_made(host.name_of(command.path(word)))
    if command.program in ("cp", "rsync") and len(command.args) > 2:
        source, target = command.args[-2:]
        name = None if ":" in target else host.name_of(command.path(source.removesuffix("*")))
        if name == "":
            checkout = checkout.with_copy(command.path(target))
        elif name and not source.endswith(("/", ".", "*")) and host.tree.is_folder(name):
            checkout = checkout.with_part(command.path(target), name)
    host.update(checkout=checkout)


def with_files_read(host: StepHost, command: Command) -> Command:
    """A filter's command, with the taints of the files that it names on its input."""
    if not host.state.files or command.program not in names("programs", "filters"):
        return command
    files = dict(host.state.files)
    marks = "".join(files.get(posixpath.normpath(command.path(w)), "") for w in command.args)
    return command._replace(stdin=derived("file", command.stdin or "", marks)) if marks else command


def printed_file(host: StepHost, command: Command) -> Outcome | None:
    """What `cat` or `jq` prints of one of the project's JSON files, such as a matrix."""
    if command.program not in ("cat", "jq") or not all(map(is_known, command.args)):
        return None
    text = printed_json(command, lambda word: host.read(command.path(word)))
    return None if text is None else Outcome(Status.TRUE, text)
