"""Merges the files of one Compose project, through `include` and `extends`."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.builds.missing import may_be_made
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node
from labelcheck.formats.build import local_path
from labelcheck.formats.compose.merging import merge, without_resets
from labelcheck.formats.compose.model import ComposeProject, Service
from labelcheck.formats.compose.values import Interpolation, Value
from labelcheck.knowledge.file_names import folder_of
from labelcheck.limits import Budget

if TYPE_CHECKING:
    from labelcheck.formats.compose.reader import ComposeReader


class Loader:
    """Raises InputError for a fault in the project's own files, or in one that they extend."""

    def __init__(self, reader: "ComposeReader") -> None:
        self.reader = reader
        self.files = reader.files
        self.budget = Budget(limits.COMPOSE_STEPS, "one Compose project")
        self._borrowed: set[tuple[str, str]] = set()
        self._open: list[str] = []  # the files whose includes are being read

    def project(
        self, paths: Sequence[str], folder: str, variables: Mapping[str, str]
    ) -> ComposeProject:
        scope = Interpolation(variables, folder, self.budget)
        services = self._services(paths, scope)
        documents = (document for path in paths for document in self.reader.documents(path))
        names = [scope.text(each.get("name")) for each in documents if each.get("name")]
        implied = re.sub(r"[^a-z0-9_-]", "", folder.rpartition("/")[2].lower()).lstrip("_-")
        return ComposeProject(
            paths=tuple(paths),
            name=variables.get("COMPOSE_PROJECT_NAME") or (names[-1] if names else implied),
            services={
                name: service._replace(settings=without_resets(service.settings))
                for name, service in services.items()
                if service.settings.node.tag != "!reset"
            },
            borrowed=frozenset(self._borrowed),
        )

    def _services(self, paths: Sequence[str], scope: Interpolation) -> dict[str, Service]:
        services: dict[str, Service] = {}
        for path in paths:
            for document in self.reader.documents(path):
                for service in self._declared(path, document, scope):
                    if earlier := services.get(service.name):
                        settings = merge(earlier.settings, service.settings)
                        service = earlier._replace(settings=settings, path=path)
                    services[service.name] = service
        return services

    def _declared(self, path: str, document: Node, scope: Interpolation) -> list[Service]:
        includes, table = document.get("include"), document.get("services")
        services = [
            service._replace(path=path)
            for entry in (includes.items if includes else ())
            for service in self._included(scope.value(entry), scope)
        ]
        for name in table.fields if table else ():
            assert table
            settings = self._extended(table, name, scope, ())
            services.append(Service(name, settings, scope.folder, path))
        return services

    def _included(self, entry: Value, scope: Interpolation) -> list[Service]:
        """An included project has its own folder and `.env`, which the outer variables outrank."""
        found = [self._existing(each) for each in _listed(entry.get("path") or entry)]
        paths = [path for path in found if path]
        if not paths or len(paths) < len(found):
            return []
        if entry.span.path in self._open or len(self._open) >= limits.CALL_DEPTH:
            cause = f"leads back here, or deeper than the limit of {limits.CALL_DEPTH}"
            self.files.note(entry.span, f"this `include` {cause}")
            return []
        directory = entry.get("project_directory")
        folder = local_path(scope.folder, directory.text) if directory else folder_of(paths[0])
        if folder is None:
            return []
        env_files = (local_path(scope.folder, each.text) for each in _listed(entry.get("env_file")))
        self._open.append(entry.span.path)
        try:
            variables = self.reader.variables(
                folder, scope.variables, list(filter(None, env_files))
            )
            services = self._services(paths, Interpolation(variables, folder, self.budget))
        except InputError as error:
            if self.budget.is_spent:
                raise
            self.files.note(error.span, f"its services are not read: {error.cause}")
            return []
        finally:
            self._open.pop()
        self._borrowed.update((path, name) for path in paths for name in services)
        return list(services.values())

    def _extended(
        self, table: Node, name: str, scope: Interpolation, heirs: tuple[Node, ...]
    ) -> Value:
        """A file that is extended has its own folder, but takes the project's variables."""
        node = table.fields[name]
        own = scope.value(node, table.key(name))
        extends = own.get("extends")
        if extends is None or node in heirs:
            return own
        if len(heirs) >= limits.CALL_DEPTH:
            raise InputError(node.span, f"`extends` goes past the limit of {limits.CALL_DEPTH}")
        parent, tables = extends.text or extends.text_at("service"), [table]
        if file := extends.get("file"):
            if (path := self._existing(file)) is None:
                return own
            self._borrowed.add((path, parent))
            scope = scope._replace(folder=folder_of(path))
            tables = list(filter(None, (d.get("services") for d in self.reader.documents(path))))
        holder = next((each for each in reversed(tables) if parent in each.fields), None)
        if holder is None:
            self.files.note(extends.span, f"there is no service `{parent}` to extend")
            return own
        own = own._replace(fields={key: v for key, v in own.fields.items() if key != "extends"})
        return merge(self._extended(holder, parent, scope, (*heirs, node)), own)

    def _existing(self, written: Value) -> str | None:
        path = local_path(written.folder, written.text)
        if path and not self.files.tree.exists(path):
            if not may_be_made(path, self.files):
                self.files.note(written.span, f"{path} does not exist")
            return None
        return path or None


def _listed(value: Value | None) -> Sequence[Value]:
    return () if value is None else value.items or (value,)
