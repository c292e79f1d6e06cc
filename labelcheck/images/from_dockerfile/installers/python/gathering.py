"""Collects everything that an install asks for, through includes and local projects."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from labelcheck import limits
from labelcheck.formats.dependencies import pyproject, setuptools, versions
from labelcheck.formats.dependencies.locks import LockFile, read_lock
from labelcheck.formats.dependencies.pyproject import MAIN, PythonProject, Section
from labelcheck.formats.dependencies.requirements import (
    Include,
    Item,
    Requirement,
    RequirementList,
    listing_of,
    parse_requirement,
    read_requirements,
)
from labelcheck.formats.dependencies.tables import string
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.knowledge.releases import listed_name, resolve
from labelcheck.source import Span

_PROJECT_FILES = {
    "pyproject.toml": pyproject.read_pyproject,
    "setup.cfg": setuptools.read_setup_cfg,
    "setup.py": setuptools.read_setup_py,
}


class Gathering:
    """Everything that one install asks for."""

    def __init__(self, call: Invocation, manager: str, dependencies: bool = True) -> None:
        self.call = call
        self.manager = manager  # such as pip, uv or poetry; each uses only its own sources
        self.dependencies = dependencies
        self.requirements: list[Requirement] = []
        self.constraints: dict[str, Requirement] = {}
        self.options: list[tuple[str, str]] = []
        self.resolved = False
        self.built_here: list[tuple[str, Span]] = []  # folders and URLs, whose code may be compiled
        self._seen: set[tuple[object, ...]] = set()
        self._depth = 0

    def add(
        self, listing: RequirementList, folder: str, constrains: bool = False, certain: bool = True
    ) -> "Gathering":
        """Add a list whose relative paths start from `folder`, and return this gathering."""
        self.call.files.budget.spend(len(listing.requirements) + len(listing.options))
        self.options += [(name, self._expanded(url)) for name, url in listing.options]
        self.resolved |= listing.resolved
        for each in listing.requirements:
            if (holds := self._applies(each.marker)) is False:
                continue
            if constrains:
                self.constraints[each.name] = each
            else:
                if _is_built_from_source(each):
                    self.built_here.append((each.url or each.name, each.span))
                is_certain = certain and each.certain and holds is True
                self.requirements.append(each._replace(certain=is_certain))
        for include in listing.includes:
            if self._applies(include.marker) is not False:
                self._include(include, folder, constrains, certain)
        return self

    def ask(self, items: Iterable[Item], resolved: bool = False) -> "Gathering":
        """Add items whose paths start from the command's folder, and return this gathering."""
        return self.add(listing_of(list(items), resolved), self.call.command.cwd)

    def _applies(self, marker: str, extras: Collection[str] = ()) -> bool | None:
        return versions.applies(marker, self.call.state.base.python, extras)

    def _expanded(self, text: str) -> str:
        """Replace each `${NAME}` from the environment, as pip does in a requirements file."""
        return re.sub(r"\$\{(\w+)\}", lambda match: self.call.env.get(match[1], ""), text)

    def _include(self, include: Include, folder: str, constrains: bool, certain: bool) -> None:
        state, name = self.call.state, self._expanded(include.path)
        # pip finds an included file from the including one, but a project from where it runs.
        path = absolute(self.call.command.cwd if include.kind == "project" else folder, name)
        if (key := (include.kind, path, include.extras)) in self._seen:
            return
        self._seen.add(key)
        if "://" in name:
            state.has_unread_requirements = True
            state.unread(include.span, f"{name} is a download", mentions_gpus(name))
        elif self._depth >= limits.CALL_DEPTH:
            cause = f"includes go deeper than the limit of {limits.CALL_DEPTH}"
            state.lose(include.span, cause)
        else:
            self._depth += 1
            if include.kind == "project":
                self._project(path, include)
            else:
                self._file(path, include, constrains or include.kind == "constraints", certain)
            self._depth -= 1

    def _file(self, path: str, include: Include, constrains: bool, certain: bool) -> None:
        call, (folder, name) = self.call, posixpath.split(path)
        if name in _PROJECT_FILES:
            self._project(folder, include)
        elif name.startswith("pylock.") and name.endswith(".toml"):
            if lock := call.read(path, read_lock, limits.TABLE_BYTES, include.span):
                self.ask((package.requirement for package in lock.packages), resolved=True)
        elif isinstance(exported := call.files.file(path), RequirementList):
            self.add(exported, folder, constrains, certain)
        elif (listing := call.read(path, read_requirements, span=include.span)) is not None:
            self.add(listing, folder, constrains, certain and not call.is_edited(path))

    def _project(self, folder: str, include: Include) -> None:
        self.built_here.append((folder, include.span))
        if url := self.call.state.settings.clones.get(folder):
            cloned = parse_requirement(f"git+{url}", include.span)
            if isinstance(cloned, Requirement) and (name := listed_name(cloned.name)):
                self.requirements.append(
                    Requirement(name, include.span, include.extras, is_checkout=True)
                )
        if not self.dependencies:
            return
        if project := self.open_project(folder, include):
            extras = project.names("extra") if "*" in include.extras else include.extras
            self.add_project(project, folder, [MAIN, *(("extra", extra) for extra in extras)])

    def open_project(self, folder: str, include: Include | None = None) -> PythonProject | None:
        """Read the project in a folder, for an include or else for the command itself."""
        span = include.span if include else self.call.span
        words = include.extras if include else self.call.words
        present = [name for name in _PROJECT_FILES if self.call.files.file(absolute(folder, name))]
        if not present:
            self.call.absent(folder, span, mentions_gpus(" ".join(words)), "pyproject.toml")
        merged: PythonProject | None = None
        for name in present:
            found = self.call.read(absolute(folder, name), _PROJECT_FILES[name], span=span)
            if found is None:
                return None
            sections = found.sections | (merged.sections if merged else {})
            merged = (merged or found)._replace(sections=sections, is_complete=found.is_complete)
            if merged.is_complete:
                return merged
        if "setup.py" in present:
            script = absolute(folder, "setup.py")
            self.call.unread(f"{script} computes its dependencies", self.call.text(script))
        return merged

    def add_project(self, project: PythonProject, folder: str, wanted: Collection[Section]) -> None:
        if self.manager not in ("pip", "uv"):
            self.options += pyproject.index_options(project, self.manager)
        self.ask(self.declared(project, folder, wanted))

    def add_locked(self, lock: LockFile, roots: list[Requirement], extras: Collection[str]) -> None:
        found = lock.reach(roots, self.call.state.base.python, extras, self.call.files.budget)
        self.ask(found, resolved=True)

    def declared(
        self, project: PythonProject, folder: str, wanted: Collection[Section]
    ) -> Iterator[Item]:
        """Yield a project's own dependencies, each tied to the source that this manager uses."""
        chosen = project.select(wanted)
        extras = [name for kind, name in chosen if kind == "extra"]
        sources = pyproject.poetry_sources(project) if self.manager == "poetry" else {}
        skips_sources = "--no-sources" in self.call.words or self.call.is_on("UV_NO_SOURCES")
        if self.manager == "uv" and not skips_sources:
            sources = pyproject.uv_sources(project, chosen)
        for item in chain.from_iterable(chosen.values()):
            if "extra" in item.marker:
                if self._applies(item.marker, extras) is False:
                    continue
                item = item._replace(marker="")
            if isinstance(item, Include):
                yield item._replace(path=absolute(folder, item.path))
                continue
            offered = sources.get(item.name, [])
            fitting = (
                s for s in offered if self._applies(string(s, "marker"), extras) is not False
            )
            source = next(fitting, {})
            path = string(source, "path")
            if target := absolute(folder, path) if path else string(source, "url", "git"):
                text = f"{item.name}[{','.join(item.extras)}] @ {target} ; {item.marker}"
                yield parse_requirement(text, item.span) or item
            else:
                yield item._replace(registry=item.registry or string(source, "index"))

    def listing(self) -> RequirementList:
        """Return what was collected, as a tool would export it."""
        return RequirementList(tuple(self.requirements), (), tuple(self.options), self.resolved)


def _is_built_from_source(requirement: Requirement) -> bool:
    release = resolve(requirement.name)
    is_source = bool(requirement.url) and not requirement.url.endswith(".whl")
    return is_source or bool(release and release.compiles and not requirement.url)
