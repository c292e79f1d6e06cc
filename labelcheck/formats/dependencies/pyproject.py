"""A Python project's dependencies: `pyproject.toml`, with uv's and Poetry's sources; `Pipfile`."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from labelcheck.files.jsonfile import parse_json
from labelcheck.files.tomlfile import parse_toml
from labelcheck.formats.dependencies.listing import Include, Requirement, parse_requirement
from labelcheck.formats.dependencies.tables import Finder, string, strings, table, tables
from labelcheck.knowledge.catalogue import normalise
from labelcheck.source import Source, Span

MAIN = ("main", "")
Section = tuple[str, str]  # MAIN, ("extra", NAME) or ("group", NAME)
Item = Requirement | Include


class PythonProject(NamedTuple):
    name: str
    sections: dict[Section, list[Item]]
    nested: dict[Section, list[Section]]  # the groups that a group includes
    tool: dict[str, Any]
    is_complete: bool = True  # False if code computes its dependencies

    def names(self, kind: str) -> list[str]:
        return [name for each, name in self.sections if each == kind]

    def select(self, wanted: Collection[Section]) -> dict[Section, list[Item]]:
        """The sections asked for, and those that they include."""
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
        (("group", "dev"), "dev-dependencies", table(tool, "uv").get("dev-dependencies")),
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
    """Dependencies that the build backend reads from requirements files."""
    dynamic = table(project.tool, "setuptools", "dynamic")
    hatch = table(project.tool, "hatch", "metadata", "hooks", "requirements_txt")
    files = {
        MAIN: table(dynamic, "dependencies").get("file") or hatch.get("files"),
        **{
            ("extra", normalise(extra)): table(value).get("file")
            for extra, value in table(dynamic, "optional-dependencies").items()
        },
    }
    for section, paths in files.items():
        for path in strings(paths):
            include = Include("requirements", path, finder.span(path))
            project.sections.setdefault(section, []).append(include)


def _add_poetry(project: PythonProject, finder: Finder) -> None:
    poetry = table(project.tool, "poetry")
    urls = _urls(poetry.get("source"))
    declared = {
        MAIN: table(poetry, "dependencies"),
        ("group", "dev"): table(poetry, "dev-dependencies"),
        **{
            ("group", normalise(name)): table(group, "dependencies")
            for name, group in table(poetry, "group").items()
        },
    }
    extras: dict[str, list[str]] = {}
    for extra, names in table(poetry, "extras").items():
        for name in strings(names):
            extras.setdefault(normalise(name), []).append(normalise(extra))
    # Beside `[project]` dependencies, Poetry's own table only says where they come from.
    enriches = MAIN in project.sections
    for section, dependencies in declared.items():
        if section == MAIN and enriches:
            continue
        for name, value in dependencies.items():
            span = finder.span(section[1] or "dependencies", name)
            for item, is_optional in _declarations(name, value, urls, span):
                homes = [("extra", extra) for extra in extras.get(normalise(name), [])]
                for home in homes if is_optional else [section]:
                    project.sections.setdefault(home, []).append(item)


def _urls(sources: Any) -> dict[str, str]:
    return {string(each, "name"): string(each, "url") for each in tables(sources)}


def _declarations(
    name: str, value: Any, urls: dict[str, str], span: Span
) -> Iterator[tuple[Item, bool]]:
    """A dependency as Poetry and Pipenv write it, and whether it is optional."""
    for each in tables(value) or [{"version": value}]:
        extras = tuple(map(normalise, strings(each.get("extras"))))
        platform = string(each, "platform")
        marker = string(each, "markers") or (platform and f"sys_platform == '{platform}'")
        version = string(each, "version").strip()
        specifier = f"=={version}" if version[:1].isdigit() else version.replace("^", "~=")
        item: Item | None
        if target := string(each, "url") or string(each, "file") or string(each, "git"):
            item = parse_requirement(f"{name} @ {target} ; {marker}", span)
        elif path := string(each, "path"):
            item = parse_requirement(f"./{path}[{','.join(extras)}] ; {marker}", span)
        else:
            index = urls.get(string(each, "source") or string(each, "index"), "")
            item = Requirement(normalise(name), span, extras, specifier.strip("*"), marker, index)
        if item:
            yield item, each.get("optional") is True


def read_pipfile(source: Source) -> PythonProject:
    document, finder = parse_toml(source), Finder(source)
    urls = _urls(document.get("source"))
    sections = {
        section: [
            item
            for name, value in table(document, key).items()
            for item, _ in _declarations(name, value, urls, finder.span(key, name))
        ]
        for section, key in ((MAIN, "packages"), (("group", "dev"), "dev-packages"))
    }
    return PythonProject("", sections, {}, {})


def read_pipfile_lock(source: Source) -> PythonProject:
    """Each category lists all that it needs. Pipenv names an index for what the Pipfile names."""
    document, finder = table(parse_json(source)), Finder(source)
    urls = _urls(table(document, "_meta").get("sources"))
    sections: dict[Section, list[Item]] = {}
    for category in document:
        items = sections.setdefault(pipenv_section(category), [])
        for name, entry in table(document, category).items() if category != "_meta" else ():
            for item, _ in _declarations(name, entry, urls, finder.span(category, name)):
                if isinstance(item, Requirement) and not (item.url or item.registry):
                    item = item._replace(registry=next(iter(urls.values()), ""), indirect=True)
                items.append(item)
    return PythonProject("", sections, {}, {})


def pipenv_section(category: str) -> Section:
    """A category, as the Pipfile or its lock names it."""
    if category in ("packages", "default"):
        return MAIN
    return "group", "dev" if category in ("dev-packages", "develop") else normalise(category)


def uv_sources(
    project: PythonProject, wanted: Collection[Section]
) -> dict[str, list[dict[str, Any]]]:
    """By package: the entries of `[tool.uv.sources]` that are in force, with each index's URL."""
    uv = table(project.tool, "uv")
    urls = _urls(uv.get("index"))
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


def poetry_sources(project: PythonProject) -> dict[str, list[dict[str, Any]]]:
    """The same for the sources that Poetry adds to `[project]` dependencies."""
    poetry = table(project.tool, "poetry")
    urls = _urls(poetry.get("source"))
    return {
        normalise(name): [
            {"index": urls.get(string(each, "source"), ""), "marker": string(each, "markers")}
            for each in tables(value)
        ]
        for name, value in table(poetry, "dependencies").items()
    }


def index_options(project: PythonProject, manager: str) -> tuple[tuple[str, str], ...]:
    """The indexes that a project sets for all of its packages. uv reads its own elsewhere."""
    sources = tables(table(project.tool, manager).get("source"))
    first = (s for s in sources if s.get("priority", "primary") in ("primary", "default"))
    return tuple(("--extra-index-url", string(s, "url")) for s in first if not s.get("secondary"))
