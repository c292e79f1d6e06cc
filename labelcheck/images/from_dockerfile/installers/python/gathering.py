"""Gathers all that an install asks for, through includes and local projects."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.formats.dependencies import versions
from labelcheck.formats.dependencies.listing import (
    Include,
    Requirement,
    RequirementList,
    listing_of,
    parse_requirement,
)
from labelcheck.formats.dependencies.requirements import read_requirements
from labelcheck.images.from_dockerfile.files.entries import ProjectFile
from labelcheck.images.from_dockerfile.files.filesystem import absolute
from labelcheck.images.from_dockerfile.installers.invocation import Invocation
from labelcheck.knowledge.gpu_words import mentions_gpus
from labelcheck.knowledge.releases import listed_name, resolve
from labelcheck.source import Span

if TYPE_CHECKING:
    from labelcheck.formats.dependencies.pyproject import PythonProject, Section


class Gathering:
    def __init__(self, call: Invocation, manager: str, dependencies: bool = True) -> None:
        self.call = call
        self.manager = manager  # pip, uv or poetry: each heeds only its own sources
        self.dependencies = dependencies
        self.requirements: list[Requirement] = []
        self.constraints: dict[str, Requirement] = {}
        self.options: list[tuple[str, str]] = []
        self.resolved = False
        self.built_here: list[tuple[str, Span]] = []  # folders and URLs, whose code may be compiled
        self._seen: set[tuple[object, ...]] = set()
        self._depth = 0

    def add(
        self, listing: RequirementList, folder: str, role: str = "", certain: bool = True
    ) -> None:
        """`folder` is the one that the listing's relative paths start from."""
        self.call.files.budget.spend(len(listing.requirements) + len(listing.options))
        self.options += [(name, self._expanded(url)) for name, url in listing.options]
        self.resolved |= listing.resolved
        for each in listing.requirements:
            if (holds := self._applies(each.marker)) is False:
                continue
            if role == "constraints":
                self.constraints[each.name] = each
            else:
                self.built_here += [(each.url or each.name, each.span)] * is_built_from_source(each)
                is_certain = certain and each.certain and holds is True
                self.requirements.append(each._replace(certain=is_certain))
        for include in listing.includes:
            if self._applies(include.marker) is not False:
                self._include(include, folder, role, certain)

    def _applies(self, marker: str) -> bool | None:
        return versions.applies(marker, self.call.state.base.python)

    def _expanded(self, text: str) -> str:
        """pip puts in `${NAME}` from its environment."""
        head, *pieces = text.split("${")
        parts = (piece.partition("}") for piece in pieces)
        return head + "".join(self.call.env.get(name, "") + rest for name, _, rest in parts)

    def _include(self, include: Include, folder: str, role: str, certain: bool) -> None:
        state, name = self.call.state, self._expanded(include.path)
        # pip finds an included file from the including one, but a project from where it runs.
        path = absolute(self.call.command.cwd if include.kind == "project" else folder, name)
        if (key := (include.kind, path, include.extras)) in self._seen:
            return
        self._seen.add(key)
        if "://" in name:
            state.unread(include.span, f"{name} is a download", mentions_gpus(name))
        elif self._depth >= limits.CALL_DEPTH:
            cause = f"includes go deeper than the limit of {limits.CALL_DEPTH}"
            state.lose(include.span, cause)
        else:
            self._depth += 1
            if include.kind == "project":
                self._project(path, include)
            else:
                self._file(path, include, role or include.kind.replace("requirements", ""), certain)
            self._depth -= 1

    def _file(self, path: str, include: Include, role: str, certain: bool) -> None:
        file, (folder, name) = self.call.files.file(path), posixpath.split(path)
        if name in ("pyproject.toml", "setup.py", "setup.cfg"):
            self._project(folder, include)
        elif name.startswith("pylock.") and name.endswith(".toml"):
            from labelcheck.formats.dependencies.locks import read_lock

            if lock := self.call.read(path, read_lock, include.span, limits.TABLE_BYTES):
                locked = listing_of([package.requirement for package in lock.packages])
                self.add(locked._replace(resolved=True), folder)
        elif isinstance(file, RequirementList):
            self.add(file, folder, role, certain)
        elif (listing := self.call.read(path, read_requirements, include.span)) is not None:
            self.add(
                listing,
                folder,
                role,
                certain and not (isinstance(file, ProjectFile) and file.edited),
            )

    def _project(self, folder: str, include: Include) -> None:
        self.built_here.append((folder, include.span))
        if url := self.call.state.settings.get(f"clone {folder}"):
            cloned = parse_requirement(f"git+{url}", include.span)
            if isinstance(cloned, Requirement) and (name := listed_name(cloned.name)):
                self.requirements.append(
                    Requirement(name, include.span, include.extras, is_checkout=True)
                )
        if not self.dependencies:
            return
        mention = mentions_gpus(" ".join(include.extras))
        if project := self.open_project(folder, include.span, mention):
            extras = project.names("extra") if "*" in include.extras else include.extras
            wanted = [("main", ""), *(("extra", extra) for extra in extras)]
            self.add_project(project, folder, wanted)

    def open_project(
        self, folder: str, span: Span, mention: bool = False
    ) -> "PythonProject | None":
        """`mention` says whether what is asked of the project mentions GPUs."""
        names = ("pyproject.toml", "setup.cfg", "setup.py")
        present = [name for name in names if self.call.files.file(absolute(folder, name))]
        if not present:
            self.call.absent(folder, span, mention, "pyproject.toml")
            return None
        from labelcheck.formats.dependencies import pyproject, setuptools

        parsers = (pyproject.read_pyproject, setuptools.read_setup_cfg, setuptools.read_setup_py)
        merged: PythonProject | None = None
        for name, parser in zip(names, parsers, strict=True):
            if name in present and not (merged and merged.is_complete):
                found = self.call.read(absolute(folder, name), parser, span)
                if found is None:
                    return None
                sections = {**found.sections, **(merged.sections if merged else {})}
                merged = (merged or found)._replace(
                    sections=sections, is_complete=found.is_complete
                )
        if merged and not merged.is_complete and "setup.py" in present:
            script = absolute(folder, "setup.py")
            self.call.unread(f"{script} computes its dependencies", self.call.text(script))
        return merged

    def add_project(
        self, project: "PythonProject", folder: str, wanted: "Collection[Section]"
    ) -> None:
        from labelcheck.formats.dependencies.pyproject import index_options

        options = index_options(project, self.manager) if self.manager not in ("pip", "uv") else ()
        self.add(
            listing_of(self.declared(project, folder, wanted))._replace(options=options), folder
        )

    def declared(
        self, project: "PythonProject", folder: str, wanted: "Collection[Section]"
    ) -> list[Requirement | Include]:
        """The project's own dependencies, each tied to the source that this manager heeds."""
        from labelcheck.formats.dependencies import pyproject

        chosen = project.select(wanted)
        items = [item for items in chosen.values() for item in items]
        if self.manager == "uv" and not self._declines_sources:
            sources = pyproject.uv_sources(project, chosen)
        else:
            sources = pyproject.poetry_sources(project) if self.manager == "poetry" else {}
        extras = [name for kind, name in chosen if kind == "extra"]
        return list(self._sourced(items, sources, folder, extras))

    @property
    def _declines_sources(self) -> bool:
        return "--no-sources" in self.call.words or self.call.is_on("UV_NO_SOURCES")

    def _sourced(
        self,
        items: Iterable[Requirement | Include],
        sources: dict[str, list[dict[str, object]]],
        folder: str,
        extras: Collection[str],
    ) -> Iterator[Requirement | Include]:
        python = self.call.state.base.python
        for item in items:
            if "extra" in item.marker:
                if versions.applies(item.marker, python, extras) is False:
                    continue
                item = item._replace(marker="")
            if isinstance(item, Include):
                yield item._replace(path=absolute(folder, item.path))
                continue
            offered = sources.get(item.name, [])
            fitting = (
                s
                for s in offered
                if versions.applies(str(s.get("marker", "")), python, extras) is not False
            )
            source = next(fitting, {})
            path = source.get("path") and absolute(folder, str(source["path"]))
            if target := path or source.get("url") or source.get("git"):
                text = f"{item.name}[{','.join(item.extras)}] @ {target} ; {item.marker}"
                yield parse_requirement(text, item.span) or item
            else:
                yield item._replace(registry=item.registry or str(source.get("index", "")))

    def listing(self) -> RequirementList:
        """All of it, as a tool would export it."""
        return RequirementList(tuple(self.requirements), (), tuple(self.options), self.resolved)


def is_built_from_source(requirement: Requirement) -> bool:
    release = resolve(requirement.name)
    is_source = bool(requirement.url) and not requirement.url.endswith(".whl")
    return is_source or bool(release and release.compiles and not requirement.url)
