"""One place where work asks for hardware, in whichever system."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple

from labelcheck.data import load_data
from labelcheck.findings import BlindSpot, Note, Problem
from labelcheck.formats.build import Build, Written
from labelcheck.formats.ignores import Ignore
from labelcheck.images.facts import ImageFacts
from labelcheck.knowledge.routing import Queue
from labelcheck.source import Span
from labelcheck.workers.manifest.memory import MemoryPlan, Policy, attempts

if TYPE_CHECKING:
    from labelcheck.knowledge.bases import Verdict
    from labelcheck.knowledge.services import Hardware

Kind = Literal["compose", "kubernetes", "air", "bps", "manifest"]
_NOUNS = {"compose": "service", "kubernetes": "container", "air": "run", "bps": "task"}


class Software(NamedTuple):
    """What a workload runs, as far as the project or the tables know it."""

    hardware: "Hardware" = "unknown"
    reasons: tuple[Note, ...] = ()
    platform: str = ""  # such as CUDA or ROCm, where that is known
    builds: tuple[Build, ...] = ()  # the project's own
    evidence: tuple[ImageFacts, ...] = ()
    named_for: Queue | None = None  # what the words in its tag, target or file name say


class Signs(NamedTuple):
    """What a container's other settings say of its need for a GPU."""

    demand: Note | None = None  # its command or environment cannot do without one
    expectation: Note | None = None  # its file, name or node is for GPUs
    excuse: str = ""  # why it is no fault that it asks for none
    has_other_use: bool = False  # its GPU may serve something that the image does not show
    only_builds: bool = False  # a Compose service with no setting for running it
    has_command: bool = False


class Workload(NamedTuple):
    kind: Kind
    name: str
    span: Span
    group: tuple[str, ...] = ()  # shared by those that are deployed together
    places: Mapping[str, Span] = MappingProxyType({})  # of the values below, by manifest column
    dialect: str = ""  # its table of terms, where that is not its kind

    image: Written | None = None
    build: Build | None = None  # a Compose service's own
    software: Software = Software()
    signs: Signs = Signs()

    request: Note | None = None  # where it asks for a GPU
    is_overlaid: bool = False  # a sibling file asks for one for it, and keeps its image
    request_faults: tuple[Problem, ...] = ()
    gpus: int | None = None  # None: all of them, or not known
    accelerator: str | None = None  # a type of the catalogue
    card: Written | None = None  # the model that it selects its node by
    env_version: int | None = None
    queue: Queue | None = None

    memory: MemoryPlan | None = None
    policy: Policy | None = None  # None: a manifest row may run under either
    memory_faults: tuple[Problem, ...] = ()

    @property
    def title(self) -> str:
        return f"{_NOUNS[self.kind]} `{self.name}`" if self.kind in _NOUNS else "this row"

    @property
    def image_key(self) -> object:
        """Equal for workloads that run the same image."""
        return self.build.recipe if self.build else self.image and self.image.text

    @property
    def verdict(self) -> "Verdict":
        hardware = self.software.hardware
        return "unknown" if hardware == "either" else hardware

    @property
    def is_judged(self) -> bool:
        """False where it turns on an image that nothing settles whether its request is right."""
        is_open = self.software.hardware == "unknown" and self.kind in ("compose", "kubernetes")
        return not is_open or (not self.request and bool(self.signs.excuse))

    @property
    def attempts_mb(self) -> list[float] | None:
        return attempts(self.memory, self.policy or "panda") if self.memory else None

    def excused(self, excuse: str) -> "Workload":
        return self._replace(signs=self.signs._replace(excuse=self.signs.excuse or excuse))

    def span_of(self, column: str) -> Span:
        return self.places.get(column, self.span)

    def term(self, column: str) -> str:
        """What its own system calls a manifest's column."""
        terms: dict[str, str] = load_data("workloads")["terms"].get(self.dialect or self.kind, {})
        return terms.get(column, column)


class Workloads(NamedTuple):
    items: list[Workload]  # by path and position
    blind_spots: list[BlindSpot]
    ignores: list[Ignore]
    unread: frozenset[str]  # the files that look like workloads, and do not parse
    passed_over: frozenset[str]  # templates and other YAML that do not parse either

    @property
    def gpu_requests(self) -> dict[Build, Note]:
        """Where a GPU is asked for, by the recipe of the build that gets it."""
        return {
            build.recipe: each.request._replace(message=f"{each.title} asks for a GPU for it")
            for each in reversed(self.items)
            if each.request and each.gpus != 0 and not each.signs.has_other_use
            for build in each.software.builds
        }
