"""Follows each step and script once for each distinct input that it really reads.

A script is followed separately from its caller, in a host of its own. Its effects name no place
outside the script, so any other leg of the workflow with the same input can reuse them.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from labelcheck import limits
from labelcheck.analysis.facts import Chain
from labelcheck.analysis.python.library import NeedsArguments
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.process import EVERY_VARIABLE, Shell
from labelcheck.analysis.shell.state import ARGUMENTS, OUTPUT, Possible
from labelcheck.ci.gpus.state import ByInput, Effects, JobState, Summary, T
from labelcheck.ci.gpus.step_host import WITHDRAWN, StepHost, is_one_of_several
from labelcheck.ci.gpus.trace import Grant, gap_at, joined
from labelcheck.errors import InputError
from labelcheck.findings import Note
from labelcheck.knowledge.tools import pattern, visible_variables
from labelcheck.limits import Budget, LimitReached
from labelcheck.reasons import Assumed, Assumption, Reason, Why
from labelcheck.source import Span
from labelcheck.unknowns import elided

STARTED = "<started>"  # among a shell's `reads`, once it has looked for a running container
_ALTERED = "<altered>"  # among a script's needs, if they include the checkout's `is_altered`
_OUTSIDE = Note(Span(""), "")  # stands for where the caller's container was started


class Inherited(NamedTuple):
    """Everything that a script can read, apart from the job's state."""

    key: Hashable  # the script itself
    variables: Mapping[str, Possible]
    cwd: str
    arguments: tuple[str, ...] = ()
    is_captured: bool = False

    def values_of(self, names: tuple[str, ...], state: JobState) -> Hashable:
        return (
            *map(self.variables.get, names),
            ARGUMENTS in names and self.arguments,
            EVERY_VARIABLE in names and tuple(self.variables.items()),
            STARTED in names and state.started,
            _ALTERED in names and state.checkout.is_altered,
        )

    def look_up(self, known: ByInput[T], state: JobState) -> T | None:
        for names, results in known.items():
            if found := results.get(self.values_of(names, state)):
                return found
        return None

    def store(self, known: ByInput[T], names: tuple[str, ...], state: JobState, result: T) -> None:
        known.setdefault(names, {})[self.values_of(names, state)] = result


Follow = Callable[[StepHost, ShellInterpreter], object]


def summarise_script(
    host: StepHost, given: Inherited, within: Budget, script: Script, follow: Follow
) -> Effects:
    """Return a script's effects, reusing those of an earlier call with the same inputs.

    Within a workflow, only the inputs that the effects depend on must agree. Another workflow's
    result is taken only if all that the script looked at agrees, so that it costs the same steps.
    """
    workflow = host.workflow
    state = host.state = _without_places(host.state)
    key = (
        given.key,
        given.cwd,
        given.is_captured,
        host.active,
        _with_alteration(state._replace(started=()) if state.started else state, False),
    )
    known = workflow.summaries.setdefault(key, {})
    calls = workflow.script_calls = workflow.script_calls + 1
    if effects := given.look_up(known, state):
        return effects
    if _can_skip(host, given, script):
        return host.effects()._replace(needs_host=True, needs=(EVERY_VARIABLE, ARGUMENTS))
    shared = workflow.shared.setdefault(key, {})
    if (found := given.look_up(shared, state)) and found.steps < within.left:
        effects = found.effects
        within.spend(found.steps)
        workflow.tree.recorder.current.parts.add(found.record)
    else:
        faults, spent = len(workflow.faults), within.spent
        steps = limits.HOSTED_STEPS if state.is_hosted else limits.SHELL_STEPS
        budget = Budget(steps, "one script", within)
        with workflow.tree.recorder.record() as record:
            effects, reads = _follow(host, budget, given, script, follow)
        # A script that calls no other costs the same in every workflow, whatever their order.
        if (calls, faults) == (workflow.script_calls, len(workflow.faults)) and within.left > 0:
            given.store(shared, reads, state, Summary(effects, record, within.spent - spent))
    given.store(known, effects.needs, state, effects)
    return effects


def _follow(
    host: StepHost, budget: Budget, given: Inherited, script: Script, follow: Follow
) -> tuple[Effects, tuple[str, ...]]:
    """Return a script's effects, and the names of all the inputs that it looked at.

    After a fault or past a limit, its trace ends in a gap.
    """
    state, shell = host.state, ShellInterpreter(host, {}, given.cwd)
    shell.budget = budget
    shell.inherit(given.variables, given.is_captured)
    lists = sorted(host.gpu_lists & given.variables.keys())
    host.inherited_lists = {name: shell.value(name) or "" for name in lists}
    if _may_probe(script.text):
        host.note("probe", ())
    needs_arguments = False
    try:
        follow(host, shell)
    except NeedsArguments:
        needs_arguments = True
    except InputError as error:
        reason = Reason(Why.LIMIT_REACHED, error.cause, script.locate(0, 0))
        if not isinstance(error, LimitReached):
            host.workflow.faults.append(error.note)
            reason = reason._replace(why=Why.FAULT)
        host.trace.gaps.append(gap_at((), reason, is_broken=True))
        host.update(grant=state.grant, container=state.container)
        shell.reads.update(shell.sources, [ARGUMENTS])  # any of them may have led there
    needs = shell.reads | host.gpu_lists | {WITHDRAWN}
    if host.uses_alteration:
        needs.add(_ALTERED)
    reads = needs.union(*shell.sources.values(), [ARGUMENTS])
    effects = host.effects()._replace(
        needs=tuple(sorted(reads if EVERY_VARIABLE in needs else shell.inputs_of(needs))),
        state=host.state._replace(started=host.state.started[len(state.started) :]),
        output=shell.state.variables.get(OUTPUT, ()),
        tests=shell.state.status,
        needs_arguments=needs_arguments,
    )
    return effects, tuple(sorted(reads))


@lru_cache(maxsize=256)
def _may_probe(text: str) -> bool:
    """Return whether a script may be finding out which GPUs its machine has."""
    signs = pattern("programs", "probed").finditer(text)
    is_probing = pattern("programs", "probing").search
    return any(is_probing(text, max(0, sign.start() - 100), sign.end() + 50) for sign in signs)


def _can_skip(host: StepHost, given: Inherited, script: Script) -> bool:
    state = host.state
    if not state.is_hosted or given.is_captured or state.grant or state.container or state.started:
        return False
    values = (text for possible in given.variables.values() for each in possible for text in each)
    return not host.workflow.screen.may_matter("\n".join((script.text, *given.arguments, *values)))


def _without_places(state: JobState) -> JobState:
    """Return the state without the places of its grant and container, which vary by caller."""
    grant, container = state.grant, state.container
    if not grant and (not container or (container.start is _OUTSIDE and not container.env)):
        return state
    if container:  # its other variables are among the script's own
        lists = tuple(each for each in container.env if each[0] in visible_variables())
        # The image matters only where it gets no GPUs, for whether its name mentions them.
        word = not container.has_gpus and pattern("containers", "gpu_words").search(container.image)
        container = container._replace(start=_OUTSIDE, image=word[0] if word else "", env=lists)
    return state._replace(grant=grant and grant._replace(chain=()), container=container)


def _with_alteration(state: JobState, is_altered: bool) -> JobState:
    if state.checkout.is_altered == is_altered:
        return state
    return state._replace(checkout=state.checkout._replace(is_altered=is_altered))


def as_called_from(effects: Effects, lead: Chain, before: JobState) -> Effects:
    """Return a script's effects with the places of a caller at `lead` filled in."""

    def grant_of(grant: Grant | None) -> Grant | None:
        if grant and grant.chain:
            return grant._replace(chain=joined(*lead, *grant.chain))
        return grant and before.grant

    outer = before.container.start if before.container else None
    trace = effects.trace.behind(lead)
    for at, work in enumerate(trace.work):
        container = outer if work.container == _OUTSIDE else work.container
        trace.work[at] = work._replace(grant=grant_of(work.grant), container=container)
    own = effects.state
    state = JobState(grant_of(own.grant), before.container, before.started + own.started, *own[3:])
    if _ALTERED not in effects.needs:
        state = _with_alteration(state, before.checkout.is_altered)
    return Effects(trace, effects.facts, state, *effects[3:])


def call_script(
    host: StepHost, script: Script, command: Command, shell: Shell, follow: Follow
) -> bool:
    """Follow one of the project's scripts as a child of `command`.

    Return False, and record nothing, if it cannot be followed without its real arguments.
    """
    if host.active.count(script.name) > 1 or len(host.active) >= limits.CALL_DEPTH:
        host.gap(command, Why.CALLS_ITSELF, command.program, is_broken=True)
        return True
    state = host.state._replace(is_obscured=host.state.is_obscured or bool(host.trace.gaps))
    key, variables = (script.name, command.stdin), shell.exports(command)
    given = Inherited(key, variables, command.cwd, command.args, shell.is_captured)
    child = type(host)(host.workflow, state, (*host.active, script.name))
    effects = summarise_script(child, given, shell.budget, script, follow)
    shell.reads.update([name for name in effects.needs if name != ARGUMENTS])
    if effects.needs_arguments:
        return False
    shell.budget.spend(1 + (len(effects.facts) + len(effects.trace.events)) // 4)

    lead = host.chain_to(command, f"calls {elided(command.program)}")
    effects = as_called_from(effects, lead, host.state)
    host.state = effects.state._replace(is_obscured=host.state.is_obscured)
    host.needs_host |= effects.needs_host
    trace = effects.trace
    flag = pattern("programs", "list_options").search(script.text) if trace.work else None
    for at, work in enumerate(trace.work):
        if shell.guarded and not work.container:
            work = work.under_condition()._replace(may_never_run=True)
        if shell.in_condition:
            work = work._replace(if_needs_gpu=Assumption(Assumed.FAILURE_IS_UNWANTED, work.program))
        if flag and flag[1] not in command.args:
            work = work._replace(wrapper_flag=work.wrapper_flag or flag[1])
        trace.work[at] = work
    host.trace.extend(trace, shell.guarded, shell.guarded or shell.in_condition)
    host.adopt(effects.facts, lead, shell.context)
    for path, values in effects.written.items():
        for name, value in values.items():
            host.export(path, name, value, shell.context, partial(is_one_of_several, shell))
    shell.print_one_of(effects.output)
    shell.state.status = effects.tests
    return True
