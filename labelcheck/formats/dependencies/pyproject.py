"""Reads a Python project's dependencies from `pyproject.toml`, or from Pipenv's files."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from labelcheck.files.jsonfile import parse_json
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.requirements import (
    Include,
    Item,
    Requirement,
    parse_requirement,
)
from labelcheck.formats.dependencies.tables import (
    Finder,
    string,
    strings,
    table,
    tables,
)
from labelcheck.knowledge.pypi import normalise
from labelcheck.source import Source, Span

MAIN, DEV = ("main", ""), ("group", "dev")
Section = tuple[str, str]  # MAIN, ("extra", NAME) or ("group", NAME)
PackageSources = dict[str, list[dict[str, Any]]]  # by package, shaped like `[tool.uv.sources]`


class PythonProject(NamedTuple):
    name: str
    sections: dict[Section, list[Item]]
    nested: dict[Section, list[Section]]  # the groups that a group includes
    tool: dict[str, Any]
    is_complete: bool = True  # False if code computes its dependencies

    def names(self, kind: str) -> list[str]:
        return [name for each, name in self.sections if each == kind]

    def select(self, wanted: Collection[Section]) -> dict[Section, list[Item]]:
        """Return the wanted sections, and the sections that those include."""
        chosen: dict[Section, list[Item]] = {}
        pending = list(wanted)
        for section in pending:
            if section not in chosen:
                items = self.sections.get(section, [])
                own = [i for i in items if isinstance(i, Requirement) and i.name == self.name]
                chosen[section] = [i for i in items if getattr(i, "name", None) != self.name]
                pending += self.nested.get(section, [])
                pending += [("extra", extra) for item in own for extra in item.extras]
        return chosen


def read_pyproject(source: Source) -> PythonProject:
    document, finder = parse_toml(source), Finder(source)
    project, tool = table(document, "project"), table(document, "tool")
    name = string(project, "name") or string(table(tool, "poetry"), "name")
    result = PythonProject(normalise(name), {}, {}, tool)
    lists: list[tuple[Section, str, Any]] = [
        (MAIN, "dependencies", project.get("dependencies")),
        (DEV, "dev-dependencies", table(tool, "uv").get("dev-dependencies")),
        *((("extra", k), k, v) for k, v in table(project, "optional-dependencies").items()),
        *((("group", k), k, v) for k, v in table(document, "dependency-groups").items()),
    ]
    for (kind, title), key, texts in lists:
        if texts is not None:
            section = (kind, normalise(title))
            parsed = (parse_requirement(text, finder.span(key, text)) for text in strings(texts))
            result.sections.setdefault(section, []).extend(filter(None, parsed))
            included = (string(each, "include-group") for each in tables(texts))
            result.nested[section] = [("group", normalise(group)) for group in included]
    _add_dynamic(result, finder)
    _add_poetry(result, finder)
    is_dynamic = "dependencies" in strings(project.get("dynamic")) or not project
    return result._replace(is_complete=MAIN in result.sections or not is_dynamic)


def _add_dynamic(project: PythonProject, finder: Finder) -> None:
    """Add the requirements files from which the build backend reads dependencies."""
    dynamic = table(project.tool, "setuptools", "dynamic")
    hatch = table(project.tool, "hatch", "metadata", "hooks", "requirements_txt")
    files = {MAIN: table(dynamic, "dependencies").get("file") or hatch.get("files")}
    for extra, value in table(dynamic, "optional-dependencies").items():
        files["extra", normalise(extra)] = table(value).get("file")
    for section, paths in files.items():
        for path in strings(paths):
            include = Include("requirements", path, finder.span(path))
            project.sections.setdefault(section, []).append(include)


def _add_poetry(project: PythonProject, finder: Finder) -> None:
    poetry = table(project.tool, "poetry")
    urls = _index_urls(poetry.get("source"))
    # Beside `[project]` dependencies, Poetry's own table only says where they come from.
    main = {} if MAIN in project.sections else table(poetry, "dependencies")
    declared = {MAIN: main, DEV: table(poetry, "dev-dependencies")}
    for name, group in table(poetry, "group").items():
        declared["group", normalise(name)] = table(group, "dependencies")
    extras: dict[str, list[str]] = {}
    for extra, names in table(poetry, "extras").items():
        for name in strings(names):
            extras.setdefault(normalise(name), []).append(normalise(extra))
    for section, dependencies in declared.items():
        for name, value in dependencies.items():
            span = finder.span(section[1] or "dependencies", name)
            for item, is_optional in _declarations(name, value, urls, span):
                in_extras = [("extra", extra) for extra in extras.get(normalise(name), [])]
                homes = in_extras if is_optional else [section]
                for home in homes:
                    project.sections.setdefault(home, []).append(item)


def _index_urls(sources: Any) -> dict[str, str]:
    return {string(each, "name"): string(each, "url") for each in tables(sources)}


def _declarations(
    name: str, value: Any, urls: dict[str, str], span: Span
) -> Iterator[tuple[Item, bool]]:
    """Yield each form of a Poetry or Pipenv dependency, and whether that form is optional."""
    for each in tables(value) or [{"version": value}]:
        extras = tuple(map(normalise, strings(each.get("extras"))))
        platform = string(each, "platform")
        marker = string(each, "markers") or (platform and f"sys_platform == '{platform}'")
        version = string(each, "version").strip()
        specifier = f"=={version}" if version[:1].isdigit() else version.replace("^", "~=")
        item: Item | None
        if target := string(each, "url", "file", "git"):
            item = parse_requirement(f"{name} @ {target} ; {marker}", span)
        elif path := string(each, "path"):
            item = parse_requirement(f"./{path}[{','.join(extras)}] ; {marker}", span)
        else:
            index = urls.get(string(each, "source", "index"), "")
            item = Requirement(normalise(name), span, extras, specifier.strip("*"), marker, index)
        if item:
            yield item, each.get("optional") is True


def read_pipfile(source: Source) -> PythonProject:
    document = parse_toml(source)
    return _pipenv_project(document, _index_urls(document.get("source")), Finder(source))


def read_pipfile_lock(source: Source) -> PythonProject:
    document = table(parse_json(source))
    urls = _index_urls(table(document, "_meta").get("sources"))
    return _pipenv_project(document, urls, Finder(source), is_lock=True)


def _pipenv_project(
    document: dict[str, Any], urls: dict[str, str], finder: Finder, is_lock: bool = False
) -> PythonProject:
    sections: dict[Section, list[Item]] = {}
    for category in (k for k in document if k not in ("_meta", "requires", "scripts", "pipenv")):
        items = sections.setdefault(pipenv_section(category), [])
        for name, entry in table(document, category).items():
            for item, _ in _declarations(name, entry, urls, finder.span(category, name)):
                # In a lock, only the Pipfile's own packages name an index.
                if is_lock and isinstance(item, Requirement) and not (item.url or item.registry):
                    item = item._replace(registry=next(iter(urls.values()), ""), indirect=True)
                items.append(item)
    return PythonProject("", sections, {}, {})


def pipenv_section(category: str) -> Section:
    """Return the section for a category name of the Pipfile or its lock."""
    if category in ("packages", "default"):
        return MAIN
    return "group", "dev" if category in ("dev-packages", "develop") else normalise(category)


def uv_sources(project: PythonProject, wanted: Collection[Section]) -> PackageSources:
    """Return the entries of `[tool.uv.sources]` that apply, with URLs in place of index names."""
    uv = table(project.tool, "uv")
    urls = _index_urls(uv.get("index"))
    return {
        normalise(name): [
            {**each, "index": urls.get(string(each, "index"), "")}
            for each in tables(value)
            if all(
                (k, normalise(string(each, k))) in wanted for k in ("extra", "group") if k in each
            )
        ]
        for name, value in table(uv, "sources").items()
    }


def poetry_sources(project: PythonProject) -> PackageSources:
    """Return the sources that Poetry's table adds to the `[project]` dependencies."""
    poetry = table(project.tool, "poetry")
    urls = _index_urls(poetry.get("source"))
    return {
        normalise(name): [
            {"index": urls.get(string(each, "source"), ""), "marker": string(each, "markers")}
            for each in tables(value)
        ]
        for name, value in table(poetry, "dependencies").items()
    }


def index_options(project: PythonProject, manager: str) -> tuple[tuple[str, str], ...]:
    """Return the indexes that Poetry or PDM uses for all of a project's packages."""
    sources = tables(table(project.tool, manager).get("source"))
    first = (s for s in sources if s.get("priority", "primary") in ("primary", "default"))
    return tuple(("--extra-index-url", string(s, "url")) for s in first if not s.get("secondary"))
