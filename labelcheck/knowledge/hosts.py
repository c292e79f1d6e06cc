"""The machines that run an image, and whether they can run a build for some CUDA."""

from typing import NamedTuple

from labelcheck.knowledge import drivers
from labelcheck.knowledge.cards import Gpu, architectures, cuda_fault, support
from labelcheck.knowledge.cuda import CudaVersion
from labelcheck.knowledge.releases import Release


class Hosts(NamedTuple):
    driver_name: str = ""  # of the oldest driver among them
    cards: tuple[Gpu, ...] = ()  # NVIDIA's only

    @property
    def driver(self) -> drivers.Driver | None:
        return drivers.parse_driver(self.driver_name)

    def run(self, cuda: CudaVersion, release: Release | None = None) -> bool:
        """Return False if the driver or a card rules out a CUDA, or a release's build for it."""
        held = architectures(release.name, release.version, cuda) if release and self.cards else ""
        if any(cuda_fault(cuda, gpu) or support(held, gpu) == "none" for gpu in self.cards):
            return False
        return self.driver is None or drivers.runs(self.driver, cuda)

    def start(self, cuda: CudaVersion) -> bool:
        """Return whether every host is sure to start NVIDIA's own image of a CUDA."""
        is_reached = not self.driver or self.driver[0] >= (drivers.branch_of(cuda) or 0)
        return is_reached and self.run(cuda)
