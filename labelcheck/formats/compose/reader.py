"""Finds the project that each Compose file belongs to. Methods raise InputError."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from labelcheck.builds.files import BuildFiles
from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.formats.compose.loading import Loader
from labelcheck.formats.compose.merging import MERGE_TAGS
from labelcheck.formats.compose.model import ComposeProject, Service
from labelcheck.formats.compose.variables import read_dotenv
from labelcheck.knowledge.file_names import folder_of, folders_above, is_compose_file

# In the order in which Compose looks for them.
_MAIN_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_TEMPLATE = re.compile(r"\{%|(?<![\"'$])\{\{")
_LAST_PART = re.compile(r"[._-][^._/-]+(\.ya?ml)$")


class ComposeReader:
    def __init__(self, files: BuildFiles) -> None:
        self.files = files
        self._documents: dict[str, list[Node]] = {}
        self._loaded: dict[object, ComposeProject] = {}
        self._projects: dict[str, ComposeProject] = {}

    @cached_property
    def paths(self) -> list[str]:
        """The files with a Compose file's name. The methods take a file of any name."""
        return self.files.named(lambda p: is_compose_file(p) and not p.startswith(".github/"))

    def project(self, path: str) -> ComposeProject:
        """The file alone or, if it only adjusts another, laid over that one."""
        if path not in self._projects:
            alone = self.load([path])
            base = self._base_of(alone)
            self._projects[path] = alone  # in case the base leads back to it
            if base:
                self._projects[path] = self.load([*self.project(base).paths, path])
        return self._projects[path]

    def services(self, path: str) -> list[Service]:
        """Those of the file's project that it declares or includes.

        What a file in another folder includes or extends is left to that one, whose variables
        it takes.
        """
        is_main = posixpath.basename(path) in _MAIN_NAMES
        return [
            service
            for service in self.project(path).services.values()
            if service.path == path and (is_main or (path, service.name) not in self._borrowed)
        ]

    def load(
        self,
        paths: Sequence[str],
        environment: Mapping[str, str] | None = None,
        folder: str | None = None,
        env_files: Sequence[str] = (),
    ) -> ComposeProject:
        """As `docker compose` would, with `-f`, `--project-directory` and `--env-file`."""
        folder = folder_of(paths[0]) if folder is None else folder
        variables = self.variables(folder, environment or {}, env_files)
        key = (tuple(paths), folder, frozenset(variables.items()))
        if key not in self._loaded:
            self._loaded[key] = Loader(self).project(paths, folder, variables)
        return self._loaded[key]

    def default_paths(self, folder: str) -> list[str]:
        """The files that Compose reads in a folder when it is given none."""
        paths = (posixpath.join(folder, name) for name in _MAIN_NAMES)
        main = next(filter(self.files.tree.is_file, paths), None)
        if main is None:
            return []
        overrides = (f"{main.rpartition('.')[0]}.override.{end}" for end in ("yml", "yaml"))
        return [main, *list(filter(self.files.tree.is_file, overrides))[:1]]

    def documents(self, path: str) -> list[Node]:
        """Empty for a template, such as Jinja's."""
        if path not in self._documents:
            source = self.files.tree.read(path)
            try:
                self._documents[path] = parse_yaml_documents(source)
            except InputError:
                if not _TEMPLATE.search(source.text):
                    raise
                self._documents[path] = []
        return self._documents[path]

    def variables(
        self, folder: str, outer: Mapping[str, str], env_files: Sequence[str] = ()
    ) -> Mapping[str, str]:
        tree, variables = self.files.tree, dict(outer)
        for path in env_files or [posixpath.join(folder, ".env")]:
            if source := tree.try_read(path):
                variables |= read_dotenv(source, outer)
        return variables

    @cached_property
    def _borrowed(self) -> set[tuple[str, str]]:
        found = set()
        for path in self.paths:
            if re.search(r"\b(?:include|extends)\b", self.files.text(path)):
                with suppress(InputError):
                    borrowed = self.project(path).borrowed
                    found |= {each for each in borrowed if folder_of(each[0]) != folder_of(path)}
        return found

    def _base_of(self, alone: ComposeProject) -> str | None:
        """The nearest file that has a service which this one only adjusts."""
        [path] = alone.paths
        if posixpath.basename(path) in _MAIN_NAMES:
            return None
        adjusted = {
            name
            for name, service in alone.services.items()
            if ".override." in path or not self._stands_alone(service, alone)
        }
        for base in self._possible_bases(path) if adjusted or self._has_tags(path) else ():
            with suppress(InputError):  # a fault of the base's own
                if not adjusted or adjusted & self.load([base]).services.keys():
                    return base
        return None

    def _has_tags(self, path: str) -> bool:
        return any(tag in self.files.text(path) for tag in MERGE_TAGS)

    def _stands_alone(self, service: Service, project: ComposeProject) -> bool:
        settings = service.settings
        if not settings.fields_at("depends_on").keys() <= project.services.keys():
            return False
        if "build" not in settings.fields:
            return "image" in settings.fields
        if not (settings.get("build", "context") or settings.get("build", "dockerfile")):
            return False
        build = project.build_of(service)
        return build is None or self.files.tree.exists(build.dockerfile)

    def _possible_bases(self, path: str) -> Iterator[str]:
        """For `compose.dev.gpu.yml`: `compose.dev.yml`, the main file, then those above."""
        shorter = path
        while (name := _LAST_PART.sub(r"\1", shorter)) != shorter:
            shorter = name
            if name in self.paths and posixpath.basename(name) not in _MAIN_NAMES:
                yield name
        for folder in folders_above(path):
            yield from self.default_paths(folder)[:1]
        base = _LAST_PART.sub(r".base\1", path)
        if base in self.paths and base != path:
            yield base
