"""Decides which workloads should have asked for a GPU, and whether that is known or assumed."""

from collections.abc import Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.images.index import ImageIndex
from labelcheck.knowledge.reasons import no_unseen_gpu_use
from labelcheck.knowledge.references import Reference
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Assumed, Assumption, Why
from labelcheck.workloads.model import Need, Workload

_BUILT_FOR_GPU = "runs an image that is built for a GPU"


def with_needs(workloads: Sequence[Workload], index: ImageIndex) -> Iterator[Workload]:
    """Yield the workloads. One that asks for no GPU and should have one is given its `need`."""
    on_docker = [each for each in workloads if each.kind.runs_on_docker]
    is_asked = any(each.request or each.request_faults for each in on_docker)
    # Picking GPUs while nothing asks for any works only where nvidia is the default runtime.
    picking = [] if is_asked else [each for each in on_docker if each.signs.selection]
    by_default = index.config.hosts.gpus_by_default
    for each in workloads:
        may_get_them = each.kind.runs_on_docker and each.software.platform in ("", "CUDA")
        each = each.exempted(Why.GPU_BY_DEFAULT if may_get_them and by_default else None)
        is_open = not (each.request or each.request_faults or each.exemption)
        need = _need(each, index) if is_open else None
        suggests_default_runtime = len(picking) > 1 or (each in picking and not each.signs.demand)
        if need and suggests_default_runtime and may_get_them and by_default is None:
            need = need._replace(assumption=Assumption(Assumed.DEFAULT_RUNTIME))
        if need and not need.assumption:
            need = need._replace(assumption=each.if_incomplete)
        yield each._replace(need=need, if_unused=_if_unused(each, index))


def _need(workload: Workload, index: ImageIndex) -> Need | None:
    software, signs = workload.software, workload.signs
    if software.hardware == "cpu" or _only_starts_containers(workload):
        return None
    if software.hardware == "gpu" or software.named_for == "gpu":
        need = Need(_BUILT_FOR_GPU, software.reasons)
        # A name often repeats its image's, so it confirms nothing that only the image's name says.
        statement = signs.statement if software.hardware != "unknown" else None
        own = signs.demand or statement or signs.selection or _demand(workload, index)
        if own:
            return need._replace(notes=(own, *need.notes))
        return need if software.is_declared else need._replace(assumption=_from_image(workload))
    if signs.demand:
        return Need("is told to use a GPU", (signs.demand,))
    if software.hardware == "either" and signs.expectation:
        own = signs.statement or signs.selection
        notes = (own or signs.expectation, *software.reasons[:1])
        return Need("is meant for a GPU", notes, None if own else _from_image(workload))
    return None


def _only_starts_containers(workload: Workload) -> bool:
    """Return whether a workload hands its work to other containers, which have their own GPUs."""
    software = workload.software
    can_compute = any(facts.frameworks for facts in software.evidence) or software.is_gpu_server
    is_open = not (can_compute or software.is_declared or workload.signs.server)
    return is_open and any(each.starts_containers for each in workload.launches)


def _demand(workload: Workload, index: ImageIndex) -> Note | None:
    """Return what shows that the program which a workload runs cannot do without a GPU."""
    software, signs = workload.software, workload.signs
    if signs.server:
        return signs.server
    if software.is_gpu_server and signs.has_arguments and workload.image:
        return Note(workload.image.span, "its server cannot start without one")
    if signs.has_command:  # The image's own code may not be what runs.
        return None
    demands = [index.code((build, "cpu")).gpu_demand for build in software.builds]
    return Note(demands[0][0], "its code demands one") if demands and all(demands) else None


def _if_unused(workload: Workload, index: ImageIndex) -> Assumption | None:
    """Return what must be assumed to say that a workload has no use for the GPU it asks for."""
    software = workload.software
    if not workload.request or workload.exemption or software.hardware != "cpu":
        return None
    if workload.if_unused and all(each.source != "configuration" for each in software.builds):
        return workload.if_unused
    path = workload.span.path
    is_stock = not (software.builds or workload.kind.runs_on_docker)
    if workload.image and is_stock and search("folders", "examples", path):
        return Assumption(Assumed.NOT_STAND_IN, workload.image.text, setting=path)
    builds = [each for facts in software.evidence for each in facts.cpu_builds]
    if builds:
        return builds[0].build_assumption
    if any(facts.frameworks for facts in software.evidence):
        return None
    return no_unseen_gpu_use(next(filter(None, map(index.gpu_sign, software.builds)), None))


def _from_image(workload: Workload) -> Assumption:
    if builds := workload.software.builds:
        return Assumption(Assumed.NEED_FROM_BUILD, setting=builds[0].dockerfile)
    name = Reference.parse(workload.image.text).name if workload.image else ""
    return Assumption(Assumed.NEED_FROM_IMAGE, setting=name)
