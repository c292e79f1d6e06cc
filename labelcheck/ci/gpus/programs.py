"""Classifies a command by its words, and records the programs and the GPU work that a step runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from labelcheck.analysis import facts
from labelcheck.analysis.make.running import PROGRAMS as MAKE
from labelcheck.analysis.shell.builtins import SHELLS
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.options import AllBut, read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.wrappers import wrapper_table
from labelcheck.ci.gpus.allocation.recognition import has_load
from labelcheck.ci.gpus.checkout import is_scratch
from labelcheck.ci.gpus.step_host import WITHDRAWN, StepHost
from labelcheck.ci.gpus.trace import PINS, Event, EventKind, GpuWork
from labelcheck.ci.gpus.visibility import NO_GPUS, Container, Loss, fixed_indices, visibility
from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.knowledge.tools import names, pattern, visible_variables, whole_number
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import elided, is_known, origins, spelt_out, unknown

_SET_BY_THE_SHELL = ("OPTARG", "REPLY", "ARGUMENTS")


class Launch(NamedTuple):
    name: str
    needs: int | None = None
    uses_gpus: bool = False
    script: int | None = None  # the index of the script that it starts
    listed: tuple[str, str] | None = None  # the flag that names its GPUs, and their list
    count_from_zero: int | None = None  # it drops the visible list, and takes this many GPUs
    may_use_cpus: bool = False  # nothing shows that what it starts needs a GPU
    dropped: tuple[str, Note] | None = None  # a list that its configuration drops, and where
    is_script_unseen: bool = False  # it starts a Python file that the project does not hold


def read_launch(command: Command, shell: Shell) -> Launch | None:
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
    on_cpus = any(map(_selects_cpu, command.words, command.args)) or any(
        (shell.exported_value(variable, command) or "").lower() in values
        for variable, values in load_data("gpu_tools")["on_cpus"]["variables"].items()
    )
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


def with_its_script(host: StepHost, command: Command, launch: Launch) -> Launch:
    """Return the launch, corrected by what its script and its arguments say about GPUs.

    A Python file that the project does not hold is taken for GPU work.
    """
    name = command.words[launch.script] if launch.script else ""
    source = host.read(command.path(name)) if name else None
    words = spelt_out(" ".join(command.args))
    mentions_cpus = pattern("launched", "denied").search(words)
    asks_for_gpu = not mentions_cpus and pattern("launched", "told").search(words)
    if source is None and is_known(name) and name.endswith(".py") and not mentions_cpus:
        return launch._replace(is_script_unseen=not asks_for_gpu)
    text = source.text if source else ""
    demands = pattern("launched", "demands").search(text)
    adapts = pattern("launched", "adapts").search(text)
    is_gloo_only = "gloo" in text and "nccl" not in text and not asks_for_gpu
    shares = is_gloo_only or pattern("launched", "shares").search(text)
    return launch._replace(
        needs=None if shares else launch.needs,
        may_use_cpus=not (asks_for_gpu or (demands and not adapts)),
    )


def _selects_cpu(before: str, word: str) -> bool:
    key, equals, value = word.rpartition("=")
    if value not in names("on_cpus", "values"):
        return word.partition("=")[0] in names("on_cpus", "flags")
    if not equals:
        key = before if before.startswith("--") and "=" not in before else ""
    return not key or bool(pattern("on_cpus", "keys").fullmatch(key))


def runs_others(program: str) -> bool:
    """Return whether a program is known to run another command, a script or a recipe."""
    launchers = [name.split()[0] for name in load_data("gpu_tools")["launchers"]]
    containers = names("containers", "engines") | names("containers", "sandboxes")
    others = (*SHELLS, *MAKE, *launchers, *containers, *wrapper_table(), *names("tox", "programs"))
    is_python = pattern("python", "program").fullmatch(program)
    return program in others or program.endswith("-compose") or bool(is_python)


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
    if "." in program and pattern("programs", "chores").fullmatch(program):
        return not pattern("programs", "running").search(program.rpartition(".")[0])
    is_report = len(arguments) == 1 and arguments[0] in names("programs", "reports")
    return is_report or program in names("programs", "inert")


def _may_only_compile(words: Sequence[str]) -> bool:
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


def _only_builds(arguments: Sequence[str]) -> bool:
    """Return whether all of make's targets are named for building. Any other may run a program."""
    options = read_options(arguments, names("make", "valued"), start=0)
    targets = (word for word in options.positional if is_known(word))
    return all(map(pattern("make", "building").search, targets))


def note_program(host: StepHost, command: Command, shell: Shell, name: str) -> None:
    """Record a test or a program. In a container that has GPUs, it is GPU work."""
    host.needs_host = True
    host.note("program", host.chain_to(command, elided(name)))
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
    is_named = words.search(image) and words.search(spelt_out(" ".join(command.words)))
    return bool(is_named) and not _may_only_compile(command.words)


def note_device_options(host: StepHost, command: Command, shell: Shell) -> None:
    for before, word in pairwise(command.words):
        if has_load(word) and pattern("programs", "device_options").search(f"{before} {word}"):
            chain = host.chain_to(command, PINS)
            host.note_gpu_list("its device", word, chain, shell.context)


def note_missing_gpu(
    host: StepHost, command: Command, name: str, why: str, kind: EventKind = "no-gpu"
) -> None:
    """Record that a command needs a GPU, if it runs in a container that has none."""
    container = host.state.container
    is_waived = any(command.env.get(name) in NO_GPUS for name in visible_variables())
    if container and container.has_no_gpu and not is_waived:
        if container.gpu_count == 0:
            kind, why = "zero-gpus", "`--gpus 0` is a count, not an index"
        chain = host.chain_to(command, f"runs `{elided(name)}` in it")
        host.trace.events.append(Event(kind, chain, why, container.service))


def note_work(host: StepHost, command: Command, shell: Shell, launch: Launch) -> None:
    lists = visible_variables().intersection((*command.env, *shell.state.variables))
    values = {each: command.env.get(each, shell.value(each)) for each in sorted(lists)}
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
    # Behind a wrapper, only some readings of the command may have this program.
    is_open = shell.guarded or (launch.uses_gpus and command.words[0] in command.branched)
    has_gpus = container and container.has_gpus
    chain = host.chain_to(command, "runs GPU work")
    sees = visibility(container, visible, _withdrawn(command, shell), launch.count_from_zero)
    if launch.dropped:
        sees, chain = visibility(container, {}, launch.dropped[0]), (*chain, launch.dropped[1])
        if sees.loss is not Loss.UNSET:  # Its container holds it to some GPUs all the same.
            return
        sees = sees._replace(loss=Loss.NOT_PASSED_BY_TOX)
    host.trace.add_work(
        GpuWork(
            chain=chain,
            program=elided(launch.name),
            needs=launch.needs,
            grant=grant,
            container=container.start if container else None,
            sees=sees,
            assumption=Assumption(Assumed.CONDITIONAL_WORK) if is_open else None,
            is_amd=bool(container and container.is_amd),
            is_sandboxed=bool(container and container.is_sandbox),
            container_has_all=bool(container and visibility(container, {}).is_everything),
            may_never_run=is_open and not container,
            is_any_program=not (launch.uses_gpus or has_gpus),
            if_needs_gpu=_need_assumption(launch, container, shell),
            container_gpus=container.gpu_count if container else None,
            service=container.service if container else "",
            if_amd=bool(container and container.if_amd and not launch.uses_gpus),
        )
    )
    if launch.uses_gpus and not (grant or container):
        host.facts.append(facts.WatchedRun(chain, shell.context))


def _need_assumption(
    launch: Launch, container: Container | None, shell: Shell
) -> Assumption | None:
    """Return what must be assumed for the lack of a GPU to be a fault, or None if it is one."""
    name = elided(launch.name)
    if shell.in_condition:
        return Assumption(Assumed.FAILURE_IS_UNWANTED, name)
    if container and container.has_gpus and not container.is_sandbox:
        return None  # The container does not start.
    if launch.may_use_cpus or launch.is_script_unseen:
        return Assumption(Assumed.LAUNCHER_NEEDS_GPU, name)
    if container and container.has_gpus and not launch.uses_gpus:
        return Assumption(Assumed.SANDBOX_NEEDS_GPU, name)
    return None


def _withdrawn(command: Command, shell: Shell) -> str:
    name = command.env.get(WITHDRAWN) or shell.value(WITHDRAWN)
    return name if name and name in visible_variables() else ""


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
