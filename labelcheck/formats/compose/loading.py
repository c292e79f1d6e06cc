"""Merges the files of one Compose project, through `include` and `extends`."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, invisible_cause
from labelcheck.files.yamlfile import Node
from labelcheck.findings import BlindSpot
from labelcheck.formats.build import Build, NamedContext, Written, local_path
from labelcheck.formats.compose.values import (
    Interpolation,
    Setting,
    apply_tags,
    expand_gpus,
    merge,
)
from labelcheck.formats.compose.variables import read_variables
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import folder_of
from labelcheck.limits import Budget
from labelcheck.source import Span
from labelcheck.unknowns import is_known


class Service(NamedTuple):
    name: str
    settings: Setting  # `environment` and similar tables are always mappings
    folder: str  # its project's folder; an included project has its own
    path: str  # the last of the project's own files that declares it, or includes it
    build: Build | None = None  # `DeclaredBuilds.like` adds the other names that it is given

    @property
    def span(self) -> Span:
        return self.settings.own_key.span

    @property
    def profiles(self) -> tuple[str, ...]:
        """The profiles that enable the service. A service with none always runs."""
        return tuple(item.text for item in self.settings.items_at("profiles"))


class ComposeProject(NamedTuple):
    paths: tuple[str, ...]  # as `-f` would give them
    services: Mapping[str, Service]  # of every profile
    borrowed: frozenset[tuple[str, str]]  # the path and name of each service included or extended
    blind_spots: tuple[BlindSpot, ...]


class ComposeLoader:
    """Loads one project. Raises InputError for a fault in its files, or in one that they extend."""

    def __init__(self, files: ProjectFiles, documents: Callable[[str], list[Node]]) -> None:
        self._files = files
        self._documents = documents
        self._budget = Budget(limits.YAML_NODES, "one Compose project")
        self._blind_spots: list[BlindSpot] = []
        self._borrowed: set[tuple[str, str]] = set()
        self._open: list[str] = []  # the files whose includes are being read

    def project(
        self, paths: Sequence[str], folder: str, variables: Mapping[str, str]
    ) -> ComposeProject:
        scope = Interpolation(variables, variables, folder, self._budget)
        declared = self._services(paths, scope).items()
        self._merged = {name: each for name, each in declared if each.settings.tag != "!reset"}
        for service in self._merged.values():
            _finish(service, folder)
        documents = (document for path in paths for document in self._documents(path))
        names = [scope.text(each.get("name")) for each in documents if each.get("name")]
        implied = re.sub(r"[^a-z0-9_-]", "", posixpath.basename(folder).lower()).lstrip("_-")
        # It is empty if only the checkout's folder would give the project a name.
        self._project_name = variables.get("COMPOSE_PROJECT_NAME") or [implied, *names][-1]
        services = {}
        for name, service in self._merged.items():
            self._contexts_followed = 0
            services[name] = service._replace(build=self._build(service))
        spots = tuple(dict.fromkeys(self._blind_spots))
        return ComposeProject(tuple(paths), services, frozenset(self._borrowed), spots)

    def _note(self, span: Span, message: str) -> None:
        self._blind_spots.append(BlindSpot(span, message))

    def _check_mapping(self, node: Node, title: str) -> None:
        """Note a blind spot if a node holds text or a list where Compose needs a mapping."""
        if node.text_at() or node.items:
            cause = f"it is {'a list' if node.items else 'text'}, where Compose needs a mapping"
            self._note(node.span, f"{title} is not read: {cause}{invisible_cause(node.text)}")

    def _services(self, paths: Sequence[str], scope: Interpolation) -> dict[str, Service]:
        services: dict[str, Service] = {}
        for path in paths:
            self._budget.spend(limits.YAML_FILE_NODES, path)
            for document in self._documents(path):
                for service in self._declared(path, document, scope):
                    if earlier := services.get(service.name):
                        settings = merge(earlier.settings, service.settings)
                        service = earlier._replace(settings=settings, path=path)
                    expand_gpus(service.settings)
                    services[service.name] = service
        return services

    def _declared(self, path: str, document: Node, scope: Interpolation) -> list[Service]:
        services = [
            service._replace(path=path)
            for entry in document.items_at("include")
            for service in self._included(scope.value(entry), scope)
        ]
        if table := document.get("services"):
            self._check_mapping(table, "`services`")
            for name, node in table.fields.items():
                self._check_mapping(node, f"service `{name}`")
                settings = self._extended(table, name, scope, ())
                services.append(Service(name, settings, scope.folder, path))
        return services

    def _included(self, entry: Setting, scope: Interpolation) -> list[Service]:
        """Return an included project's services. The outer variables override its own `.env`."""
        found = [self._existing(each) for each in _listed(entry.get("path") or entry)]
        paths = [path for path in found if path]
        if not paths or len(paths) < len(found):
            return []
        if entry.span.path in self._open or len(self._open) >= limits.CALL_DEPTH:
            cause = f"forms a cycle, or nests deeper than the limit of {limits.CALL_DEPTH}"
            self._note(entry.span, f"this `include` {cause}")
            return []
        directory = entry.get("project_directory")
        folder = local_path(scope.folder, directory.text) if directory else folder_of(paths[0])
        if folder is None:
            return []
        env_files = (local_path(scope.folder, each.text) for each in _listed(entry.get("env_file")))
        self._open.append(entry.span.path)
        try:
            variables = read_variables(
                self._files.tree, folder, scope.variables, list(filter(None, env_files))
            )
            services = self._services(paths, scope._replace(variables=variables, folder=folder))
        except InputError as error:
            if self._budget.is_spent:
                raise
            self._note(error.span, f"its services are not read: {error.cause}")
            return []
        finally:
            self._open.pop()
        self._borrowed.update((path, name) for path in paths for name in services)
        for service in services.values():
            _finish(service, folder)
        return list(services.values())

    def _extended(
        self, table: Node, name: str, scope: Interpolation, heirs: tuple[Node, ...]
    ) -> Setting:
        """Return a service's settings, merged over those of the service that it extends.

        An extended file has its own folder, but takes the project's variables.
        """
        node = table.fields[name]
        own = scope.value(node, table.key(name))
        if heirs and heirs[0].source.path != node.source.path:
            expand_gpus(own)
        extends = own.get("extends")
        if extends is None or node in heirs:
            return own
        if len(heirs) >= limits.CALL_DEPTH:
            raise InputError(
                node.span, f"`extends` nests deeper than the limit of {limits.CALL_DEPTH}"
            )
        parent, tables = extends.text or extends.text_at("service"), [table]
        if file := extends.get("file"):
            if (path := self._existing(file)) is None:
                return own
            self._borrowed.add((path, parent))
            scope = scope._replace(folder=folder_of(path))
            tables = list(filter(None, (d.get("services") for d in self._documents(path))))
        holder = next((each for each in reversed(tables) if parent in each.fields), None)
        if holder is None:
            self._note(extends.span, f"there is no service `{parent}` to extend")
            return own
        own.fields = {key: value for key, value in own.fields.items() if key != "extends"}
        inherited = self._extended(holder, parent, scope, (*heirs, node))
        apply_tags(inherited)
        return merge(inherited, own)

    def _existing(self, written: Setting) -> str | None:
        path = local_path(written.folder, written.text)
        if path and not self._files.tree.exists(path):
            if not self._files.may_be_made(path):
                self._note(written.span, f"{path} does not exist")
            return None
        return path or None

    def _build(self, service: Service, users: tuple[str, ...] = ()) -> Build | None:
        """Return the service's build, or None unless it builds a file of the project."""
        build = service.settings.get("build")
        if build is None or build.kind != "mapping" or "dockerfile_inline" in build.fields:
            return None
        context = local_path(build.fields["context"].folder, build.text_at("context"))
        dockerfile = local_path(context, build.text_at("dockerfile") or "Dockerfile")
        if not dockerfile or not is_known(build.text_at("target")):
            return None

        def named_context(value: Setting) -> NamedContext:
            kind, _, name = value.text.partition(":")
            if kind != "service":
                return NamedContext.parse(value.text, value.folder)
            self._contexts_followed += 1
            is_followed = name not in users and self._contexts_followed <= limits.CALL_DEPTH
            if name not in self._merged or not is_followed:
                return NamedContext()
            return NamedContext(build=self._build(self._merged[name], (*users, service.name)))

        labels = {key: each.text for key, each in build.fields_at("labels").items()}
        platforms = [each.text for each in build.items_at("platforms")]
        contexts = {k: named_context(v) for k, v in build.fields_at("additional_contexts").items()}
        args = {k: None if v.kind == "null" else v.text for k, v in build.fields_at("args").items()}
        target, tags = build.text_at("target") or None, self._tags(service)
        platforms = platforms or [service.settings.text_at("platform")]
        origin = build.own_key.span
        plain = Build(dockerfile, context, target, tags=tags, origin=origin, source="compose")
        return plain.with_settings(labels, platforms, contexts).with_args(args)

    def _tags(self, service: Service) -> tuple[Written, ...]:
        settings = service.settings
        tags = [Written(each.text, each.span) for each in settings.items_at("build", "tags")]
        if (image := settings.get("image")) and image.text:
            tags.insert(0, Written(image.text, image.span))
        elif self._project_name:
            tags.insert(0, Written(f"{self._project_name}-{service.name}", service.span))
        return tuple(tags)


def _finish(service: Service, folder: str) -> None:
    """Apply a service's tags once its project is merged, and give its build the default context."""
    apply_tags(service.settings)
    build = service.settings.get("build")
    if build and build.kind == "mapping" and "context" not in build.fields:
        context = Setting(build.own_key, None, folder)
        context.text = "."
        build.fields = {**build.fields, "context": context}


def _listed(value: Setting | None) -> Sequence[Setting]:
    return () if value is None else value.items or (value,)
