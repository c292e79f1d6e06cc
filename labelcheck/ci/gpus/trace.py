"""What a job was seen to do, each thing with the chain of calls that leads to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

from labelcheck.analysis.facts import Chain
from labelcheck.ci.gpus.visibility import Visibility
from labelcheck.findings import Note

ClaimKind = Literal["allocator", "lock", "poll", "pick", "pin"]

EventKind = Literal[
    "fallback",  # a container gets every GPU if its grant is unset
    "sign",  # a command only makes sense where there are GPUs
    "release",
    "handover",  # a wrapper starts the command that it was given
    "program",
    "no-gpu",  # a container seems meant for a GPU, and is given none
    "host-wide-kill",
    "private-file",  # a task writes this path in its copy of the checkout
    "saved-file",  # it is put where it outlasts the task
    "read-file",
]


class Claim(NamedTuple):
    """GPUs that a job takes by its own means."""

    kind: ClaimKind
    chain: Chain
    detail: str = ""  # the allocator's name, or the setting that fixes the indices
    gpus: int | None = None
    indices: tuple[str, ...] = ()
    script_path: str = ""  # of an allocator that the project holds
    script: str = ""  # its text
    monitors: frozenset[str] = frozenset()  # the programs and calls that a poll or a pick asks
    is_vague: bool = False  # a lock on a "device", which may be a board or a phone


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
    sets_one_variable: bool = False  # the queue's own, and no visible list


class Work(NamedTuple):
    """A GPU launcher, or a program in a container that has GPUs."""

    chain: Chain
    program: str
    needs: int | None
    grant: Grant | None
    container: Note | None  # where its container is started
    sees: Visibility
    guarded: bool  # under a condition that may be what keeps it off CPU runners
    is_undecided: bool = False  # a launcher in a branch of a script that may never be taken
    follows_gap: bool = False  # something that could not be followed may have got it GPUs
    container_gpus: int | None = None  # as with `--gpus 2`
    if_amd: bool = False  # it has GPUs only on a host with AMD's
    wrapper_flag: str = ""  # the option with which its wrapper script takes a list of GPUs


class Event(NamedTuple):
    """Something else that a rule looks for."""

    kind: EventKind
    chain: Chain
    detail: str = ""


class Missing(NamedTuple):
    chain: Chain
    path: str


class Gap(NamedTuple):
    """Something that could not be followed. The last link of the chain says why."""

    chain: Chain
    broken: bool = False  # it cannot be read at all, as opposed to not being found
    is_limit: bool = False


@dataclass
class Trace:
    claims: list[Claim] = field(default_factory=list)
    queue_calls: list[QueueCall] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    bare_containers: set[Note] = field(default_factory=set)  # may be started without GPUs
    needs_host: bool = False  # it runs something that another machine might not do as well
    releases_always: bool = False
    unreleased: list[Claim | QueueCall] = field(default_factory=list)  # by any `always()` step

    @property
    def acquisitions(self) -> list[Claim | QueueCall]:
        return [*(claim for claim in self.claims if claim.kind == "allocator"), *self.queue_calls]

    def all(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    def extend(self, part: "Trace", guarded: bool = False, is_optional: bool = False) -> None:
        self.claims += part.claims
        self.queue_calls += part.queue_calls
        for work in part.work:
            follows_gap = work.follows_gap or bool(self.gaps)
            self.work.append(
                work._replace(guarded=guarded or work.guarded, follows_gap=follows_gap)
            )
        self.missing += part.missing
        self.gaps += part.gaps
        self.events += [each for each in part.events if not is_optional or each.kind != "sign"]
        self.bare_containers |= part.bare_containers
        self.needs_host |= part.needs_host
        self.unreleased += part.acquisitions

    def behind(self, lead: Chain) -> "Trace":
        """The same, as reached through the calls in `lead`."""

        def led(items: Iterable[Placed]) -> list[Placed]:
            return [item._replace(chain=joined(*lead, *item.chain)) for item in items]

        calls = [
            call._replace(
                tasks=tuple(led(call.tasks)),
                mistakes=tuple((cause, joined(*lead, *chain)) for cause, chain in call.mistakes),
            )
            for call in self.queue_calls
        ]
        return replace(
            self,
            claims=led(self.claims),
            queue_calls=led(calls),
            work=led(self.work),
            missing=led(self.missing),
            gaps=led(self.gaps),
            events=led(self.events),
        )


Placed = TypeVar("Placed", Claim, Task, QueueCall, Work, Missing, Gap, Event)


def joined(*notes: Note) -> Chain:
    """A chain with one link for each line. The deeper link of a line is the one that is kept."""
    lines: dict[tuple[str, int], Note] = {}
    for note in notes:
        lines[note.span.path, note.span.line] = note
    return tuple(lines.values())
