"""Follows a Python program once for all command lines, unless its arguments turn out to matter.

The legs of a matrix mostly differ in arguments that reach nothing which bears on GPUs. So a program
is first followed with a placeholder for them. If that reaches anything of note, the attempt is
abandoned, and the program is followed with each real command line.
"""

import re
from collections.abc import Mapping, Sequence

from labelcheck.analysis.facts import Fact, Kill, Lock, Sleep
from labelcheck.analysis.python.library import ANY_ARGUMENTS, FROM_ARGUMENTS, NeedsArguments
from labelcheck.ci.gpus.allocation.recognition import is_recognised
from labelcheck.ci.gpus.programs import is_inert, runs_others
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.knowledge.tools import names, pattern

_SUBCOMMAND = re.compile(r"[a-z][a-z_-]*")


def generalised(host: StepHost, words: tuple[str, ...]) -> tuple[str, ...]:
    """Return a command line that stands for all with the same subcommand; `words` if none can."""
    state, text = host.state, " ".join(words[1:])
    kept = 2 if text and _SUBCOMMAND.fullmatch(words[1]) else 1
    if state.grant or state.has_private_files or state.files or not words[kept:] or "--" in words:
        return words
    is_denied_gpus = state.container and state.container.has_no_gpu
    names_gpus = is_denied_gpus and pattern("containers", "gpu_words").search(text)
    if names_gpus or pattern("python", "arguments").search(text):
        return words
    return (*words[:kept], ANY_ARGUMENTS)


def refuse_arguments_in(*texts: str) -> None:
    """Raise NeedsArguments if any of these texts is made from the placeholder."""
    if FROM_ARGUMENTS in "".join(texts):
        raise NeedsArguments


def deciding_texts(host: StepHost, words: Sequence[str], env: Mapping[str, str]) -> Sequence[str]:
    """Return the parts of a command that may choose what it runs, or how it gets GPUs."""
    program, first = words[0].rpartition("/")[2], "".join(words[1:2])
    if any(name in word for word in words[:2] for name in host.workflow.screen.queue_scripts):
        return words
    if pattern("python", "program").fullmatch(program):
        if first.endswith(".py"):
            return words[:2]  # That program is checked as it is followed.
        if first == "-m" and words[2:]:
            return deciding_texts(host, words[2:], env) if is_inert(words[2], ()) else words
    if program in names("containers", "engines") and first in names("containers", "image_verbs"):
        return words[:2]
    is_script = "/" in words[0] or program.endswith((".sh", ".py"))
    if is_script or runs_others(program) or is_recognised(program):
        return (*words, *env.values())
    return words[:1]


def keeps_text(fact: Fact) -> bool:
    """Return whether the arguments from which a fact was made can decide a claim."""
    if isinstance(fact, Kill):
        return fact.is_by_name
    return not (isinstance(fact, Sleep) or (isinstance(fact, Lock) and fact.action == "release"))
