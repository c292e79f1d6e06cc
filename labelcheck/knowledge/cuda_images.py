"""Chooses the tag of nvidia/cuda that supplies what an image's frameworks load."""

from collections.abc import Sequence
from typing import NamedTuple

from labelcheck.data import load_data
from labelcheck.knowledge.cuda import (
    CudaNeed,
    CudaVersion,
    Supply,
    dotted,
    library_names,
    parse_cuda,
)
from labelcheck.knowledge.hosts import Hosts


class BaseNeed(NamedTuple):
    """What one framework needs of its base."""

    cuda: CudaNeed | None = None
    loads_cudnn: bool = False
    cudnn: int | None = None  # the only major version that it takes, if the base has any
    nvcc: bool = False


class CudaImage(NamedTuple):
    cuda: CudaVersion
    cudnn: int | None
    flavour: str  # such as `cudnn8-runtime`

    def __str__(self) -> str:
        tag = f"a `{self.flavour}` tag of nvidia/cuda {dotted(self.cuda)}"
        return f"{tag}, with cuDNN {self.cudnn}" if self.cudnn else tag

    @property
    def supply(self) -> Supply:
        libraries = library_names("toolkit cudnn" if self.cudnn else "toolkit")
        return Supply(libraries, self.cuda, self.cudnn, self.flavour.endswith("devel"), "")


def fitting_image(
    needs: Sequence[BaseNeed], own: CudaVersion, hosts: Hosts, starts_own: bool
) -> CudaImage | None:
    """Return the image that meets every need and starts on the hosts, nearest to the CUDA `own`.

    `starts_own` says that the hosts start an image of that CUDA, though their driver may be older.
    """
    data, fitting = load_data("cures")["bases"], []
    kind = "devel" if any(each.nvcc for each in needs) else "runtime"
    has_cudnn = any(each.loads_cudnn for each in needs)
    for series in reversed(data["series"]):
        if has_cudnn and any(each.cudnn not in (None, series["cudnn"]) for each in needs):
            continue
        cudnn, flavour = (series["cudnn"], f"{series['tag']}-{kind}") if has_cudnn else (None, kind)
        for cuda in map(parse_cuda, series["cuda"].split()):
            is_met = all(each.cuda.is_met_by(cuda) for each in needs if each.cuda)
            if is_met and (hosts.start(cuda) or (starts_own and cuda == own and hosts.run(cuda))):
                fitting.append(CudaImage(cuda, cudnn, flavour))
    built = max((each.cuda.version for each in needs if each.cuda), default=())
    major, preferred = (own or built or (12,))[0], data["preferred"].split()

    def preference(image: CudaImage) -> tuple[object, ...]:
        cuda = image.cuda
        is_preferred = dotted(cuda) in preferred
        nearness = cuda[1] if not own or cuda < own else -cuda[1]
        return cuda == own, -abs(cuda[0] - major), cuda >= built, is_preferred, nearness

    return max(fitting, key=preference, default=None)
