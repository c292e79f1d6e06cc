"""Workers, with their label, manifest row and evidence side by side."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from labelcheck.errors import InputError, nearest
from labelcheck.findings import Note
from labelcheck.images.facts import CodeFacts, ImageFacts, PlacedValue
from labelcheck.images.model import Image
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.hosts import Hosts
from labelcheck.knowledge.routing import (
    GRANT,
    GRANT_LABEL,
    GRANT_VALUE,
    STANDARD,
    Queue,
    Vocabulary,
)
from labelcheck.reasons import Assumption, Reason, Why
from labelcheck.source import Span
from labelcheck.unknowns import is_known
from labelcheck.workers.manifest.rows import Row

WorkerKind = Literal["worker", "variant", "template"]
PurposeSource = Literal[
    "label", "manifest", "configuration", "name", "workload", "base", "install", "sibling", "option"
]


class Purpose(NamedTuple):
    """The hardware that an image is meant for, and what says so."""

    hardware: Verdict = "unknown"
    source: PurposeSource | None = None
    why: Note | None = None
    assumption: Assumption | None = None  # set where the source only suggests the hardware


class WorkerImage(NamedTuple):
    """One build of a worker or another shipped image, joined with what the project says of it."""

    image: Image
    key: str  # of the routing label
    row: Row | None = None
    vocabulary: Vocabulary = STANDARD
    gpu_sign: Reason | None = None  # why a `cpu` verdict alone must not send it to the cpu queue
    is_worker: bool = True
    missing_grant: Span | None = None  # another worker's grant label, if this image lacks its own
    # Only the images of the shipment have the rest, which depends on the project's workloads.
    purpose: Purpose = Purpose()
    code: CodeFacts = CodeFacts()
    is_base: bool = False  # another of the project's images builds on it, and it is no worker
    is_for_other_machine: bool = False  # it is built for a machine other than amd64
    hosts: Hosts = Hosts()
    platform: str = ""  # such as CUDA, if the cards that it is meant for determine one
    stated_hardware: Queue | None = None  # given to `inspect` in place of a label

    @property
    def facts(self) -> ImageFacts:
        return self.image.facts

    @property
    def default_command(self) -> str:
        """The words of its ENTRYPOINT and CMD; empty where the outside base decides them."""
        return " ".join(self.facts.entry_point.words) if self.facts.entry_point else ""

    @property
    def path(self) -> str:
        return self.image.build.dockerfile

    @property
    def label(self) -> PlacedValue | None:
        return self.image.labels.get(self.key)

    @property
    def value(self) -> str | None:
        return self.label.value if self.label else None

    @property
    def is_settled(self) -> bool:
        """Whether the label is known, and does not depend on a missing build argument."""
        return is_known(self.value or "")

    @property
    def labelled(self) -> Queue | None:
        """The queue that the label names, if the dispatcher recognises it."""
        return self.vocabulary.recognise(self.value)

    @property
    def claimed(self) -> Queue | None:
        """The hardware that the label, or what stands in for it, names."""
        return self.stated_hardware or self.labelled

    @property
    def claim(self) -> str:
        """A phrase for what `claimed` says."""
        if self.stated_hardware:
            return f"meant for a {self.stated_hardware.upper()}"
        return f"labelled for the {self.labelled} queue"

    @property
    def queue(self) -> Queue:
        """The queue that the worker's compute jobs go to."""
        return self.vocabulary.route(self.value)

    @property
    def settled_queue(self) -> Queue | None:
        return self.queue if self.is_settled else None

    @property
    def grant(self) -> PlacedValue | None:
        """The label that makes the runtime hand over a GPU, if it has the right value."""
        label = self.image.labels.get(GRANT_LABEL)
        return label if label and label.value == GRANT_VALUE else None

    def label_for(self, queue: Queue) -> str:
        """Return the label as it should be written for a queue."""
        return f'{self.key}="{self.vocabulary.word_for(queue)}"'

    def steps_to(self, queue: Queue) -> str:
        """Return the advice that moves the worker to a queue, and leaves no other finding."""
        if self.stated_hardware:
            return f"declare and deploy it as an image for a {queue.upper()}"
        grant = f" {GRANT}" if queue == "gpu" and self.missing_grant else ""
        steps = [] if self.labelled == queue else [f"write {self.label_for(queue)}{grant}"]
        if self.listed not in (None, queue):
            steps.append(f"move its row to {queue}")
        return " and ".join(steps)

    @property
    def names_own_card(self) -> bool:
        """Whether its build or its row names a card, which outranks those under `[hosts]`."""
        return bool(self.image.build.cards or (self.row and self.row.accelerator))

    @property
    def listed(self) -> Queue | None:
        return self.row.queue if self.row else None

    @property
    def verdict(self) -> Verdict:
        return self.image.facts.verdict

    @property
    def doubt(self) -> Reason | None:
        """Why the image was not judged, if it was not."""
        if self.is_worker and not self.is_settled:
            return Reason(Why.LABEL_UNSETTLED, self.key, self.span)
        return self.facts.doubt

    @property
    def span(self) -> Span:
        """The place that a finding about this image points to."""
        label = self.label if self.is_worker else None
        return label.span if label and label.span.path == self.path else self.image.stage.span

    @property
    def provenance(self) -> tuple[Note, ...]:
        """Where the label, the build and the purpose come from, if `span` does not show it."""
        label, notes = self.label, self.image.provenance
        if self.is_worker and label and label.span.path != self.path:
            notes = (Note(label.span, "the label comes from here"), *notes)
        why = None if self.purpose.source in ("label", "base") else self.purpose.why
        return (*notes, why) if why else notes


class Worker(NamedTuple):
    path: str
    name: str
    kind: WorkerKind
    images: list[WorkerImage]  # empty if no build of it can be read
    rows: list[Row]

    @property
    def is_judged(self) -> bool:
        return bool(self.images) and not any(image.doubt for image in self.images)


class Fleet(NamedTuple):
    workers: list[Worker]
    left_out: dict[str, Reason]  # the other Dockerfiles, and why
    dockerfiles: list[str]  # those of the workers, and of their bases
    faults: list[InputError]
    stale_rows: list[tuple[Row, Note]]
    faulty_rows: list[tuple[Note, tuple[Note, ...]]]  # duplicates and ambiguous names
    unseen_rows: list[tuple[Row, Reason]]  # those whose workers are out of sight

    def images(self) -> Iterator[WorkerImage]:
        return (image for worker in self.workers for image in worker.images)


def is_misspelling(key: str, wanted: str) -> bool:
    """Return whether a label's key is a misspelling of `wanted`, and not a different label."""
    # `isCPUWorker` and `isMLWorker` are close to `isGPUWorker`, but mean something else.
    is_on_topic = key.lower().count("gpu") == wanted.lower().count("gpu")
    return key != wanted and is_on_topic and nearest(key, [wanted], 0.85) is not None
