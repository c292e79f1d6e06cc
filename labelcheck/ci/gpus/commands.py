"""Classifies each command of a step, and follows it into tasks, containers, make and Python."""

from functools import lru_cache, partial

from labelcheck.analysis import facts
from labelcheck.analysis.facts import Run
from labelcheck.analysis.make.running import PROGRAMS as MAKE
from labelcheck.analysis.make.running import follow_make
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.builtins import SHELLS, is_shell_script
from labelcheck.analysis.shell.commands import Command, Outcome, Status
from labelcheck.analysis.shell.options import read_options
from labelcheck.analysis.shell.process import Shell
from labelcheck.analysis.shell.wrappers import Wrapper
from labelcheck.ci.gpus import file_commands, programs
from labelcheck.ci.gpus.allocation.recognition import holds_lock, is_monitor, is_recognised
from labelcheck.ci.gpus.container_runs import run_container
from labelcheck.ci.gpus.python.running import run_python, run_python_file
from labelcheck.ci.gpus.queue_calls import run_known_script
from labelcheck.ci.gpus.scripts import call_script
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import PINS
from labelcheck.knowledge.tools import may_allocate, names, pattern
from labelcheck.reasons import Why
from labelcheck.unknowns import as_pattern, derived, is_known

_UNREMARKABLE = frozenset({"echo", "printf", "set", "cd", "exit", "shift", "true", "return"})


@lru_cache(maxsize=1024)
def _is_ordinary(program: str) -> bool:
    """Return whether a program is one of the everyday tools, which lead to no other command."""
    return program in names("programs", "inert") and not (
        program == "git" or programs.runs_others(program)
    )


class CommandHost(StepHost):
    command_steps = 2  # for classifying a command and finding its place
    sees_messages = False

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        for name in filter(self.is_gpu_list, command.env):
            chain = self.chain_to(command, PINS)
            self.note_gpu_list(name, command.env[name], chain, shell.context)
        program = command.program
        if program in _UNREMARKABLE:
            return None
        if program in SHELLS or program in ("source", "."):
            return self._shell_script(command, shell)
        if _is_ordinary(program) and program not in self.workflow.screen.queue_scripts:
            return self._program(command, shell)
        if outcome := run_known_script(self, command, shell):
            return outcome
        if outcome := run_container(self, command, shell) or self._launcher(command, shell):
            return outcome
        is_python_variable = not is_known(program) and "python" in program.lower()
        if is_python_variable or pattern("python", "program").fullmatch(program):
            return run_python(self, command, shell)
        if program in MAKE and self._make(command, shell):
            return Outcome()
        return super().run(command, shell) or self._program(command, shell)

    def wrapped(self, command: Command, wrapper: Wrapper, shell: Shell) -> Outcome | None:
        if outcome := run_known_script(self, command, shell):
            return outcome
        if holds_lock(wrapper.program):
            return self._under_lock(command, wrapper, shell)
        if wrapper.is_remote:  # it is not the project's queue, and its work is not this runner's
            return self._program(command, shell) or Outcome()
        return None

    def follow(self, script: Script, command: Command, shell: Shell) -> bool:
        call_script(self, script, command, shell, lambda _, child: child.run(script, command.args))
        return True

    def _shell_script(self, command: Command, shell: Shell) -> Outcome | None:
        options = read_options(command.words, ("-o", "-O"), stop_at_operand=True)
        if not options.operands or options.has("-c", "-n", "-s") or options.positional[0] == "-":
            return None
        script = command.script_at(options.operands[0])
        outcome = run_known_script(self, script, shell)
        is_foreign = self.read(command.path(script.words[0])) is None
        self.needs_host |= is_foreign and script.program != "activate"
        is_program = is_known(script.program) and not programs.is_inert(script.program, script.args)
        if outcome is None and command.program in SHELLS and is_foreign and is_program:
            # The script is not in the project. It may be one of the image's own.
            programs.note_program(self, script, shell, script.program)
        return outcome

    def _make(self, command: Command, shell: Shell) -> bool:
        """Follow make's recipes. Return False if some could not be followed."""
        self.needs_host = True
        missing = len(self.trace.missing)
        is_followed = follow_make(command, shell)
        del self.trace.missing[missing:]  # another rule may make the file first
        return is_followed

    def _program(self, command: Command, shell: Shell) -> Outcome | None:
        program, arguments = command.program, command.args
        if program == "mktemp" and arguments == ("-d",):
            # Any name will do, so that a copy of the project in it can be followed.
            return Outcome(output=f"/tmp/tmp.{command.extents[0][0]}\n")
        is_path = "/" in command.words[0] or program.endswith(".py")
        source = self.read(command.path(command.words[0])) if is_path else None
        if source and is_shell_script(source.path, source.text):
            return None
        if program.endswith(".py") or (source and "python" in source.line(1)):
            return run_python_file(self, command, shell)
        if not as_pattern(program).strip("*") and not is_path:
            return self._unknown_program(command, shell)
        self.needs_host = self.needs_host or not programs.is_portable(command)
        if is_monitor(program):
            if not (shell.guarded or shell.in_condition):
                self.note("needs-gpu", self.chain_to(command, "asks about the GPUs"))
                programs.note_missing_gpu(self, command, program, f"it runs `{program}`")
        elif not programs.is_inert(program, arguments):
            if not is_path and may_allocate(program):
                self.gap(command, Why.UNSEEN_ALLOCATOR)
            programs.note_program(self, command, shell, program)
            if program in names("tox", "programs"):
                from labelcheck.ci.gpus.tox import note_dropped_list  # few projects need its reader

                note_dropped_list(self, command, shell)
        file_commands.note_files(self, command)
        reading = file_commands.with_files_read(self, command)
        if is_recognised(program):
            run = Run(program, arguments, shell.context, reading.stdin or "")
            if answer := self.note_run(run, partial(self.chain_to, command)):
                status = Status.UNKNOWN if answer.tests or is_monitor(program) else Status.LIKELY
                return Outcome(status, answer.output, answer.tests)
        printed = file_commands.printed_file(self, reading)
        if printed is None and reading is not command:
            return Outcome(output=derived(program, reading.stdin or ""))
        return printed

    def _unknown_program(self, command: Command, shell: Shell) -> Outcome:
        """Follow the words after a prefix such as $SUDO, which may be empty or any wrapper."""
        self.needs_host = True
        if not command.args or command.args[0].startswith("-"):
            with self.inside(None):  # it may be any program, so it is not sure to be GPU work
                programs.note_program(self, command, shell, command.program)
            return Outcome()
        before = len(self.trace.work)
        shell.run_command(command.script_at(1))
        if len(self.trace.work) > before and not self.state.container:
            del self.trace.work[before:]
            self.gap(command, Why.UNSETTLED_PREFIX)
        return Outcome()

    def _under_lock(self, command: Command, wrapper: Wrapper, shell: Shell) -> Outcome:
        """Follow a program like `flock`, which locks a descriptor or a file."""
        self.needs_host = True
        options = wrapper.options
        if not options.operands:
            return Outcome()
        path, rest = options.positional[0], wrapper.inner(command)
        if not rest and not as_pattern(path).strip("*0123456789"):
            last_opened = [path, *shell.descriptors.values()][-1]
            path = shell.descriptors.get(path, last_opened)
        first, programs_before = len(self.facts), len(self.trace.all("program"))
        calls_before = len(self.trace.queue_calls)
        flags = tuple(flag for flag, _ in options.flags)
        run = Run(command.program, (*flags, path), shell.context)
        answer = self.note_run(run, partial(self.chain_to, command))
        if rest:
            shell.run_command(rest)
        if answer and rest:
            self.closed(path, shell)
            is_idle = len(self.trace.all("program")) == programs_before
            if is_idle or len(self.trace.queue_calls) > calls_before:
                del self.facts[first]  # it only guards a chore, or the queue's own bookkeeping
        return Outcome(Status.UNKNOWN, tests=answer.tests if answer else facts.NO_TESTS)

    def _launcher(self, command: Command, shell: Shell) -> Outcome | None:
        launch = programs.read_launch(command, shell)
        if launch is None:
            return None
        self.needs_host = True
        if launch.uses_gpus:
            if launch.listed and not self.state.grant:
                chain = self.chain_to(command, PINS)
                self.note_gpu_list(*launch.listed, chain, shell.context)
            self.note("program", self.chain_to(command, launch.name))
            programs.note_device_options(self, command, shell)
            launch = programs.with_its_script(self, command, launch)
            if not (shell.guarded or launch.may_use_cpus):
                programs.note_missing_gpu(self, command, launch.name, f"it runs `{launch.name}`")
            programs.note_work(self, command, shell, launch)
            file_commands.note_files(self, command)
        if launch.script and command.words[launch.script].endswith(".py"):
            path = command.path(command.words[launch.script])
            if self.read(path) is None:
                self.missing(command.after(launch.script), path)
        return Outcome()
