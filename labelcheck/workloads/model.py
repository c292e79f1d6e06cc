"""A place where work asks for hardware, on any platform."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from labelcheck.findings import BlindSpot, Note, Problem
from labelcheck.formats.build import Build, Written
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.formats.ignores import Ignore
from labelcheck.formats.launch import Launch
from labelcheck.grouping import grouped
from labelcheck.images.facts import ImageFacts
from labelcheck.knowledge.bases import Hardware, Verdict
from labelcheck.knowledge.routing import Queue
from labelcheck.reasons import Assumption, Reason, Why
from labelcheck.source import Span
from labelcheck.workers.manifest.memory import POLICIES, MemoryPlan, Policy, attempts
from labelcheck.workers.manifest.rows import Row
from labelcheck.workers.model import Purpose


class WorkloadKind(NamedTuple):
    """What the rules and the reports need to know about a platform."""

    name: str
    noun: str  # what messages call one of its workloads
    # A request to paste, by the image's GPU stack. "CUDA" is the default.
    example_requests: Mapping[str, str] = MappingProxyType({})
    terms: Mapping[str, str] = MappingProxyType({})  # its own names for the manifest's columns
    is_container: bool = True  # its image decides whether its request is right
    asks_for_gpus: bool = True  # False if its GPUs and its software are not read
    runs_on_docker: bool = False  # the host's default runtime may give it a GPU

    def request_to_paste(self, platform: str = "") -> str:
        """Return an example request, indented for the end of a cure."""
        request = self.example_requests.get(platform) or self.example_requests.get("CUDA", "")
        return "".join(f"\n  {line}" for line in request.splitlines())


class Software(NamedTuple):
    """What a workload runs, as far as the project or the tables know it."""

    hardware: Hardware = "unknown"
    reasons: tuple[Note, ...] = ()
    platform: str = ""  # such as CUDA or ROCm, where that is known
    builds: tuple[Build, ...] = ()  # the project's own
    evidence: tuple[ImageFacts, ...] = ()
    named_for: Queue | None = None  # what the words in its tag, target or file name say
    is_declared: bool = False  # the configuration says that it is for a GPU
    is_gpu_server: bool = False  # the image's own program cannot start without a GPU


class Signs(NamedTuple):
    """What a container's other settings say about its need for a GPU."""

    demand: Note | None = None  # its command or environment requires one
    expectation: Note | None = None  # its file, name, variables or node are for GPUs
    statement: Note | None = None  # the expectation, where its own name or its file's states it
    selection: Note | None = None  # a variable that picks some of the GPUs which it can see
    server: Note | None = None  # its command starts a server that needs a GPU, if built for one
    has_arguments: bool = False  # for the image's own program
    is_in_cpu_file: bool = False
    only_builds: bool = False  # it has settings for building an image, and none for running it
    has_command: bool = False


class Need(NamedTuple):
    """Why a workload that asks for no GPU should have one."""

    phrase: str  # completes a sentence about the workload
    notes: tuple[Note, ...]
    assumption: Assumption | None = None


class Workload(NamedTuple):
    kind: WorkloadKind
    name: str
    span: Span
    group: tuple[str, ...] = ()  # shared by workloads that are deployed together
    places: Mapping[str, Span] = MappingProxyType({})  # of the values below, by manifest column
    settings: Mapping[str, list[str]] = MappingProxyType({})  # to compare it with its siblings

    image: Written | None = None
    build: Build | None = None  # if it builds its own image
    software: Software = Software()
    signs: Signs = Signs()
    launches: tuple[Launch, ...] = ()  # one for each deployment that has the container
    is_patch: bool = False  # it only changes a container that is written elsewhere
    values: tuple[Note, ...] = ()  # the values files, if it comes from a chart
    if_incomplete: Assumption | None = None  # under which those files are all of its values

    need: Need | None = None
    if_unused: Assumption | None = None  # under which its image cannot use the GPU that it holds
    request: GpuRequest | None = None
    request_faults: tuple[Problem, ...] = ()
    # Why it may not need a request or, if it has one, why a CPU image may still use the GPU.
    exemption: Reason | None = None
    unsettled: Reason | None = None  # why the files do not show what it asks for
    accelerator: str | None = None  # a type in the catalogue
    card: Written | None = None  # the model by which it selects its node
    env_version: int | None = None
    queue: Queue | None = None

    memory: MemoryPlan | None = None
    policy: Policy | None = None  # None for a manifest row, which may run under either
    memory_faults: tuple[Problem, ...] = ()

    @property
    def title(self) -> str:
        return f"{self.kind.noun} `{self.name}`"

    @property
    def gpus(self) -> int | None:
        """The number that it asks for. None means all of the host's, or an unknown number."""
        if self.request:
            return self.request.gpus
        return 0 if self.kind.asks_for_gpus and not self.unsettled else None

    @property
    def image_key(self) -> object:
        """A value that is equal for workloads that run the same image."""
        return self.build.recipe if self.build else self.image and self.image.text

    @property
    def verdict(self) -> Verdict:
        hardware = self.software.hardware
        return "unknown" if hardware == "either" else hardware

    @property
    def is_judged(self) -> bool:
        """False if its request is unknown, or an unknown image decides whether that is right."""
        if self.unsettled:
            return False
        is_open = self.software.hardware == "unknown" and self.kind.is_container
        return not is_open or (not self.request and bool(self.exemption))

    @property
    def why_unjudged(self) -> Reason:
        """The reason why its request or its image is unknown, if it is not judged."""
        if self.unsettled:
            return self.unsettled
        images = self.software.evidence
        if unknown := [each for each in images if each.verdict == "unknown"]:
            return unknown[0].doubt or Reason(Why.CONTENTS_UNKNOWN)
        if len({each.verdict for each in images}) > 1:
            return Reason(Why.BUILDS_DIFFER)
        if images:
            return Reason(Why.INSTALLS_PARTLY_UNREAD, self.software.builds[0].dockerfile)
        if self.build:
            return Reason(Why.UNREADABLE, self.build.dockerfile)
        return Reason(Why.OUTSIDE_IMAGE, self.image.text) if self.image else Reason(Why.NO_IMAGE)

    @property
    def attempts_mb(self) -> list[float] | None:
        return attempts(self.memory, self.policy or "panda") if self.memory else None

    @property
    def is_given_more_memory(self) -> bool:
        """Whether a retry may get more memory than the first attempt. A few attempts show that."""
        if not (plan := self.memory):
            return False
        short = plan._replace(retries=plan.retries and min(plan.retries, 10))
        policies = [self.policy] if self.policy else POLICIES
        return any(len(set(attempts(short, policy))) > 1 for policy in policies)

    @property
    def paths(self) -> set[str]:
        """The files that its findings can point at."""
        parts = filter(None, (self, self.request, *self.request_faults))
        return {span.path for span in (*(each.span for each in parts), *self.places.values())}

    def exempted(self, why: Why | None) -> "Workload":
        """Return the workload with this exemption, unless it has a request or is exempt already."""
        return (
            self
            if self.request or self.exemption or not why
            else self._replace(exemption=Reason(why))
        )

    def with_values(self, problem: Problem) -> Problem:
        """Name the values files in a problem. One line of a template may render many workloads."""
        if not self.values:
            return problem
        named = {note.span.path for note in problem.related}
        notes = (note for note in self.values if note.span.path not in named)
        about = problem.about or (self.name,)
        return problem._replace(related=(*problem.related, *notes), about=about)

    def span_of(self, column: str) -> Span:
        return self.places.get(column, self.span)

    def term(self, column: str) -> str:
        """Return what the workload's platform calls a column of the manifest."""
        return self.kind.terms.get(column, column)


class Workloads(NamedTuple):
    items: list[Workload]  # by path and position
    blind_spots: list[BlindSpot]
    ignores: list[Ignore]
    unread: frozenset[str]  # the files that look like workloads, and do not parse
    passed_over: frozenset[str]  # templates and other YAML that do not parse either

    def has_command_with(self, text: str) -> bool:
        """Return whether any container's command or entry point contains a lower-case text."""
        launches = (launch for each in self.items for launch in each.launches)
        parts = (part for each in launches for part in (each.entrypoint, each.command) if part)
        return any(text in word.text.lower() for part in parts for word in part)

    @property
    def purposes(self) -> dict[Build, Purpose]:
        """The hardware that the workloads state for each build that they run, by its recipe."""
        runs = [(build.recipe, each) for each in self.items for build in each.software.builds]
        found = {}
        for recipe, pairs in grouped(runs, lambda run: run[0]).items():
            users = [each for _, each in pairs]
            for each in reversed(users):
                if each.request and each.gpus != 0 and not each.exemption:
                    why = Note(each.request.span, f"{each.title} asks for a GPU for it")
                    found[recipe] = Purpose("gpu", "workload", why)
            if all(each.signs.is_in_cpu_file and not each.request for each in users):
                why = Note(users[0].span, "only files that are named for CPUs run it")
                found[recipe] = Purpose("cpu", "name", why)
        return found


def workload_of(row: Row) -> Workload:
    """Return a manifest row as a workload, so that each rule about resources exists once."""
    return Workload(
        kind=WorkloadKind("manifest", "row", is_container=False, asks_for_gpus=False),
        name=row.title,
        span=row.span,
        places=row.places,
        request=None if row.gpus is None else GpuRequest(row.span, row.gpus),
        accelerator=row.accelerator,
        env_version=row.env_version,
        queue=row.queue,
        # A cell that could not be read would look like an empty one.
        memory=None if row.faults else row.memory,
    )
