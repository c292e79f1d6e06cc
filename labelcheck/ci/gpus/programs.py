"""Classifies a command by its words: a GPU launcher, a chore, a portable tool, or Python."""

from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import AllBut, read_options
from labelcheck.analysis.shell.workspace import WORKSPACE
from labelcheck.ci.gpus.device_lists import fixed_indices
from labelcheck.data import load_data
from labelcheck.knowledge.tools import names, pattern, whole_number
from labelcheck.unknowns import is_known, unknown


class Launch(NamedTuple):
    name: str
    needs: int | None = None
    uses_gpus: bool = False
    script: int | None = None  # the index of the script that it starts
    listed: tuple[str, str] | None = None  # the flag that names its GPUs, and their list
    count_from_zero: int | None = None  # it drops the visible list, and takes this many GPUs


def read_launch(command: Command) -> Launch | None:
    launchers, name = load_data("gpu_tools")["launchers"], command.program
    if name not in launchers and command.args:
        name += f" {command.args[0]}"
    if name not in launchers:
        return None
    flags = launchers[name]
    valued = AllBut(flags["bare"].split())
    options = read_options(command.words, valued, len(name.split()), stop_at_operand=True)
    needs = whole_number(options.last(*flags["processes"].split()))
    # As in `0,1` or `localhost:0,1`. Several hosts do not share one runner's GPUs.
    listing = flags.get("listed", "").split()
    listed = (options.last(*listing) or "").split(":", 1)[-1]
    needs = needs or len(fixed_indices(listed)) or None
    machines = options.last(*flags.get("machines", "").split())
    if needs and machines is not None:
        count = whole_number(machines)
        needs = -(-needs // count) if count else None
    on_cpus = any(map(_selects_cpu, command.words, command.args))
    uses_gpus = not on_cpus and not options.has(*names("programs", "informative"))
    script = options.operands[0] if options.operands else None
    drops_list = options.has(*flags.get("drops_list", "").split())
    return Launch(
        name=name,
        needs=needs,
        uses_gpus=uses_gpus,
        script=script,
        listed=(listing[0], listed) if listed else None,
        count_from_zero=(needs or 1) if drops_list else None,
    )


def _selects_cpu(before: str, word: str) -> bool:
    key, equals, value = word.rpartition("=")
    if value not in names("on_cpus", "values"):
        return word.partition("=")[0] in names("on_cpus", "flags")
    if not equals:
        key = before if before.startswith("--") and "=" not in before else ""
    return not key or bool(pattern("on_cpus", "keys").fullmatch(key))


def is_inert(program: str, arguments: Sequence[str]) -> bool:
    """Return whether a command only prints, installs, compiles or moves files."""
    if arguments and not names("programs", "informative").isdisjoint((arguments[0], arguments[-1])):
        return True
    if program in names("programs", "builders"):
        if any(map(pattern("programs", "running").search, arguments)):
            return False
        return program != "make" or _only_builds(arguments)
    if program.startswith("-"):  # the rest of a line that lost its backslash
        return True
    if pattern("programs", "chores").fullmatch(program):
        return not pattern("programs", "running").search(program.rpartition(".")[0])
    is_report = len(arguments) == 1 and arguments[0] in names("programs", "reports")
    return is_report or program in names("programs", "inert")


def may_only_compile(words: Sequence[str]) -> bool:
    """Return whether a command's words mention building, and not running the result."""
    last_parts = [word.rpartition("/")[2] for word in words]
    is_run = any(map(pattern("programs", "running").search, last_parts))
    return "--no-run" in words or (
        not is_run and any(map(pattern("programs", "compiling").search, last_parts))
    )


def is_portable(command: Command) -> bool:
    """Return whether a command behaves the same on any machine, and leaves the host unchanged."""
    if command.program not in names("programs", "portable"):
        return False
    if "." in command.args and "install" in command.args:
        return False  # building the project may need the host's toolkit
    return all(is_scratch(word) for word in command.args if word.startswith(("/", "~")))


def is_scratch(path: str) -> bool:
    """Return whether a path belongs to the job, and not to its host."""
    return path.startswith(
        (WORKSPACE, "/tmp/", "/dev/null", "/dev/std", "/runner/", unknown("GITHUB_STEP_SUMMARY"))
    )


def _only_builds(arguments: Sequence[str]) -> bool:
    """Return whether all of make's targets are named for building. Any other may run a program."""
    options = read_options(arguments, names("make", "valued"), start=0)
    targets = (word for word in options.positional if is_known(word))
    return all(map(pattern("make", "building").search, targets))


class PythonCall(NamedTuple):
    kind: str  # script, module, code or stdin
    at: int  # the index of the script, the module or the code


def read_python(words: Sequence[str]) -> PythonCall | None:
    """Return what a Python command runs; None if it only prints its version or its help."""
    at = 1
    while at < len(words) and words[at].startswith("-") and words[at] != "-":
        flag = words[at]
        if flag in names("programs", "informative"):
            return None
        if flag[1] != "-" and flag[-1] in "cm" and at + 1 < len(words):
            return PythonCall("code" if flag[-1] == "c" else "module", at + 1)
        at += 2 if flag in ("-W", "-X") else 1
    return (
        PythonCall("script", at) if at < len(words) and words[at] != "-" else PythonCall("stdin", 0)
    )
