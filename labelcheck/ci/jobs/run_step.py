"""Follows one `run` step, or a job's container or variable, and returns its effects."""

import posixpath
from functools import partial

from labelcheck.analysis.facts import Chain, Context
from labelcheck.analysis.shell.builtins import SHELLS
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.ci.gpus.allocation.classifier import classify
from labelcheck.ci.gpus.commands import CommandHost
from labelcheck.ci.gpus.container_runs import note_selections
from labelcheck.ci.gpus.python.running import run_python_text
from labelcheck.ci.gpus.scripts import Inherited, as_called_from, summarise_script
from labelcheck.ci.gpus.state import Effects, JobState, WorkflowContext
from labelcheck.ci.gpus.step_host import StepHost
from labelcheck.ci.gpus.trace import GpuWork, QueueCall, gap_at
from labelcheck.ci.gpus.visibility import Container
from labelcheck.ci.model import ScriptInput
from labelcheck.files.yamlfile import Node
from labelcheck.reasons import Reason, Why
from labelcheck.unknowns import is_known


def follow_run_step(
    context: WorkflowContext,
    node: Node,
    step: ScriptInput,
    shell_setting: str,
    lead: Chain,
    state: JobState,
) -> Effects:
    """Follow the script in `node`. `lead` holds the steps that lead into its action."""
    script, env = step.script.located_in(node.source), step.env
    size = len(script.text) + sum(map(len, env.values()))
    context.charge(size // 2000 + len(env) // 16 + node.text.count("${{"), node)

    def follow(host: StepHost, shell: ShellInterpreter) -> None:
        shell.budget.spend(len(script.text) // 100)  # for parsing it
        words = [posixpath.basename(word) for word in shell_setting.split()]
        try:
            if not SHELLS.isdisjoint(words) or not is_known(shell_setting):
                shell.run(script)
            elif any(word.startswith("python") for word in words):
                shell.script = script
                command = Command(("python",), ((0, 0),), script, {}, step.cwd)
                run_python_text(host, script, command, shell)
            else:
                name = words[0] if words else "this shell"
                reason = Reason(Why.UNFOLLOWED_SHELL, name, script.locate(0, 0))
                host.trace.gaps.append(gap_at((), reason))
        finally:
            calls = _finish(host).trace.queue_calls
            calls[:] = map(with_spliced_expressions, calls)

    def with_spliced_expressions(call: QueueCall) -> QueueCall:
        find = partial(step.script.spliced_in, node.source)
        return call._replace(tasks=tuple(t._replace(spliced=find(t.command)) for t in call.tasks))

    variables = {name: ((value,),) for name, value in env.items()}
    given = Inherited((node, script.text, shell_setting), variables, step.cwd)
    host = CommandHost(context, state, ())
    effects = summarise_script(host, given, context.script_budget, script, follow)
    return as_called_from(effects, lead, state)


def follow_variable(
    context: WorkflowContext, name: str, value: str, chain: Chain, state: JobState
) -> Effects:
    """Return the effects of setting a list of GPUs under `env`."""
    host = StepHost(context, state, ())
    host.note_gpu_list(name, value, chain, Context())
    return _finish(host)


def follow_job_container(context: WorkflowContext, container: Container) -> Effects:
    host = StepHost(context, JobState(), ())
    note_selections(host, container, (container.start,), Context())
    if container.has_gpus:
        host.note("needs-gpu", (container.start,))
    return _finish(host)


def _finish(host: StepHost) -> Effects:
    """Classify a step's facts, and merge the readings of each command."""
    trace = host.trace
    trace.claims.extend(classify(host.facts))
    trace.work[:] = [
        work.under_condition() if work.container in trace.bare_containers else work
        for work in _one_reading_of_work(trace.work)
    ]
    trace.queue_calls[:] = _one_reading_of_calls(trace.queue_calls)
    trace.events[:] = dict.fromkeys(trace.events)
    return host.effects()


def _one_reading_of_work(readings: list[GpuWork]) -> list[GpuWork]:
    """Keep one reading of each command, preferring one that stays within its grant.

    A command is read once for each value of its variables, and is at fault only if all are.
    """
    by_place: dict[object, GpuWork] = {}
    for work in readings:
        key = (work.chain, work.needs, work.grant)
        kept = by_place.setdefault(key, work)
        # The default of `${LIST:-all}` has its own rule, and must not hide a fault here.
        if work.sees.falls_back or (
            work.sees.keeps_to_grant is not False and not kept.sees.falls_back
        ):
            by_place[key] = work
    return list(by_place.values())


def _one_reading_of_calls(calls: list[QueueCall]) -> list[QueueCall]:
    """Drop the faulty readings of a queue call that also has a valid one."""
    sound = {call.chain for call in calls if not call.mistakes}
    return [call for call in dict.fromkeys(calls) if not call.mistakes or call.chain not in sound]
