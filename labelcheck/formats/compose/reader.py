"""Finds the project that each Compose file belongs to."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from labelcheck.analysis.shell.options import Options
from labelcheck.errors import InputError
from labelcheck.files.reads import Memo
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.formats.compose.loading import ComposeLoader, ComposeProject, Service
from labelcheck.formats.compose.values import MERGE_TAGS
from labelcheck.formats.compose.variables import read_variables
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import (
    folder_of,
    folders_above,
    has_compose_name,
)

# In the order in which Compose looks for them.
MAIN_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDE_NAMES = tuple(
    f"{stem}.override.{end}" for stem in ("compose", "docker-compose") for end in ("yml", "yaml")
)
_TEMPLATE = re.compile(r"\{%|(?<![\"'$])\{\{")
_LAST_PART = re.compile(r"[._-][^._/-]+(\.ya?ml)$")


class ComposeReader:
    """Reads Compose files for builds, workloads and CI jobs. Its methods raise InputError."""

    def __init__(self, files: ProjectFiles) -> None:
        self.files = files
        self._documents: Memo[str, list[Node]] = Memo(files.tree.recorder)
        self._projects: Memo[Hashable, ComposeProject] = Memo(files.tree.recorder)
        self._borrowed: Memo[None, set[tuple[str, str]]] = Memo(files.tree.recorder)

    @property
    def paths(self) -> list[str]:
        """The files with a Compose file's name. The methods take a file of any name."""
        return self.files.named(has_compose_name)

    def project(self, path: str) -> ComposeProject:
        """Return the project of this file alone or, if it only adjusts another file, of both."""
        alone = self.load([path])
        base = self._base_of(alone)
        return self.load([*self.project(base).paths, path]) if base else alone

    def services(self, path: str) -> list[Service]:
        """Return the services that a file declares or includes.

        A service that a file in another folder includes or extends belongs to that file, because
        it takes that file's variables.
        """
        services = [each for each in self.project(path).services.values() if each.path == path]
        if posixpath.basename(path) in MAIN_NAMES:
            return services
        borrowed = self._borrowed.get(None, self._borrowed_across_folders)
        return [each for each in services if (path, each.name) not in borrowed]

    def selected(
        self,
        options: Options,
        names: Sequence[str],
        environment: Mapping[str, str],
        name_of: Callable[[str], str | None],
    ) -> list[Service]:
        """Return the services that a `docker compose` command names, or else the active ones.

        `name_of` converts a path on the command line to a path of the project. A file that cannot
        be read gives no services; its fault is reported where it is read by itself.
        """
        directory = options.last("--project-directory")
        folder = name_of(directory or ".")
        env_files = list(filter(None, map(name_of, options.all("--env-file"))))
        written = options.all("-f", "--file")
        try:
            if folder is not None and not written:  # Its `.env` may name the files.
                environment = read_variables(self.files.tree, folder, environment, env_files)
            written = written or environment.get("COMPOSE_FILE", "").split(":")
            given = [name_of(each) for each in written if each]
            paths = list(filter(None, given)) or self._nearest_paths(folder or "")
            if None in given or not paths or (folder is None and (directory or not given)):
                return []
            home = folder if directory and folder is not None else folder_of(paths[0])
            variables = read_variables(self.files.tree, home, environment, env_files)
            services = self.load(paths, variables, home, env_files).services
        except InputError:
            return []
        if names:
            return [services[name] for name in names if name in services]
        listed = options.all("--profile") or variables.get("COMPOSE_PROFILES", "").split(",")
        profiles = set(map(str.strip, listed))
        return [
            service
            for service in services.values()
            if not service.profiles or not profiles.isdisjoint((*service.profiles, "*"))
        ]

    def load(
        self,
        paths: Sequence[str],
        environment: Mapping[str, str] | None = None,
        folder: str | None = None,
        env_files: Sequence[str] = (),
    ) -> ComposeProject:
        """Load a project as Compose does with `-f`, `--project-directory` and `--env-file`."""
        folder = folder_of(paths[0]) if folder is None else folder
        variables = read_variables(self.files.tree, folder, environment or {}, env_files)
        load = partial(ComposeLoader(self.files, self._parsed).project, paths, folder, variables)
        return self._projects.get((tuple(paths), folder, frozenset(variables.items())), load)

    def default_paths(self, folder: str) -> list[str]:
        """Return the files that Compose reads in a folder when it is given none."""
        paths = (posixpath.join(folder, name) for name in MAIN_NAMES)
        main = next(filter(self.files.tree.is_file, paths), None)
        if main is None:
            return []
        overrides = (posixpath.join(folder, name) for name in _OVERRIDE_NAMES)
        return [main, *list(filter(self.files.tree.is_file, overrides))[:1]]

    def _nearest_paths(self, folder: str) -> list[str]:
        """Return the default files of a folder, or else of the nearest one above it with any."""
        folders = folders_above(posixpath.join(folder, MAIN_NAMES[0]))
        return next(filter(None, map(self.default_paths, folders)), [])

    def _parsed(self, path: str) -> list[Node]:
        """Return a file's documents, or [] for a template, such as Jinja's."""
        source = self.files.tree.read(path)
        try:
            return self._documents.get(path, partial(parse_yaml_documents, source))
        except InputError:
            if _TEMPLATE.search(source.text):
                return []
            raise

    def _borrowed_across_folders(self) -> set[tuple[str, str]]:
        found = set()
        for path in self.paths:
            if re.search(r"\b(?:include|extends)\b", self.files.text(path)):
                with suppress(InputError):
                    borrowed = self.project(path).borrowed
                    found |= {each for each in borrowed if folder_of(each[0]) != folder_of(path)}
        return found

    def _base_of(self, alone: ComposeProject) -> str | None:
        """Return the nearest file with a service that the given project only adjusts."""
        [path] = alone.paths
        if posixpath.basename(path) in MAIN_NAMES:
            return None
        adjusted = {
            name
            for name, service in alone.services.items()
            if ".override." in path or not self._stands_alone(service, alone)
        }
        if not adjusted and not any(tag in self.files.text(path) for tag in MERGE_TAGS):
            return None
        for base in self._possible_bases(path):
            with suppress(InputError):  # The base's fault is reported for the base.
                if not adjusted or adjusted & self.load([base]).services.keys():
                    return base
        return None

    def _stands_alone(self, service: Service, project: ComposeProject) -> bool:
        settings = service.settings
        if not settings.fields_at("depends_on").keys() <= project.services.keys():
            return False
        if "build" not in settings.fields:
            return "image" in settings.fields
        context = settings.get("build", "context")
        is_implied = context is None or context.node is settings.fields["build"].own_key
        if is_implied and not settings.get("build", "dockerfile"):
            return False
        return service.build is None or self.files.tree.exists(service.build.dockerfile)

    def _possible_bases(self, path: str) -> Iterator[str]:
        """Yield the files that this one may adjust: those with shorter names, then main files."""
        shorter = path
        while (name := _LAST_PART.sub(r"\1", shorter)) != shorter:
            shorter = name
            if name in self.paths and posixpath.basename(name) not in MAIN_NAMES:
                yield name
        for folder in folders_above(path):
            yield from self.default_paths(folder)[:1]
        base = _LAST_PART.sub(r".base\1", path)
        if base in self.paths and base != path:
            yield base
