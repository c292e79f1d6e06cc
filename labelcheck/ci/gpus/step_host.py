"""The shell's host for a script in a job: it supplies files and state, and records a trace."""

import posixpath
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from typing import Any

from labelcheck.analysis.facts import (
    NO_TESTS,
    Answer,
    Chain,
    Context,
    Fact,
    Guard,
    Jump,
    Kill,
    Lock,
    Run,
    Sleep,
    Tests,
    WatchedValue,
    taints_of,
)
from labelcheck.analysis.scripts import Call
from labelcheck.analysis.shell.commands import Command
from labelcheck.analysis.shell.process import Reports, Shell
from labelcheck.analysis.shell.state import NOCLOBBER
from labelcheck.analysis.shell.workspace import WorkspaceHost
from labelcheck.ci.gpus.allocation.classifier import host_wide_kill
from labelcheck.ci.gpus.allocation.recognition import Where, has_load, recognise
from labelcheck.ci.gpus.checkout import is_scratch
from labelcheck.ci.gpus.state import ENV_FILE, OUTPUT_FILE, Effects, JobState, WorkflowContext
from labelcheck.ci.gpus.trace import PINS, Event, EventKind, Trace, gap_at, joined
from labelcheck.ci.gpus.visibility import (
    DEFAULTS_TO_ALL,
    GRANTED,
    UNREAD,
    Container,
    mentions_grant,
)
from labelcheck.errors import InputError
from labelcheck.files.text import NotText
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.values import FALLS_BACK
from labelcheck.knowledge.tools import may_allocate, pattern, visible_variables
from labelcheck.reasons import Reason, Why
from labelcheck.source import Span
from labelcheck.unknowns import as_pattern, derived, elided, is_known, taints, unknown

WITHDRAWN = "<withdrawn>"  # a variable that names a list which held a grant, and was unset


class StepHost(WorkspaceHost):
    def __init__(self, workflow: WorkflowContext, state: JobState, active: tuple[str, ...]) -> None:
        super().__init__(workflow.tree)
        self.workflow = workflow
        self.gpu_lists = _gpu_lists(workflow.queue.devices)
        self.state = state
        self.active = active  # the scripts that lead here
        self.trace = Trace.empty()
        self.needs_host = False
        self.uses_alteration = False  # whether it has read or set the checkout's `is_altered`
        self.facts: list[Fact] = []
        self.written: dict[str, dict[str, str]] = {ENV_FILE: {}, OUTPUT_FILE: {}}
        self.inherited_lists: dict[str, str] = {}
        self.histories = workflow.histories
        self._exports = 0  # how many values have been passed to later steps

    def effects(self) -> Effects:
        return Effects(self.trace, self.facts, self.state, self.written, self.needs_host)

    def update(self, **changes: object) -> None:
        self.state = self.state._replace(**changes)  # type: ignore[arg-type]

    @contextmanager
    def inside(self, container: Container | None) -> Iterator[None]:
        outer = self.state.container
        self.update(container=container)
        yield
        self.update(container=outer)

    @property
    def hides_other_gpus(self) -> bool:
        """Whether a scheduler or a container hides other GPUs, so that indices are local."""
        grant, container = self.state.grant, self.state.container
        return bool((grant and grant.remote) or (container and container.is_isolated))

    def chain(self, calls: Sequence[Call], span: Span, message: str) -> Chain:
        return joined(*map(_calling, calls), Note(span, message))

    def chain_to(self, command: Command, message: str) -> Chain:
        return self.chain(command.calls, command.span, message)

    def note(self, kind: EventKind, chain: Chain, detail: str = "") -> None:
        self.trace.events.append(Event(kind, chain, detail))

    def gap(self, command: Command, why: Why, subject: str = "", is_broken: bool = False) -> None:
        reason = Reason(why, subject, command.span)
        self.trace.gaps.append(gap_at(self.chain_to(command, ""), reason, is_broken))

    def note_run(self, run: Run, place: Where) -> Answer | None:
        """Record the facts of a program or a library call, and return its answer."""
        found = recognise(run, place)
        if found is None:
            return None
        # Within a grant, a wait or a lock only divides GPUs that the job already has.
        is_confined = self.state.grant or self.hides_other_gpus
        for fact in found.facts:
            self.needs_host |= not isinstance(fact, Sleep)
            if isinstance(fact, WatchedValue):
                self.note_gpu_list(fact.name, fact.value, fact.place, fact.context)
            elif not (is_confined and isinstance(fact, Sleep | Lock)):
                self.add_fact(fact)
        has_lock = any(isinstance(fact, Lock) for fact in found.facts)
        return None if is_confined and has_lock else found.answer

    def add_fact(self, fact: Fact) -> None:
        self.facts.append(fact)
        if isinstance(fact, Kill) and (event := host_wide_kill(fact, bool(self.state.container))):
            self.trace.events.append(event)

    def is_gpu_list(self, name: str) -> bool:
        return name in self.gpu_lists

    def note_gpu_list(self, name: str, value: str, chain: Chain, context: Context) -> None:
        """Record that a list of GPUs is given to a variable or a flag."""
        self.needs_host = True
        if UNREAD in value and not self.state.grant:
            self.trace.gaps.append(gap_at(chain, Reason(Why.UNREAD_CHOICE, span=chain[-1].span)))
        if not self.hides_other_gpus and self.inherited_lists.get(name) != value:
            self.facts.append(WatchedValue(chain, context, name, value))

    def write_file(
        self, path: str, text: str, appends: bool, context: Context, place: Where
    ) -> None:
        """Record text that shell or Python writes to a file other than the runner's own."""
        path = posixpath.normpath(path)
        self.needs_host |= not is_scratch(path)
        files = dict(self.state.files)
        earlier = files.pop(path, "")
        marks = taints(text + earlier if appends else text)
        if marks and not path.startswith("/dev/"):
            files[path] = marks
        checkout = self.state.checkout.with_made(self.name_of(path))
        if marks or earlier or checkout is not self.state.checkout:
            self.update(checkout=checkout, files=frozenset(files.items()))
        self.note_created(path, place)
        if has_load(text) and "/dev/" not in path:
            for name, value in _assignments(text):
                if self.is_gpu_list(name := name.removeprefix("export ")):
                    self.note_gpu_list(name, value, place(PINS), context)

    def note_created(self, path: str, place: Where) -> None:
        """Record that a file or a folder is created, inside or outside a task's own copy."""
        name = self.name_of(path)
        if name is None or self.tree.exists(name):
            return
        if self.is_private(path):
            self.note("private-file", place("written in the task's own copy"), name)
            self.update(has_private_files=True)
        elif self.state.has_private_files or self.state.grant:
            self.note("saved-file", (), name)

    def write_runner_file(
        self, path: str, text: str, context: Context, place: Where, is_open: Callable[[bool], bool]
    ) -> None:
        for name, value in _assignments(text):
            if path == ENV_FILE and self.is_gpu_list(name):
                self.note_gpu_list(name, value, place(PINS), context)
            self.export(path, name, value, context, is_open)

    def export(
        self, path: str, name: str, value: str, context: Context, is_open: Callable[[bool], bool]
    ) -> None:
        """Pass a value to later steps. `is_open(differs)` says whether it is one of several."""
        values = self.written[path]
        self._exports += 1
        deciding = taints("".join(test.data for guard in context.guards for test in guard.tests))
        if is_open(values.get(name, value) != value):
            value = derived(name, values.get(name, ""), value, deciding)
        values[name] = value

    def is_private(self, path: str) -> bool:
        return self.state.checkout.is_private(path, self.state.container)

    def name_of(self, path: str) -> str | None:
        return self.state.checkout.name_of(path, self.state.container)

    # The remaining methods implement the `ShellHost`.

    def situation(self) -> Hashable:
        trace, lists = self.trace, tuple(self.inherited_lists.items())
        flags = bool(trace.gaps), self.uses_alteration
        return self.state, self.active, lists, flags, frozenset(trace.bare_containers)

    def reports_of(self, command: Command, follow: Callable[[], None]) -> Reports | None:
        def progress() -> object:
            """Return what changes with effects that depend on the workflow's earlier steps."""
            workflow = self.workflow
            return (
                self._exports,
                len(self.trace.claims),
                workflow.script_calls,
                len(workflow.faults),
            )

        before, sizes = progress(), [len(each) for each in self._lists()]
        were_bare = frozenset(self.trace.bare_containers)
        earlier, needed_host, self.needs_host = self.state, self.needs_host, False
        try:
            with self.tree.recorder.record() as record:
                follow()
        finally:
            needs_host, self.needs_host = self.needs_host, self.needs_host or needed_host
        added = [each[size:] for each, size in zip(self._lists(), sizes, strict=True)]
        facts, queue_calls, work, *notes = added
        state, bare = self.state, self.trace.bare_containers - were_bare
        uses_alteration = self.uses_alteration
        chains = [*(fact.place for fact in facts), *(each.chain for part in notes for each in part)]
        lead = _lead_into(command) if any(chains) else ()
        has_acquired = (state.started, state.grant) != (earlier.started, earlier.grant)
        # These hold other places than their own chain, and `repeat` does not move those.
        needs_callers = bool(queue_calls or work or bare or has_acquired)
        needs_callers |= any(chain and chain[: len(lead)] != lead for chain in chains)

        def repeat(host: StepHost, again: Command, move: Callable[[Fact], Fact]) -> None:
            parts = [list(map(move, facts)), queue_calls, work, *notes]
            if lead and (new_lead := _lead_into(again)) != lead:

                def moved(chain: Chain) -> Chain:
                    return chain and joined(*new_lead, *chain[len(lead) :])

                for fact in parts[0]:
                    fact.place = moved(fact.place)
                parts[3:] = [[e._replace(chain=moved(e.chain)) for e in part] for part in notes]
            for whole, part in zip(host._lists(), parts, strict=True):
                whole.extend(part)
            host.trace.bare_containers.update(bare)
            host.state, host.needs_host = state, host.needs_host or needs_host
            host.uses_alteration = uses_alteration
            host.tree.recorder.current.parts.add(record)

        reports = Reports(repeat, needs_callers, self.gpu_lists | {WITHDRAWN})
        return reports if progress() == before else None

    def _lists(self) -> list[list[Any]]:
        trace = self.trace
        return [
            self.facts,
            trace.queue_calls,
            trace.work,
            trace.missing,
            trace.gaps,
            trace.events,
        ]

    def exists(self, path: str) -> bool | None:
        name = self.name_of(path)
        if name is None:
            return None
        if self.tree.exists(name):
            return True
        is_lacking = name.endswith((".sh", ".py")) and self.state.checkout.lacks(name, self.tree)
        return False if is_lacking and not self._may_see_other_files else None

    @property
    def _may_see_other_files(self) -> bool:
        """Whether the workspace was changed, or the commands run in an image's own folder."""
        self.uses_alteration = True
        folder = self.state.container.workdir if self.state.container else ""
        return self.state.checkout.is_altered or bool(folder and self.name_of(folder) is None)

    def contents(self, path: str) -> str:
        return derived("stdin", path, dict(self.state.files).get(posixpath.normpath(path), ""))

    def missing(self, command: Command, path: str) -> None:
        name = self.name_of(path)
        if name and self.state.checkout.lacks(name, self.tree):
            if not self._may_see_other_files:
                chain = self.chain_to(command, "calls it")
                self.trace.missing.append(Event("missing-script", chain, name))
            self.gap(command, Why.MISSING_SCRIPT)
        elif name and self.tree.exists(name) and not self.tree.is_folder(name):
            self._unreadable(command, name)
        elif may_allocate(command.program):
            self.gap(command, Why.UNSEEN_ALLOCATOR)
        elif (
            not is_known(command.words[0])
            and as_pattern(path).endswith(("*", ".sh"))
            and not pattern("programs", "environment_scripts").search(path)
        ):
            self.gap(command, Why.UNSETTLED_SCRIPT)

    def _unreadable(self, command: Command, name: str) -> None:
        try:
            self.tree.read(name)
        except InputError as error:
            is_script = name.endswith((".sh", ".bash", ".py"))
            if is_script and self.tree.exists(name) and not isinstance(error, NotText):
                self.workflow.faults.append(error.note)
            self.gap(command, Why.FAULT, f"{name}: {error.cause}", is_broken=True)

    def lost(self, span: Span, cause: str, shell: Shell) -> None:
        lead = self.chain(shell.calls, span, "")
        self.trace.gaps.append(gap_at(lead, Reason(Why.FAULT, cause, span), is_broken=True))

    def jumped(self, jump: Jump) -> None:
        if any(taints_of(guard.tests) for guard in jump.context.guards):
            self.facts.append(jump)

    def probed(self, path: str, shell: Shell) -> Tests:
        self.needs_host |= not is_scratch(path)
        answer = self.note_run(Run("<probe>", (path,), shell.context), partial(self._here, shell))
        return answer.tests if answer else NO_TESTS

    def closed(self, path: str, shell: Shell) -> None:
        self.note_run(Run("<close>", (path,), shell.context), partial(self._here, shell))

    def _here(self, shell: Shell, message: str) -> Chain:
        return self.chain(shell.calls, shell.script.locate(*shell.extent), message)

    def defaulted(self, name: str, value: str, default: str) -> str:
        if default != "all":
            return value
        is_grant = self.is_gpu_list(name) or GRANTED in value or "DEVICES" in name.upper()
        return value + (FALLS_BACK if is_grant else DEFAULTS_TO_ALL)

    watches = is_gpu_list

    def assigned(self, name: str, value: str, place: Call, shell: Shell) -> None:
        if value == "all" and shell.guarded:  # as under `if [ -z "$NAME" ]`
            shell.assign(name, unknown(name) + FALLS_BACK)
        if name in shell.state.exported or not is_known(value):  # else no program sees it
            chain = self.chain(shell.calls, place.span, PINS)
            self.note_gpu_list(name, value, chain, shell.context)

    def unset(self, name: str, shell: Shell) -> dict[str, str]:
        if name not in visible_variables() or shell.guarded:
            return {}
        is_inherited = name not in shell.state.variables and not self.state.grant
        return {WITHDRAWN: name} if is_inherited or mentions_grant(shell.value(name) or "") else {}

    def wrote(self, path: str, text: str, appends: bool, shell: Shell) -> None:
        place, context = partial(self._here, shell), shell.context
        if path == "/dev/null":
            return
        if path in self.written:
            self.write_runner_file(path, text, context, place, partial(is_one_of_several, shell))
            return
        is_exclusive = not appends and shell.value(NOCLOBBER)
        self.note_run(Run("<create>" if is_exclusive else "<write>", (path,), context), place)
        self.write_file(path, text, appends, context, place)

    def adopt(self, facts: Sequence[Fact], lead: Chain, outer: Context) -> None:
        """Add the facts of a script that was called at `lead`."""
        for fact in facts:
            inner = fact.context
            guards = (*outer.guards, *(_within(guard, outer) for guard in inner.guards))
            context = Context(outer.loops + inner.loops, guards, outer.is_tested or inner.is_tested)
            place = fact.place and joined(*lead, *fact.place)
            self.facts.append(replace(fact, place=place, context=context))


def is_one_of_several(shell: Shell, differs: bool) -> bool:
    """Return whether a value written here is only one of several that later steps may see."""
    return shell.guarded or (differs and not shell.certain)


@cache
def _gpu_lists(own: str) -> frozenset[str]:
    """Return the variables that list GPUs, given the queue's `own`."""
    prefixes = ("", "APPTAINERENV_", "SINGULARITYENV_")
    return frozenset({own, *(prefix + name for prefix in prefixes for name in visible_variables())})


def _within(guard: Guard, outer: Context) -> Guard:
    return replace(guard, loops=outer.loops + guard.loops) if outer.loops else guard


def _lead_into(command: Command) -> Chain:
    """Return the start of each chain that leads into the function that `command` calls."""
    return joined(*map(_calling, (*command.calls, command.call(command.words[0]))))


def _calling(call: Call) -> Note:
    callee = elided(call.callee).rpartition("/")[2]
    is_own = callee == call.script.name.rpartition("/")[2]
    return Note(call.span, "runs a command" if is_own else f"calls {callee}")


def _assignments(text: str) -> list[tuple[str, str]]:
    """Return the `NAME=value` and `NAME<<END` entries of a runner's file."""
    found = []
    lines = iter(text.split("\n"))
    for line in lines:
        name, equals, value = line.partition("=")
        if "<<" in name:
            name, _, end = line.partition("<<")
            body = "\n".join(takewhile(end.__ne__, lines))
            found.append((name, body if is_known(body) else derived(name, body)))
        elif equals:
            found.append((name, value))
    return found
