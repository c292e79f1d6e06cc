"""A shipped image, and the hardware that it is meant for."""

import re
from typing import Literal, NamedTuple

from labelcheck.findings import BlindSpot, Note
from labelcheck.images.index import Image
from labelcheck.knowledge.bases import Verdict
from labelcheck.knowledge.gpu_words import PLATFORMS
from labelcheck.knowledge.hardware_names import vendor_in
from labelcheck.source import Span
from labelcheck.workers.model import WorkerImage

Witness = Literal[
    "label", "manifest", "configuration", "name", "workload", "base", "install", "sibling"
]


class Purpose(NamedTuple):
    hardware: Verdict = "unknown"
    witness: Witness | None = None  # what says so
    why: Note | None = None


class ShippedImage(NamedTuple):
    """One build of a Dockerfile."""

    image: Image
    purpose: Purpose
    worker: WorkerImage | None = None
    is_base: bool = False  # of another of the project's images, and no worker itself
    is_for_other_machine: bool = False  # it is built, or published, only for another than amd64

    @property
    def path(self) -> str:
        return self.image.build.dockerfile

    @property
    def verdict(self) -> Verdict:
        return self.image.evidence.verdict

    @property
    def platform(self) -> str:
        """The kind of GPU that its base is for, else its names, else its index. May be empty."""
        base, build = self.image.evidence.base_image, self.image.build
        words = " ".join([self.path.rpartition("/")[2], build.target or "", *build.images])
        if platform := PLATFORMS.get((base and base.vendor) or vendor_in(words)):
            return platform
        # In a folder's name only the last word counts, as for the hardware.
        folder = re.split(r"[-_.]", self.path.rpartition("/")[0].rpartition("/")[2])[-1]
        if self.purpose.hardware == "gpu" and (platform := PLATFORMS.get(vendor_in(folder))):
            return platform
        builds = self.image.evidence.frameworks if base and base.verdict == "cpu" else ()
        wanted = (each.overridden_request.platform for each in builds if each.overridden_request)
        return next((each for each in wanted if each != "CPU"), "")

    @property
    def span(self) -> Span:
        """Where a finding about this image points."""
        return self.worker.span if self.worker else self.image.stage.span

    @property
    def provenance(self) -> tuple[Note, ...]:
        """Where its build and its purpose come from, if `span` does not show it."""
        notes = self.worker.provenance if self.worker else self.image.provenance
        why = None if self.purpose.witness in ("label", "base") else self.purpose.why
        return (*notes, why) if why else notes


class Shipment(NamedTuple):
    images: list[ShippedImage]  # by path
    blind_spots: list[BlindSpot]

    @property
    def others(self) -> list[ShippedImage]:
        """Those that are no workers."""
        return [image for image in self.images if image.worker is None]
