"""The programs that an image starts, with the project's modules that they import."""

import posixpath
import re
from functools import cache, cached_property, lru_cache

from labelcheck import limits
from labelcheck.analysis.python.modules import find_module, imported_names
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import BlindSpot, Note
from labelcheck.images.code.entry import Program, follow_entry
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.limits import LimitReached
from labelcheck.source import Source

_SCRIPT = re.compile(r"\.(py|sh)$|/(run|start|entrypoint)$")


class ShippedCode:
    """Everything is read on demand, since most images never need it."""

    def __init__(self, tree: Tree, contents: ImageContents) -> None:
        self.blind_spots: list[BlindSpot] = []
        self._entry = follow_entry(tree, contents)
        self._imports: set[str] = set()
        self._contents = contents
        self._find = cache(self._find_module)
        self._holding = cache(self._roots_holding)

    @property
    def programs(self) -> list[Program]:
        return list(self._entry.programs.values())

    @property
    def gpu_installs(self) -> list[Note]:
        return self._entry.gpu_installs

    @property
    def started(self) -> list[Source]:
        """The scripts and programs that the entry point starts, without their imports."""
        return [*self._entry.scripts, *(program.source for program in self.programs)]

    def read(self, path: str) -> Source | None:
        return self._entry.read(path)

    def _find_module(self, dotted: str, roots: tuple[str, ...]) -> tuple[str, Source] | None:
        return find_module(dotted, self._holding(dotted.rpartition(".")[0], roots), self.read)

    def _roots_holding(self, package: str, roots: tuple[str, ...]) -> list[str]:
        """Most imported names are a library's, or a module's members: no folder is theirs."""
        folder = package.replace(".", "/")
        return [root for root in roots if self._contents.has_path(f"{root}/{folder}")]

    @cached_property
    def modules(self) -> dict[str, Source]:
        """By their paths in the image. Empty if the entry point leads to none of the project's."""
        found = {program.path: program.source for program in self.programs}
        waiting = [(program.path, program.roots) for program in self.programs]
        size = 0
        try:
            for path, roots in waiting:
                size += len(found[path].text)
                _check_limits(found[path], len(found), size)
                for name in imported_names(found[path].text):
                    level = len(name) - len(name.lstrip("."))
                    searched = (posixpath.normpath(path + "/.." * level),) if level else roots
                    module = self._find(name.lstrip("."), searched)
                    if module and module[0] not in found:
                        found[module[0]] = module[1]
                        waiting.append((module[0], roots))
                    elif not module and not name.startswith(".") and "." not in name:
                        self._imports.add(name)
            for fault in self._entry.faults:
                raise fault
        except InputError as error:
            self.note(error)
            return {}
        return found

    @property
    def imports(self) -> set[str]:
        """The top-level names that it imports from outside the project."""
        return self._imports if self.modules else set()

    def mentions(self, pattern: str) -> bool:
        """In its modules, or in the scripts that start them."""
        sources = (*self.modules.values(), *self._entry.scripts)
        return any(_mentions(source.text, pattern) for source in sources)

    @cached_property
    def possible_sources(self) -> list[Source]:
        """What the entry point leads to; or, where that is not known, every script that ships."""
        if self.modules:
            return [*self.modules.values(), *self._entry.scripts]
        try:
            paths = [path for path in self._contents.project_files if _SCRIPT.search(path)]
        except InputError:
            paths = []
        shipped = map(self.read, paths if len(paths) <= limits.SHIPPED_MODULES else ())
        return [*filter(None, shipped), *self._entry.scripts]

    def may_mention(self, pattern: str) -> bool:
        """In any of its `possible_sources`. This can excuse a fault, and never shows one."""
        return any(_mentions(source.text, pattern) for source in self.possible_sources)

    def note(self, error: InputError) -> None:
        message = f"shipped code is not read: {error.cause}"
        self.blind_spots.append(BlindSpot(error.span, message, error.span.path.endswith(".py")))


def _check_limits(latest: Source, modules: int, size: int) -> None:
    for count, limit, unit in (
        (modules, limits.SHIPPED_MODULES, "modules"),
        (size, limits.SHIPPED_CHARS, "characters in all"),
        (len(latest.text), limits.PYTHON_CHARS, "characters"),
    ):
        if count > limit:
            raise LimitReached(latest.span(0), f"past the limit of {limit:,} {unit}")


@lru_cache(maxsize=4 * limits.SHIPPED_MODULES)
def _mentions(text: str, pattern: str) -> bool:
    """A project's images share most of their code."""
    return bool(re.search(pattern, text))
