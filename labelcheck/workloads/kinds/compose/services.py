"""Reads the services of one Compose project as workloads."""

import posixpath
import re
from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Problem
from labelcheck.formats.build import Written
from labelcheck.formats.compose.model import ComposeProject, Service
from labelcheck.formats.compose.requests import faults_of, is_left_to_a_variable, requests_of
from labelcheck.formats.gpu_request import GpuRequest
from labelcheck.knowledge.file_names import is_compose_file
from labelcheck.reasons import Why
from labelcheck.source import Span
from labelcheck.workloads.kinds.compose.siblings import join_siblings
from labelcheck.workloads.model import Workload, WorkloadKind
from labelcheck.workloads.signs import has_commented_request, with_signs
from labelcheck.workloads.source import WorkloadSource

_TABLE = load_data("workloads")["compose"]
_KIND = WorkloadKind("compose", "service", _TABLE["example_requests"], runs_on_docker=True)
_BUILD_WORD = re.compile(r"(?<![a-z])(?:build|builder|bake)(?![a-z])")


class ComposeServices(WorkloadSource):
    kind = _KIND
    words = (b"services",)
    patterns = (rb"""services["']?[ \t]*+:""", rb"""(?:image|build|extends)["']?[ \t]*+:""")
    telltale = "(?!)"  # Only its name can show that a broken file is a Compose file.
    reads_rendered = False
    join = staticmethod(join_siblings)

    @classmethod
    def is_named(cls, path: str) -> bool:
        return is_compose_file(path)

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
            yield _with_signs(_workload(service, project), service).excused(why)


def _is_compose(document: Node) -> bool:
    services = document.fields_at("services").values()
    return (
        bool(services)
        and all(key in _TABLE["keys"] or key.startswith("x-") for key in document.fields)
        and all(
            each.text_at("image") or each.get("build") or each.get("extends") for each in services
        )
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
        request=_total(requests_of(settings)),
        request_faults=tuple(
            Problem(place, cause, consequence="Compose will refuse the file", cure=cure)
            for place, cause in faults_of(settings)
        ),
    )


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
    command = [Written(word.text, word.span) for part in parts for word in part.items or (part,)]
    environment = [
        Written(f"{name}={value.text}", value.span)
        for name, value in settings.fields_at("environment").items()
        if value.kind != "null"
    ]
    names = [
        Written(service.name, service.span),
        *(Written(each.text, each.span) for each in settings.items_at("profiles")),
        Written(posixpath.basename(service.path), Span(service.path)),
    ]
    workload = with_signs(workload, command, environment, names)
    signs = workload.signs._replace(only_builds=_only_builds(service))
    # A setting that comes through an anchor is shared with services that do other work, and a
    # service that has Docker's socket may only pass the setting on.
    is_own = signs.demand and signs.demand.span.line in settings.node.lines(settings.key)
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
    if has_commented_request("compose", settings.node.source, settings.node.lines(settings.key)):
        return Why.REQUEST_IN_COMMENT
    software = settings.get("build") or settings.get("image")
    return Why.ADJUSTS_BASE_FILE if software and software.span.path in project.paths[:-1] else None
