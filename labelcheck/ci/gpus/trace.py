"""Records of what a job does, each with the chain of calls that leads to it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

from labelcheck.analysis.facts import Chain
from labelcheck.ci.gpus.visibility import Visibility
from labelcheck.findings import Note
from labelcheck.knowledge.reasons import words_for
from labelcheck.reasons import Assumed, Assumption, Reason
from labelcheck.source import Span

PINS = "pins the GPU indices"  # the note on a place that sets a list of GPUs

ClaimKind = Literal["allocator", "lock", "poll", "pick", "pin"]

EventKind = Literal[
    "fallback",  # a container gets every GPU if its grant is unset
    "needs-gpu",  # a command only makes sense where there are GPUs
    "probe",  # a script looks at which GPUs its machine has
    "release",
    "handover",  # a wrapper starts the command that it was given
    "program",
    "no-gpu",  # a container that has no GPU runs a command that needs one
    "no-gpu-by-name",  # only the names of its image and its command suggest that need
    "zero-gpus",  # a container that asks for 0 GPUs runs a program
    "kills-containers",  # of every job on the host
    "kills-processes",
    "missing-script",
    "private-file",  # a task writes this path in its copy of the checkout
    "saved-file",  # it is put where it outlasts the task
    "read-file",
]


class Claim(NamedTuple):
    """GPUs that a job takes by its own means."""

    kind: ClaimKind
    chain: Chain
    detail: str = ""  # the allocator's name, or the setting that pins the indices
    gpus: int | None = None
    indices: tuple[str, ...] = ()
    script_path: str = ""  # of an allocator that the project holds
    monitors: frozenset[str] = frozenset()  # the programs and calls that a poll or a pick queries
    assumption: Assumption | None = None  # why it may not be about GPUs


class Task(NamedTuple):
    name: str
    ranks: int | None  # None where the files do not settle it
    chain: Chain
    spliced: tuple[Note, ...] = ()  # the expressions in its command that outsiders choose
    command: str = ""


class QueueCall(NamedTuple):
    chain: Chain
    tasks: tuple[Task, ...]
    mistakes: tuple[tuple[str, Chain], ...] = ()
    remote: bool = False  # its tasks may run on another machine


class Grant(NamedTuple):
    """The GPUs that the queue or an allocator script gave."""

    gpus: int | None
    chain: Chain
    remote: bool = False
    sets_one_variable: bool = False  # only the queue's own variable is set, and no visible list


class GpuWork(NamedTuple):
    """A GPU launcher, or a program in a container that has GPUs."""

    chain: Chain
    program: str
    needs: int | None
    grant: Grant | None
    container: Note | None  # where its container is started
    sees: Visibility
    assumption: Assumption | None  # that it runs as written, where that depends on a condition
    container_gpus: int | None = None  # as with `--gpus 2`
    if_amd: bool = False  # it has GPUs only if the host's are AMD cards
    wrapper_flag: str = ""  # the option with which its wrapper script takes a list of GPUs
    is_amd: bool = False  # its container is given AMD's compute device
    is_sandboxed: bool = False  # its container is Apptainer's
    container_has_all: bool = False  # whatever the process's own list selects
    may_never_run: bool = False  # it lies in a branch of a script that the files do not decide
    is_any_program: bool = False  # it is recorded only because its list of GPUs was unset
    if_needs_gpu: Assumption | None = None  # why the lack of a GPU may be no fault
    service: str = ""  # its container's Compose service, if any

    def under_condition(self) -> "GpuWork":
        """Return the work with the assumption that a condition around it holds."""
        return self._replace(assumption=Assumption(Assumed.CONDITIONAL_WORK))


class Event(NamedTuple):
    """Anything else that a rule looks for."""

    kind: EventKind
    chain: Chain
    detail: str = ""
    service: str = ""  # the Compose service of a container that lacks GPUs


class Gap(NamedTuple):
    """Something that could not be followed."""

    chain: Chain  # ends at the reason's place
    reason: Reason
    is_broken: bool  # it cannot be read at all, as opposed to not being found


def gap_at(lead: Chain, reason: Reason, is_broken: bool = False) -> Gap:
    """Return a gap at the reason's place, which is reached through the calls in `lead`."""
    return Gap(joined(*lead, Note(reason.span or Span(""), words_for(reason))), reason, is_broken)


class Trace(NamedTuple):
    """What a script, a step or a leg does. Its lists grow while that is being followed."""

    claims: list[Claim]
    queue_calls: list[QueueCall]
    work: list[GpuWork]
    missing: list[Event]  # calls of scripts that do not exist
    gaps: list[Gap]
    events: list[Event]
    bare_containers: set[Note]  # those that may be started without GPUs

    @classmethod
    def empty(cls) -> "Trace":
        return cls([], [], [], [], [], [], set())

    @property
    def acquisitions(self) -> list[Claim | QueueCall]:
        return [*(claim for claim in self.claims if claim.kind == "allocator"), *self.queue_calls]

    def all(self, *kinds: EventKind) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    def add_work(self, work: GpuWork) -> None:
        """Record work. After a gap, it assumes that the skipped code acquired no GPUs."""
        if self.gaps:
            work = work._replace(
                sees=work.sees._replace(assumption=Assumption(Assumed.GRANT_IN_GAP))
            )
        self.work.append(work)

    def extend(self, part: "Trace", is_conditional: bool, is_optional: bool) -> None:
        """Append a later trace. If that part is optional, drop its `needs-gpu` events."""
        self.claims.extend(part.claims)
        self.queue_calls.extend(part.queue_calls)
        for work in part.work:
            self.add_work(work.under_condition() if is_conditional else work)
        self.missing.extend(part.missing)
        self.gaps.extend(part.gaps)
        events = part.events
        self.events.extend([e for e in events if e.kind != "needs-gpu"] if is_optional else events)
        self.bare_containers.update(part.bare_containers)

    def behind(self, lead: Chain) -> "Trace":
        """Return a copy in which each chain begins with the calls in `lead`."""

        def led(items: Sequence[Placed]) -> list[Placed]:
            return [i._replace(chain=joined(*lead, *i.chain)) for i in items] if items else []

        calls = [
            call._replace(
                tasks=tuple(led(call.tasks)),
                mistakes=tuple((cause, joined(*lead, *chain)) for cause, chain in call.mistakes),
            )
            for call in self.queue_calls
        ]
        events = [
            Event(kind, joined(*lead, *chain), detail, service)
            for kind, chain, detail, service in self.events
        ]
        return Trace(
            led(self.claims),
            led(calls),
            led(self.work),
            led(self.missing),
            led(self.gaps),
            events,
            self.bare_containers,
        )


Placed = TypeVar("Placed", Claim, Task, QueueCall, GpuWork, Gap, Event)


def joined(*notes: Note) -> Chain:
    """Return a chain with one note for each line, keeping the deepest note of a line."""
    if len(notes) < 2:
        return notes
    lines: dict[tuple[object, ...], Note] = {}
    for note in notes:
        lines[note.span[:2]] = note
    return tuple(lines.values())
