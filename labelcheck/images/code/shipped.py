"""The programs that an image starts, with the project's modules that they import."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

from labelcheck import limits
from labelcheck.analysis.python.modules import find_module, imported_names, parse
from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Note
from labelcheck.images.code.entry import follow_entry
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.limits import LimitReached
from labelcheck.source import Source

_SCRIPT = re.compile(r"\.(py|sh)$|/(run|start|entrypoint)$")


class ShippedCode:
    """The project's code in an image. It has no modules unless all of them can be read."""

    def __init__(self, tree: Tree, contents: ImageContents) -> None:
        self.entry = follow_entry(tree, contents)
        self.faults: list[Note] = []
        self.modules: dict[str, Source] = {}  # by their paths in the image
        self.imports: set[str] = set()  # the top-level names from outside the project
        self._contents = contents
        try:
            self.modules, self.imports = self._follow_imports()
            for program in self.entry.programs.values():  # Other modules are parsed on demand.
                parse(Script.of_file(program.source, program.path))
        except InputError as error:
            self.faults.append(error.note)

    def _follow_imports(self) -> tuple[dict[str, Source], set[str]]:
        @cache
        def holding(package: str, roots: tuple[str, ...]) -> Sequence[str]:
            """Return the roots that have a package's folder. For most imported names, none has."""
            above = holding(package.rpartition(".")[0], roots) if package else roots
            folder = package.replace(".", "/")
            return [root for root in above if self._contents.has_path(f"{root}/{folder}")]

        @cache
        def find(dotted: str, roots: tuple[str, ...]) -> tuple[str, Source] | None:
            return find_module(dotted, holding(dotted.rpartition(".")[0], roots), self.entry.read)

        programs = self.entry.programs.values()
        found = {program.path: program.source for program in programs}
        waiting = [(program.path, program.roots) for program in programs]
        imports, size = set(), 0
        sought: dict[Sequence[str], set[str]] = defaultdict(set)  # the absolute names, by roots
        for path, roots in waiting:
            size += len(found[path].text)
            _check_limits(found[path], len(found), size)
            for name in imported_names(found[path].text):
                if name in sought[roots]:
                    continue
                level = len(name) - len(name.lstrip("."))
                searched = (posixpath.normpath(path + "/.." * level),) if level else roots
                if not level:
                    sought[roots].add(name)
                module = find(name.lstrip("."), searched)
                if module and module[0] not in found:
                    found[module[0]] = module[1]
                    waiting.append((module[0], roots))
                elif not module and "." not in name:
                    imports.add(name)
        if self.entry.faults:
            raise self.entry.faults[0]
        return found, imports

    def mentions(self, pattern: str) -> bool:
        """Return whether a module, or a script that starts one, matches a pattern."""
        sources = (*self.modules.values(), *self.entry.scripts)
        return any(has_match(source.text, pattern) for source in sources)

    @cached_property
    def possible_sources(self) -> list[Source]:
        """What the entry point leads to; or, where that is not known, every script that ships."""
        if self.modules:
            return [*self.modules.values(), *self.entry.scripts]
        try:
            paths = list(filter(_SCRIPT.search, self._contents.project_paths()))
        except InputError:
            paths = []
        if len(paths) > limits.SHIPPED_MODULES:
            return self.entry.scripts
        return [*filter(None, map(self.entry.read, paths)), *self.entry.scripts]

    def may_mention(self, pattern: str) -> bool:
        """Return whether any of the `possible_sources` matches. That can only excuse a fault."""
        return any(has_match(source.text, pattern) for source in self.possible_sources)


def blind_spot(fault: Note) -> BlindSpot:
    message = f"shipped code is not read: {fault.message}"
    return BlindSpot(fault.span, message, is_unread=fault.span.path.endswith(".py"))


def _check_limits(latest: Source, modules: int, size: int) -> None:
    for count, limit, unit in (
        (modules, limits.SHIPPED_MODULES, "modules"),
        (size, limits.SHIPPED_CHARS, "characters in all"),
        (len(latest.text), limits.PYTHON_CHARS, "characters"),
    ):
        if count > limit:
            raise LimitReached(latest.span(0), f"past the limit of {limit:,} {unit}")


@lru_cache(maxsize=4 * limits.SHIPPED_MODULES)
def has_match(text: str, pattern: str) -> bool:
    """Search a text. The answer is kept, because a project's images share most of their code."""
    return bool(re.search(pattern, text))
