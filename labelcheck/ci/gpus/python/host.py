"""The Python interpreter's host in a job. It passes what it is told to the step's host."""

from collections.abc import Mapping, Sequence
from functools import partial

from labelcheck.analysis.facts import Answer, Chain, Jump, Lock, Run
from labelcheck.analysis.python.process import Python
from labelcheck.analysis.scripts import Call, Script
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.process import Shell, absolute
from labelcheck.ci.gpus.python.computing import LibraryWatcher
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import gap_at
from labelcheck.ci.gpus.work import note_program
from labelcheck.errors import InputError
from labelcheck.limits import LimitReached
from labelcheck.reasons import Reason, Why
from labelcheck.source import Source
from labelcheck.unknowns import taints, unknown

WRAPPED = unknown("wrapped")  # stands for the command that a wrapper script is given


class JobPythonHost(LibraryWatcher):
    def __init__(
        self, host: StepHost, command: Command, shell: Shell, helpers: Mapping[str, Source]
    ) -> None:
        super().__init__(helpers)
        self.host = host
        self.command = command
        self.shell = shell
        self._first_fact = len(host.facts)
        self._lists: dict[str, str] = {}  # the visible lists that it has set
        self._computes = False

    def variable(self, name: str) -> str | None:
        return self.shell.value(name)

    def called(self, run: Run, python: Python) -> Answer | None:
        answer = self.host.note_run(run, partial(self._place, python))
        if not answer and self.may_compute(run.program):
            self._compute(python)
        last = run.program.rpartition(".")[2]
        if last in ("open", "read_text") and run.arguments and not answer:
            marks = taints(self.host.contents(absolute(self.command.cwd, run.arguments[0])))
            return Answer(marks) if marks else None
        return answer

    def _compute(self, python: Python | None) -> None:
        if not self._computes:
            self._computes = True
            command = self._at(python, self.command.words, self._lists) if python else self.command
            is_file = self.command.script.name.endswith(".py")
            note_program(
                self.host, command, self.shell, self.command.program if is_file else "python"
            )

    def started(self, words: Sequence[str], env: Mapping[str, str], python: Python) -> Answer:
        for name, value in env.items():
            if self._lists.get(name) != value:
                self.assigned(name, value, python)
        if any(WRAPPED in word for word in words):
            self.host.note("handover", ())
            return Answer(unknown("output"))
        command = self._at(python, tuple(words), env)
        missing = len(self.host.trace.missing)
        answer = self.shell.answer(command, python.context)
        del self.host.trace.missing[missing:]  # the program may have changed its folder
        return answer

    def _at(self, python: Python, words: tuple[str, ...], env: Mapping[str, str]) -> Command:
        here = python.here()
        span = here.span
        return Command(
            words=words,
            extents=((0, 0),) * len(words),
            script=Script(" ".join(words), lambda start, end: span),
            env=env,
            cwd=self.command.cwd,
            calls=(*self._lead, *python.calls),
        )

    @property
    def _lead(self) -> tuple[Call, ...]:
        is_file = self.command.script.name.endswith(".py")
        return () if is_file else (*self.command.calls, self.command.call("python"))

    def _place(self, python: Python, message: str) -> Chain:
        return self.host.chain((*self._lead, *python.calls), python.here().span, message)

    def assigned(self, name: str, value: str, python: Python) -> None:
        if self.host.is_gpu_list(name):
            self._lists[name] = value
            place = self._place(python, "fixes the GPUs")
            self.host.note_gpu_list(name, value, place, python.context)
            self.host.note("program", place)

    def wrote(self, path: str, text: str, python: Python) -> None:
        place, context = partial(self._place, python), python.context
        if path in self.host.written:
            self.host.write_runner_file(path, text, context, place, lambda _: bool(context.guards))
        else:
            self.host.write_file(absolute(self.command.cwd, path), text, True, context, place)

    def jumped(self, jump: Jump) -> None:
        self.host.jumped(jump)

    def lost(self, error: InputError, python: Python) -> None:
        """Record a gap, and assume that the code which was not followed computes."""
        why = Why.LIMIT_REACHED if isinstance(error, LimitReached) else Why.FAULT
        lead = self.host.chain(self._lead, error.span, "")
        self.host.trace.gaps.append(gap_at(lead, Reason(why, error.cause, error.span)))
        self._compute(None)

    def end(self) -> None:
        """Release the locks that the process still holds."""
        for fact in self.host.facts[self._first_fact :]:
            if isinstance(fact, Lock) and fact.action == "hold":
                self.host.closed(fact.path, self.shell)
