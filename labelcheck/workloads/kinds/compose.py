"""Compose services as workloads, and the other services that may make a request unnecessary."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from labelcheck.config import Config
from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.build import Build, Written
from labelcheck.formats.compose.launches import launch_of
from labelcheck.formats.compose.loading import ComposeProject, Service
from labelcheck.formats.compose.refusals import faults_of, unmatched_devices
from labelcheck.formats.compose.requests import is_left_to_a_variable, requests_of
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.knowledge.bases import service_hardware
from labelcheck.knowledge.file_names import affix, folder_of, is_compose_file
from labelcheck.knowledge.gpu_words import hardware_in
from labelcheck.reasons import Assumed, Assumption, Why
from labelcheck.workloads.model import Workload, WorkloadKind
from labelcheck.workloads.signs import has_commented_request, name_of_file, with_signs
from labelcheck.workloads.source import WorkloadFile, WorkloadSource

_SHARED_KEYS = 0.75  # the share of their keys that two copies of a service have in common
_TABLE = load_data("workloads")["compose"]
_REFUSALS = {
    "Compose will refuse the file": faults_of,
    "Docker will refuse to start the container": unmatched_devices,
}
_KIND = WorkloadKind("compose", "service", _TABLE["example_requests"], runs_on_docker=True)
_BUILD_WORD = re.compile(r"(?<![a-z])(?:build|builder|bake)(?![a-z])")


def join_siblings(files: Sequence[WorkloadFile], config: Config) -> Iterator[Workload]:
    """Yield the services of all files, with the exemptions that they give each other."""
    services = [each for file in files for each in file.workloads]
    borrowed = {each for file in files for each in file.borrowed}
    asking = [each for each in services if each.request]
    gpu_variants = {
        (_folder(each), each.build.recipe)
        for each in asking
        if each.build and each.signs.expectation
    }
    served_images = {(each.group, each.image_key) for each in asking}
    asking_files = {each.group for each in asking}
    overlaid = set()
    for service, overlay in _overlays(services, config.bases):
        overlaid.add((service.group, service.name))
        if overlay.image_key in (None, service.image_key):
            served_images.add((service.group, service.image_key))
    for each in services:
        statement = each.signs.statement
        if statement and statement.span.is_whole_file and each.group in asking_files:
            # The services that do ask for a GPU account for the file's name.
            each = each._replace(signs=each.signs._replace(statement=None))
        if (each.group, each.name) in overlaid:
            each = each.exempted(Why.GPU_FROM_OVERLAY)
        elif (_folder(each), _plain_build(each)) in gpu_variants:
            each = each.exempted(Why.CPU_TWIN)
        elif (each.group[-1], each.name) in borrowed:
            each = each.exempted(Why.INCLUDED_OR_EXTENDED)
        elif (each.group, each.image_key) in served_images:
            each = each.exempted(Why.GPU_IN_ANOTHER_ROLE)
        if each.image or each.build or each.request or each.request_faults:
            yield each


def _folder(service: Workload) -> str:
    return folder_of(service.group[-1])


def _overlays(
    services: Sequence[Workload], bases: Mapping[str, str]
) -> Iterator[tuple[Workload, Workload]]:
    """Pair each service with those of the same name that give it a GPU as a `-f` overlay."""
    asking: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for service in services:
        if service.request:
            for path in service.group:
                asking[folder_of(path), service.name].append(service)
    for service in services:
        for other in asking[_folder(service), service.name]:
            if not (_is_in_gpu_file(service) or _is_faulty_copy(service, other, bases)):
                yield service, other


def _plain_build(service: Workload) -> Build | None:
    """Return a service's build, unless its own settings or the build's names mention GPUs."""
    build = service.build
    if build is None or service.signs.expectation or service.signs.demand:
        return None
    words = f"{affix(build.dockerfile) or ''} {build.target or ''}"
    return None if hardware_in(words) == "gpu" else build.recipe


def _is_in_gpu_file(service: Workload) -> bool:
    """Return whether a service's file is named for GPUs, so that no overlay is expected."""
    expectation = service.signs.expectation
    return expectation is not None and expectation.span.is_whole_file


def _is_faulty_copy(service: Workload, other: Workload, bases: Mapping[str, str]) -> bool:
    """Return whether a service is an alternative to `other` that lacks the request it needs.

    An overlay holds only what differs. A copy has most of the keys, and repeats some values.
    """
    if not (service.image and other.image) or _is_in_gpu_file(other):
        return False
    is_gpu_only = not service.build and service_hardware(service.image.text, bases) == "gpu"
    own, theirs = service.settings, other.settings
    shared = own.keys() & theirs.keys()
    return (
        (is_gpu_only or service.signs.demand is not None)
        and len(service.group) == len(other.group) == 1
        and len(shared) >= _SHARED_KEYS * len({*own, *theirs})
        and sum(own[key] == theirs[key] != [""] for key in shared) > 1
    )


class ComposeServices(WorkloadSource):
    kind = _KIND
    words = (b"services",)
    patterns = (
        rb"""services["']?[ \t]*+:""",
        rb"""(?:image|build|extends|reservations)["']?[ \t]*+:""",
    )
    broken_file_pattern = "(?!)"  # Only its name can show that a broken file is a Compose file.
    reads_rendered = False
    join = staticmethod(join_siblings)
    is_named = staticmethod(is_compose_file)

    def workloads(self) -> Iterator[Workload]:
        if not (self.is_named(self.path) or any(map(_is_compose, self.documents(self.path)))):
            return
        project = self.files.compose.project(self.path)
        self.result.borrowed.update(project.borrowed)
        self.result.blind_spots.extend(project.blind_spots)
        starts_nothing = all(
            _only_builds(each) and each.settings.get("image") for each in project.services.values()
        )
        for service in self.files.compose.services(self.path):
            why = Why.ONLY_BUILT if starts_nothing else _why_no_request(service, project)
            yield _with_signs(_workload(service, project), service).exempted(why)


def _is_compose(document: Node) -> bool:
    """Return whether a document has the shape of a Compose file, or of an overlay for devices."""
    services = document.fields_at("services").values()
    is_whole = all(e.text_at("image") or e.get("build") or e.get("extends") for e in services)
    reserves_devices = any(
        each.get("deploy", "resources", "reservations", key)
        for each in services
        for key in ("devices", "generic_resources")
    )
    return (
        bool(services)
        and all(key in _TABLE["keys"] or key.startswith("x-") for key in document.fields)
        and (is_whole or reserves_devices)
    )


def _workload(service: Service, project: ComposeProject) -> Workload:
    settings, image = service.settings, service.settings.get("image")
    cure = f"ask for it like this:{_KIND.request_to_paste()}"
    return Workload(
        kind=_KIND,
        name=service.name,
        span=service.span,
        group=project.paths,
        settings={
            key: [each.text for each in value.items or (value,)]
            for key, value in settings.fields.items()
            if key not in _TABLE["request_keys"]
        },
        image=Written(image.text, image.span) if image and image.text else None,
        build=service.build,
        if_unused=_unless_variable_is_set(service),
        launches=(launch_of(service, project),),
        request=_total(requests_of(settings)),
        request_faults=tuple(
            Problem(place, cause, consequence=consequence, cure=cure)
            for consequence, faults in _REFUSALS.items()
            for place, cause in faults(settings)
        ),
    )


def _unless_variable_is_set(service: Service) -> Assumption | None:
    """Return an assumption if it is a variable, as in `${VARIANT:-cpu}`, that picks a CPU build."""
    settings = service.settings
    choices = (*settings.fields_at("build", "args").values(), settings.get("build", "target"))
    for each in filter(None, choices):
        if "$" in each.node.text and hardware_in(each.text) == "cpu":
            return Assumption(Assumed.BUILD_ARGUMENTS_UNKNOWN, span=each.span)
    return None


def _total(requests: list[GpuRequest]) -> GpuRequest | None:
    """Return one request, at the place of the first, for all that a service asks for."""
    if not requests:
        return None
    counts = [each.gpus for each in requests if each.gpus is not None]
    use = "compute" if any(each.use == "compute" for each in requests) else requests[0].use
    return GpuRequest(requests[0].span, sum(counts) if counts else None, use)


def _with_signs(workload: Workload, service: Service) -> Workload:
    settings = service.settings
    parts = filter(None, map(settings.get, ("entrypoint", "command")))
    command = [word for part in parts for word in part.items or (part,)]
    environment = [
        Written(f"{name}={value.text}", value.span)
        for name, value in settings.fields_at("environment").items()
        if value.kind != "null"
    ]
    names = [
        Written(service.name, service.span),
        *(Written(each.text, each.span) for each in settings.items_at("profiles")),
        name_of_file(service.path),
    ]
    workload = with_signs(workload, command, environment, names)
    signs = workload.signs._replace(only_builds=_only_builds(service))
    # A setting that comes through an anchor is shared with services that do other work, and a
    # service that has Docker's socket may only pass the setting on.
    is_own = signs.demand and signs.demand.span.line in settings.lines(settings.own_key)
    if not is_own or any("docker.sock" in each.text for each in settings.items_at("volumes")):
        signs = signs._replace(demand=None)
    return workload._replace(signs=signs)


def _only_builds(service: Service) -> bool:
    keys = service.settings.fields.keys()
    return "build" in keys and keys <= set(_TABLE["build_keys"])


def _why_no_request(service: Service, project: ComposeProject) -> Why | None:
    """Return why the service's own settings may make a request unnecessary."""
    settings = service.settings
    names = " ".join((posixpath.basename(service.path), service.name, *service.profiles))
    if settings.get("build") and _BUILD_WORD.search(names.lower()):
        return Why.ONLY_BUILT
    if "0" in (settings.text_at("scale"), settings.text_at("deploy", "replicas")):
        return Why.NOT_STARTED
    if "arm" in settings.text_at("platform"):
        return Why.RUNS_ON_ARM
    if settings.text_at("privileged") == "true":
        return Why.REACHES_DEVICES
    if is_left_to_a_variable(settings):
        return Why.REQUEST_IN_VARIABLE
    if has_commented_request("compose", settings.source, settings.lines(settings.own_key)):
        return Why.REQUEST_IN_COMMENT
    software = settings.get("build") or settings.get("image")
    return Why.ADJUSTS_BASE_FILE if software and software.span.path in project.paths[:-1] else None
