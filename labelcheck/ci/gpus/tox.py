"""Follows a call of tox, which gives its commands only the variables that it is told to pass."""

import posixpath
import re

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.ci.gpus.programs import Launch, is_inert, note_work
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.visibility import mentions_grant
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.findings import Note
from labelcheck.formats.tox import FILE_NAMES, ToxEnvironment, environment_names, find_config
from labelcheck.knowledge.tools import names, pattern
from labelcheck.unknowns import is_known

# What precedes a command's program: tox's marks for its exit status, and the interpreter.
_BEFORE_PROGRAM = re.compile(r"^[-! ]*(?:\S*python[\w.}]* +(?:-[A-Za-ln-z] +)*(?:-m +)?)?")


def note_dropped_list(host: StepHost, command: Command, shell: Shell) -> None:
    """Record the work of a tox environment that computes without the granted list of GPUs."""
    lists = _granted_lists(host, command, shell)
    options = read_options(command.words, names("tox", "valued"))
    if not lists or _may_keep_lists(command, options, shell):
        return
    try:
        environments, is_settled = _environments(host, command, options, shell)
    except InputError as error:
        host.lost(error.span, error.cause, shell)
        return
    working = list(filter(_may_compute, environments))
    dropping = [each for each in working if all(map(each.drops, lists))]
    if dropping and (is_settled or dropping == working):
        place = Note(dropping[0].span, f"`{dropping[0].name}` runs without the list")
        note_work(host, command, shell, Launch("tox", dropped=(lists[0], place)))


def _granted_lists(host: StepHost, command: Command, shell: Shell) -> list[str]:
    """Return the variables that may hold tox's grant. The runner's own may be in any of them."""
    lists: list[str] = load_data("gpu_tools")["tox"]["lists"].split()
    values = {name: shell.exported_value(name, command) for name in lists}
    given = {name: value for name, value in values.items() if value is not None}
    state = host.state
    if given or state.grant or state.container or state.is_hosted:
        return [name for name, value in given.items() if mentions_grant(value)]
    return lists


def _may_keep_lists(command: Command, options: Options, shell: Shell) -> bool:
    """Return whether the call runs no commands, or may override what the files pass to them."""
    words = command.args[: command.args.index("--")] if "--" in command.args else command.args
    subcommand = [command.words[at] for at in options.operands[:1] if at <= len(words)]
    if options.has(*names("tox", "exempting")) or not names("tox", "running").issuperset(
        subcommand
    ):
        return True
    overrides = [shell.exported_value(name, command) for name in names("tox", "overriding")]
    texts = filter(None, (*overrides, *options.all("-x", "--override")))
    return any(not is_known(text) or pattern("tox", "passing").search(text) for text in texts)


def _environments(
    host: StepHost, command: Command, options: Options, shell: Shell
) -> tuple[list[ToxEnvironment], bool]:
    """Return the environments that may run, and whether the files settle that each of them does."""
    given = command.path(options.last("-c", "--conf") or ".")
    is_file = given.endswith((".ini", ".cfg", ".toml"))
    folder = posixpath.dirname(given) if is_file else given
    config = find_config(
        [given] if is_file else [f"{folder}/{name}" for name in FILE_NAMES], host.read
    )
    if config is None or host.read(f"{folder}/toxfile.py"):  # A plugin may pass anything.
        return [], False
    listed = ",".join(options.all("-e")) or shell.exported_value("TOXENV", command)
    is_settled = is_known(listed or "") and listed != "ALL" and not options.has("-m", "-f")
    if not is_settled:
        chosen = config.all_names
    else:
        chosen = environment_names(listed) if listed else config.default_names
    # With no name given, a plugin such as tox-gh-actions may choose among the default ones.
    return list(filter(None, map(config.environment, chosen))), is_settled and bool(listed)


def _may_compute(environment: ToxEnvironment) -> bool:
    """Return whether an environment runs tests or the like, and is not named for CPUs."""
    if pattern("launched", "denied").search(environment.name):
        return False
    for line in environment.commands:
        program, *arguments = _BEFORE_PROGRAM.sub("", line).split() or [""]
        is_named = pattern("programs", "computing").search(line.replace("{tox", "{"))
        if is_named and not is_inert(program.rpartition("/")[2], arguments):
            return True
    return False
