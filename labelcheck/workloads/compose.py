"""Compose services as workloads."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.findings import Note, Problem
from labelcheck.formats.build import Written
from labelcheck.formats.compose import requests as compose_requests
from labelcheck.formats.compose.model import ComposeProject, Service
from labelcheck.formats.compose.reader import ComposeReader
from labelcheck.knowledge.file_names import is_compose_file
from labelcheck.source import Span
from labelcheck.workloads.compose_siblings import Declared, with_excuses
from labelcheck.workloads.files import WorkloadFiles
from labelcheck.workloads.model import Signs, Workload
from labelcheck.workloads.signs import is_commented_out, request_to_paste, signs_of

_BUILD_WORD = re.compile(r"(?<![a-z])(?:build|builder|bake)(?![a-z])")


def read_compose(files: WorkloadFiles, reader: ComposeReader) -> list[Workload]:
    declared: list[Declared] = []
    borrowed: set[tuple[str, str]] = set()
    for path in _paths(files):
        try:
            project = reader.project(path)
            declared += _declared(reader.services(path), project)
            borrowed |= project.borrowed
            files.blind_spots += project.blind_spots
        except InputError as error:
            files.note_fault(error)
    return [
        each.excused("the file that includes or extends it answers for it")
        if (each.group[-1], each.name) in borrowed
        else each
        for each in with_excuses(declared, files.config.bases)
        if each.image or each.build or each.request or each.request_faults
    ]


def _declared(services: Iterable[Service], project: ComposeProject) -> list[Declared]:
    is_recipe = all(
        _only_builds(each) and each.settings.get("image") for each in project.services.values()
    )
    found = []
    for service in services:
        workload = _workload(service, project)
        workload = workload.excused("it is only built") if is_recipe else workload
        found.append(Declared(workload, service.settings.fields))
    return found


def _paths(files: WorkloadFiles) -> Iterator[str]:
    marked = set(files.of("compose"))
    for path in files.paths:
        if is_compose_file(path) or (
            path in marked and any(map(_is_compose, files.documents(path, telltale="(?!)")))
        ):
            yield path


def _is_compose(document: Node) -> bool:
    known = load_data("workloads")["compose"]["keys"]
    services = document.fields_at("services").values()
    return (
        bool(services)
        and all(key in known or key.startswith("x-") for key in document.fields)
        and all(
            each.text_at("image") or each.get("build") or each.get("extends") for each in services
        )
    )


def _workload(service: Service, project: ComposeProject) -> Workload:
    settings, image = service.settings, service.settings.get("image")
    requests = list(compose_requests.requests_of(settings))
    signs = _signs(service, project)
    is_for_computing = any(request.use == "compute" for request in requests)
    counts = [request.gpus for request in requests if request.gpus is not None]
    return Workload(
        kind="compose",
        name=service.name,
        span=service.span,
        group=project.paths,
        image=Written(image.text, image.span) if image and image.text else None,
        build=service.build,
        signs=signs._replace(has_other_use=signs.has_other_use or not is_for_computing),
        request=Note(requests[0].span, "") if requests else None,
        request_faults=tuple(
            Problem(
                *each,
                consequence="Compose will refuse the file",
                cure=f"ask for it like this:{request_to_paste('compose')}",
            )
            for each in compose_requests.faults_of(settings)
        ),
        gpus=sum(counts) if counts else None if requests else 0,
    )


def _signs(service: Service, project: ComposeProject) -> Signs:
    settings = service.settings
    parts = filter(None, map(settings.get, ("entrypoint", "command")))
    command = [Written(word.text, word.span) for part in parts for word in part.items or (part,)]
    environment = [
        Written(f"{name}={value.text}", value.span)
        for name, value in settings.fields_at("environment").items()
        if value.kind != "null"
    ]
    names = [
        Note(service.span, service.name),
        *(Note(each.span, each.text) for each in settings.items_at("profiles")),
        Note(Span(service.path), posixpath.basename(service.path)),
    ]
    signs = signs_of(command, environment, names)
    # What comes through an anchor is shared with services that do other work, and one that has
    # Docker's socket may hand the setting on.
    is_own = signs.demand and signs.demand.span.line in settings.node.lines(settings.key)
    starts_others = any("docker.sock" in each.text for each in settings.items_at("volumes"))
    return signs._replace(
        demand=signs.demand if is_own and not starts_others else None,
        excuse=signs.excuse or _excuse(service, project),
        only_builds=_only_builds(service),
    )


def _only_builds(service: Service) -> bool:
    keys = service.settings.fields.keys()
    return "build" in keys and keys <= set(load_data("workloads")["compose"]["build_keys"])


def _excuse(service: Service, project: ComposeProject) -> str:
    settings = service.settings
    names = " ".join((posixpath.basename(service.path), service.name, *service.profiles))
    if settings.get("build") and _BUILD_WORD.search(names.lower()):
        return "it is only built"
    if "0" in (settings.text_at("scale"), settings.text_at("deploy", "replicas")):
        return "it is not started"
    if "arm" in settings.text_at("platform"):
        return "the tables do not describe its machine"
    if settings.text_at("privileged") == "true":
        return "it reaches every device"
    if compose_requests.is_left_to_a_variable(settings):
        return "a variable decides"
    if is_commented_out("compose", settings.node, settings.key):
        return "its request is there to be uncommented"
    software = settings.get("build") or settings.get("image")
    if software and software.span.path in project.paths[:-1]:
        return "the file that it adjusts answers for it"
    return ""
