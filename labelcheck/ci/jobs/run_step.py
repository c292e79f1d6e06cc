"""Follows one `run` step, and boils what it does down to a trace."""

import posixpath
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import Chain, Context
from labelcheck.analysis.shell.builtins import SHELLS
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.interpreter import Interpreter
from labelcheck.ci.gpus.allocation.classifier import classify
from labelcheck.ci.gpus.commands import CommandHost
from labelcheck.ci.gpus.containers.flags import Container
from labelcheck.ci.gpus.containers.running import describe
from labelcheck.ci.gpus.python.running import run_python_text
from labelcheck.ci.gpus.scripts import Input, placed, summarise_script
from labelcheck.ci.gpus.state import ENV_FILE, OUTPUT_FILE, JobState, ProjectContext
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import Gap, QueueCall, Trace, Work
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.scalars import ExpandedScript
from labelcheck.limits import Budget, LimitReached
from labelcheck.unknowns import is_known


class StepRun(NamedTuple):
    """All but its text that decides what a step does."""

    shell: str
    env: Mapping[str, str]
    cwd: str
    lead: Chain  # the steps that lead into this step's action
    state: JobState


class StepResult(NamedTuple):
    trace: Trace
    state: JobState
    exports: dict[str, str]
    outputs: dict[str, str]


class StepAnalyzer:
    def __init__(self, project: ProjectContext) -> None:
        self.project = project
        self.begin_workflow()

    def begin_workflow(self) -> None:
        """Each workflow has the whole of both limits."""
        self.budget = Budget(limits.WORKFLOW_STEPS, "one workflow")
        self.script_budget = Budget(limits.WORKFLOW_SCRIPT_STEPS, "one workflow's scripts")

    def spend(self, work: int, node: Node) -> None:
        try:
            self.budget.spend(work)
        except LimitReached as error:
            raise LimitReached(node.span, error.cause) from None

    def run(self, text: ExpandedScript, run: StepRun) -> StepResult:
        size = len(text.text) + sum(map(len, run.env.values()))
        self.spend(size // 2000 + len(run.env) // 16 + text.node.text.count("${{"), text.node)
        given = Input(
            key=(id(text.node), text.text, run.shell),
            variables={name: ((value,),) for name, value in run.env.items()},
            cwd=run.cwd,
            state=run.state,
        )
        new_host = partial(CommandHost, self.project, active=())
        follow = partial(self._follow, text, run)
        effects, _ = summarise_script(
            new_host, self.project, given, self.script_budget, text.script, follow
        )
        trace, state = placed(effects, run.lead, run.state)
        return StepResult(trace, state, effects.written[ENV_FILE], effects.written[OUTPUT_FILE])

    def variable(self, name: str, value: str, chain: Chain, state: JobState) -> Trace:
        """What a visible list under `env` amounts to."""
        host = StepHost(self.project, state, ())
        host.list_gpus(name, value, chain, Context())
        return _finish(host)

    def job_container(self, container: Container) -> Trace:
        host = StepHost(self.project, JobState(), ())
        describe(host, container, (container.start,), Context())
        if container.has_gpus:
            host.note("sign", (container.start,))
        return _finish(host)

    def _follow(
        self, text: ExpandedScript, run: StepRun, host: StepHost, shell: Interpreter
    ) -> None:
        self.spend(len(text.text) // 100, text.node)  # for parsing it
        words = [posixpath.basename(word) for word in run.shell.split()]
        try:
            if not SHELLS.isdisjoint(words) or not is_known(run.shell):
                shell.run(text.script)
            elif any(word.startswith("python") for word in words):
                shell.script = text.script
                command = Command(("python",), ((0, 0),), text.script, {}, run.cwd)
                run_python_text(host, text.script, command, shell)
            else:
                cause = f"{words[0] if words else 'this shell'} is not followed"
                host.trace.gaps.append(Gap((Note(text.locate(0, 0), cause),)))
        finally:
            _finish(host)
            host.trace.queue_calls = [_with_spliced(call, text) for call in host.trace.queue_calls]


def _finish(host: StepHost) -> Trace:
    trace = host.trace
    trace.claims += classify(host.facts)
    trace.work = [
        work._replace(guarded=True) if work.container in trace.bare_containers else work
        for work in _one_reading_of_work(trace.work)
    ]
    trace.queue_calls = _one_reading_of_calls(trace.queue_calls)
    trace.events = list(dict.fromkeys(trace.events))
    return trace


def _with_spliced(call: QueueCall, text: ExpandedScript) -> QueueCall:
    tasks = (task._replace(spliced=text.spliced_in(task.command)) for task in call.tasks)
    return call._replace(tasks=tuple(tasks))


def _one_reading_of_work(readings: list[Work]) -> list[Work]:
    """A command is seen once for each value of its variables. It is at fault only if all are."""
    by_place: dict[object, Work] = {}
    for work in readings:
        key = (work.chain, work.needs, work.grant)
        kept = by_place.setdefault(key, work)
        # The default of `${LIST:-all}` has a rule of its own, and excuses nothing here.
        if work.sees.falls_back or (
            work.sees.keeps_to_grant is not False and not kept.sees.falls_back
        ):
            by_place[key] = work
    return list(by_place.values())


def _one_reading_of_calls(calls: list[QueueCall]) -> list[QueueCall]:
    """Likewise, a mistake counts only if every reading of the call has one."""
    sound = {call.chain for call in calls if not call.mistakes}
    return [call for call in dict.fromkeys(calls) if not call.mistakes or call.chain not in sound]
