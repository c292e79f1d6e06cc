"""Records the programs that a step runs, and which of them are GPU work."""

from itertools import pairwise

from labelcheck.analysis import facts
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.process import Shell
from labelcheck.ci.gpus.allocation.load import has_load
from labelcheck.ci.gpus.device_lists import NO_GPUS
from labelcheck.ci.gpus.programs import Launch, may_only_compile
from labelcheck.ci.gpus.step_host import WITHDRAWN, StepHost
from labelcheck.ci.gpus.trace import EventKind, GpuWork
from labelcheck.ci.gpus.visibility import Process, visibility
from labelcheck.knowledge.tools import pattern, visible_variables
from labelcheck.reasons import Reason, Why
from labelcheck.unknowns import origins, show, unknown

_SET_BY_THE_SHELL = ("OPTARG", "REPLY", "ARGUMENTS")


def note_program(host: StepHost, command: Command, shell: Shell, name: str) -> None:
    """Record a test or a program. In a container that has GPUs, it is GPU work."""
    host.needs_host = True
    host.note("program", host.chain_to(command, show(name)))
    note_device_options(host, command, shell)
    container = host.state.container
    if (container and container.has_gpus) or _withdrawn(command, shell):
        note_work(host, command, shell, Launch(name))
    elif container and (container.gpu_count == 0 or _names_gpus(container.image, command)):
        why = "its image and its command are named for GPUs"
        note_missing_gpu(host, command, name, why, "no-gpu-by-name")


def _names_gpus(image: str, command: Command) -> bool:
    """Return whether both the image and the command are named for GPUs.

    The image alone says little, because packages are also built in GPU images.
    """
    words = pattern("containers", "gpu_words")
    is_named = words.search(image) and words.search(show(" ".join(command.words)))
    return bool(is_named) and not may_only_compile(command.words)


def note_device_options(host: StepHost, command: Command, shell: Shell) -> None:
    for before, word in pairwise(command.words):
        if has_load(word) and pattern("programs", "device_options").search(f"{before} {word}"):
            chain = host.chain_to(command, "fixes the GPUs")
            host.note_gpu_list("its device", word, chain, shell.context)


def note_missing_gpu(
    host: StepHost, command: Command, name: str, why: str, kind: EventKind = "no-gpu"
) -> None:
    """Record that a command needs a GPU, if it runs in a container that has none."""
    container = host.state.container
    if container and container.has_no_gpu:
        if container.gpu_count == 0:
            kind, why = "no-gpu", "`--gpus 0` is a count, not an index"
        host.note(kind, host.chain_to(command, f"runs `{show(name)}` in it"), why)


def note_work(host: StepHost, command: Command, shell: Shell, launch: Launch) -> None:
    lists = visible_variables().intersection((*command.env, *shell.state.variables))
    values = {each: command.env.get(each, shell.value(each)) for each in sorted(lists)}
    withdrawn = _withdrawn(command, shell)
    visible = {
        name: value
        for name, value in values.items()
        if value is not None
        and not is_unset(host, value, shell)
        and name != command.env.get(WITHDRAWN)
    }
    container, grant = host.state.container, host.state.grant
    # An empty list that a container is handed is a grant that went missing, not a choice.
    is_passed_in = container and visible.items() <= set(container.env)
    if visible and all(value.strip() in NO_GPUS for value in visible.values()) and not is_passed_in:
        return
    doubt = None
    # Behind a wrapper, only some readings of the command may have this program.
    if shell.guarded or (launch.uses_gpus and command.words[0] in command.branched):
        doubt = Reason(Why.CONDITIONAL_WORK if container else Why.UNDECIDED_BRANCH)
    elif not (container or launch.uses_gpus):  # it is recorded only because a list was unset
        doubt = Reason(Why.UNDECIDED_BRANCH)
    process = Process(container, visible, withdrawn, launch.count_from_zero)
    chain = host.chain_to(command, "runs GPU work")
    host.trace.add_work(
        GpuWork(
            chain=chain,
            program=show(launch.name),
            needs=launch.needs,
            grant=grant,
            container=container.start if container else None,
            sees=visibility(process),
            doubt=doubt,
            container_gpus=container.gpu_count if container else None,
            if_amd=bool(container and container.if_amd and not launch.uses_gpus),
        )
    )
    if launch.uses_gpus and not (grant or container):
        host.facts.append(facts.Work(chain, shell.context))


def _withdrawn(command: Command, shell: Shell) -> tuple[str, ...]:
    name = command.env.get(WITHDRAWN) or shell.value(WITHDRAWN)
    return (name,) if name in visible_variables() else ()


def is_unset(host: StepHost, value: str, shell: Shell) -> bool:
    """Return whether a task takes a list of GPUs from a variable that nothing has set.

    The queue sets its own variable once the task starts. Any other variable, or that one expanded
    earlier, cannot hold the grant.
    """
    state = host.state
    if not (state.grant and state.grant.sets_one_variable) or state.is_obscured or host.trace.gaps:
        return False
    name = "".join(origins(value)[:1])
    if value != unknown(name) or not name.isupper() or name in _SET_BY_THE_SHELL:
        return False
    is_early = name == host.workflow.queue.devices
    return is_early or (shell.value(name) is None and name not in shell.state.variables)
