"""Follows a RUN instruction through the shell interpreter."""

import re
import shlex
from functools import partial

from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import is_shell_script
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.wrappers import unwrap
from labelcheck.formats.dockerfile.instruction import Instruction
from labelcheck.formats.dockerfile.stages import BuildStep
from labelcheck.images.from_dockerfile.files.entries import contents_of
from labelcheck.images.from_dockerfile.files.reader import FileReader
from labelcheck.images.from_dockerfile.host import RunHost
from labelcheck.images.from_dockerfile.installers import conda
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.source import Span

_BARE_HEREDOC = re.compile(r"""<<-?["']?\w+["']?""")
_STEERS_LOADER = re.compile(
    r"ld\.so\.conf|ldconfig +/|patchelf|LD_LIBRARY_PATH.*>|\bln .*(libcu|nvidia/)"
)
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


def run(step: BuildStep, state: StageState, reader: FileReader) -> None:
    """Apply a RUN instruction to a stage. Raises InputError for shell that cannot be followed."""
    script = Script(_script_of(step.instruction), partial(_locate, step.instruction))
    if not script.text:
        state.gap(step.instruction.span, "a script that is not shell is not followed")
    variables = _variables(step, state)
    state.home = variables["HOME"]
    state.steers_loader |= bool(_STEERS_LOADER.search(script.text))
    host = RunHost(state, reader)
    host.charge((script.text, *variables.values()))
    shell = ShellInterpreter(host, variables, step.workdir, state.files.budget)
    shell.is_dash = _runs_under_dash(step, state, script)
    try:
        shell.run(script)
    finally:
        refused, state.refused_test = state.refused_test, ""
    if refused:
        why = f"/bin/sh is dash, where `{refused}` is never true"
        state.remark("note", step.instruction.span, why)
    if state.piped:  # the archive was piped into a command that is not followed
        state.files.scatter("/", [each for _, each in contents_of(state.piped)])
        state.piped = None


def _runs_under_dash(step: BuildStep, state: StageState, script: Script) -> bool:
    if step.shell or script.text.startswith("#!") or state.may_have_new_sh:
        return False
    return state.base.has_dash and not any(map(state.files.file, ("/bin/sh", "/usr/bin/sh")))


def _script_of(instruction: Instruction) -> str:
    if (words := instruction.json_words()) is not None:
        return shlex.join(words)
    if not instruction.heredocs:
        return instruction.text
    if _BARE_HEREDOC.fullmatch(instruction.text):
        body = instruction.heredocs[0].body
        return body if is_shell_script("", body) else ""
    return instruction.text + "\n" + "".join(f"{h.body}{h.name}\n" for h in instruction.heredocs)


def _locate(instruction: Instruction, start: int, end: int) -> Span:
    """Return the place in the Dockerfile of a range of the instruction's script."""
    if instruction.text.startswith('["'):
        return instruction.span
    is_bare = instruction.heredocs and _BARE_HEREDOC.fullmatch(instruction.text)
    head = 0 if is_bare else len(instruction.text) + 1
    if start < head:
        return instruction.locate(start, min(end, head - 1))
    for heredoc in instruction.heredocs:
        if start < head + len(heredoc.body):
            return instruction.source.span(heredoc.start + start - head, heredoc.start + end - head)
        head += len(heredoc.body) + len(heredoc.name) + 1
    return instruction.span


def _variables(step: BuildStep, state: StageState) -> dict[str, str]:
    user = step.user.partition(":")[0]
    home = "/root" if user in ("", "root", "0") else f"/home/{user}"
    variables = {"HOME": home, "PATH": _USUAL_PATH, **dict(state.base.env), **step.variables}
    if "PATH" in step.variables:  # the base's PATH is not known, so `$PATH` expanded to nothing
        variables["PATH"] += f":{_USUAL_PATH}"
    name = None
    if (wrapper := unwrap(step.shell)) and wrapper.program in conda.CONDAS:
        name = wrapper.options.last("-n", "--name", "-p", "--prefix")
    elif any(word in ("--login", "-l", "-i", "-lc", "-ic", "-il") for word in step.shell):
        name = state.settings.get("login")
    return variables | conda.activation(state, variables, name) if name else variables
