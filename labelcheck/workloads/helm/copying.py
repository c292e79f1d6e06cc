"""Copies a chart and its dependencies out of the tree, for helm to render."""

import json
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator
from gzip import GzipFile
from io import BytesIO
from typing import NamedTuple

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.text import decode
from labelcheck.files.tree import LINK_LEAVES_ROOT, Tree, join
from labelcheck.files.yamlfile import Node
from labelcheck.knowledge.file_names import CHART
from labelcheck.limits import LimitReached
from labelcheck.source import Source, Span
from labelcheck.workloads.helm.actions import repeatable
from labelcheck.workloads.helm.keys import DEFAULTS, first_document

_REQUIREMENTS = "requirements.yaml"  # where a chart of apiVersion v1 lists its dependencies
# Any other file matters only to a template that asks for it, through `.Files`.
_NEEDED = re.compile(
    r"(?:charts/[^/]+/)*(?:(?:Chart|values|requirements)\.yaml|\.helmignore|templates/.+)"
)
_ARCHIVE = re.compile(r"(?:charts/[^/]+/)*charts/[^/._][^/]*\.tgz")
_SUBCHART = re.compile(r"(charts/[^/._][^/]*/)Chart\.yaml")
_NAME = re.compile(r"\w[\w.-]{0,200}", re.ASCII)
STAND_IN = "templates/labelcheck-stand-in.yaml"
_HELPERS = "templates/_labelcheck.tpl"


class ChartCopy(NamedTuple):
    name: str
    files: dict[str, bytes]  # by their paths within the chart
    origins: dict[str, str]  # the project's path for each file, unless it came from an archive
    # The folder of the chart and of each subchart, by the prefix that helm's output gives it.
    folders: dict[str, str]
    absent: dict[str, Span]  # the declaration of each dependency that is missing, by its prefix

    def origin_of(self, name: str) -> str | None:
        """Return the project's path for a template as helm names it."""
        prefix = max(filter(name.startswith, self.folders), key=len, default=None)
        return prefix and self.origins.get(self.folders[prefix] + name.removeprefix(prefix))


def copy_chart(tree: Tree, chart: str) -> ChartCopy:
    """Return a chart's files. Raises InputError if one that helm needs cannot be read."""
    return _Copier(tree, chart).copy()


def for_helm(source: Source) -> bytes:
    """Return a template or a values file as UTF-8 with LF, and with nothing random in it."""
    return repeatable("\n".join(source.lines())).encode(errors="replace")


class _Copier:
    def __init__(self, tree: Tree, chart: str) -> None:
        self.tree = tree
        self.chart = chart
        self.whole = Span(posixpath.join(chart, CHART))
        self.result = ChartCopy("", {}, {}, {}, {})
        self.sources: dict[str, Source] = {}  # of the files that describe charts
        self.others: dict[str, str] = {}  # the files that only `.Files` can read
        self.bytes = self.entries = 0

    def copy(self) -> ChartCopy:
        self._add_folder(self.chart, "")
        name = self._name("")
        self._add_dependencies("", f"{name}/")
        if any(b".Files" in data for data in self.result.files.values()):
            for inner, path in self.others.items():
                self._add_other(inner, self.tree.glance(path))
        self.result.files[_HELPERS] = load_data("helm")["helpers"].encode()
        return self.result._replace(name=name)

    def _charge(self, size: int = 0, entries: int = 0) -> None:
        self.bytes += size
        self.entries += entries
        if self.bytes > limits.CHART_BYTES:
            cause = f"it is larger than the limit of {limits.CHART_BYTES // limits.MB} MB"
            raise LimitReached(self.whole, cause)
        if self.entries > limits.CHART_FILES:
            cause = f"it has more than the limit of {limits.CHART_FILES:,} files"
            raise LimitReached(self.whole, cause)

    def _add(self, inner: str, data: bytes) -> None:
        self._charge(len(data), entries=1)
        if posixpath.basename(inner) != "values.schema.json":  # Its `$ref` may be remote.
            self.result.files[inner] = data

    def _add_other(self, inner: str, data: bytes) -> None:
        """Add a file that a template may read, and may then render with `tpl`."""
        if b"{{" in data and b"\0" not in data:
            data = repeatable(data.decode("latin-1")).encode("latin-1")
        self._add(inner, data)

    def _add_text(self, inner: str, source: Source) -> None:
        if posixpath.basename(inner) in (CHART, _REQUIREMENTS):
            self.sources[inner] = source
        self._add(inner, for_helm(source))

    def _add_folder(self, folder: str, prefix: str) -> None:
        start = posixpath.join(folder, "")
        self._charge(entries=1)
        if prefix.count("/") > limits.CALL_DEPTH:
            cause = f"its links or dependencies nest deeper than the limit of {limits.CALL_DEPTH}"
            raise LimitReached(self.whole, cause)
        for path in self.tree.files_under(start):
            inner = prefix + path.removeprefix(start)
            if _ARCHIVE.fullmatch(inner):
                self._add_archive(inner, path, self.tree.glance(path))
            elif _is_chart_folder(inner) and self.tree.is_folder(path):  # It is a link.
                if not self.tree.holds(path):
                    raise InputError(Span(path), LINK_LEAVES_ROOT)
                self._add_folder(self.tree.resolve(path), f"{inner}/")
            elif _NEEDED.fullmatch(inner):
                if not posixpath.basename(inner).startswith(".") or inner.endswith(".helmignore"):
                    self._add_text(inner, self.tree.read(path, limits.CHART_FILE_BYTES))
                    self.result.origins[inner] = path
            else:
                self.others[inner] = path

    def _add_archive(self, inner: str, path: str, data: bytes) -> None:
        """Unpack a dependency, so that its templates are limited and made repeatable too."""
        for name, content in self._members(path, data):
            member = f"{inner.removesuffix('.tgz')}/{name}"
            if member.count("/") > limits.CALL_DEPTH:
                cause = f"its folders nest deeper than the limit of {limits.CALL_DEPTH}"
                raise LimitReached(Span(path), cause)
            if _ARCHIVE.fullmatch(member):
                self._add_archive(member, path, content)
            elif _NEEDED.fullmatch(member) and b"\0" not in content:
                self._add_text(member, decode(self.whole.path, content))
            else:
                self._add_other(member, content)

    def _members(self, path: str, data: bytes) -> Iterator[tuple[str, bytes]]:
        try:
            unpacked = GzipFile(fileobj=BytesIO(data)).read(limits.CHART_BYTES - self.bytes + 1)
            self._charge(len(unpacked))
            with tarfile.open(fileobj=BytesIO(unpacked), mode="r:") as archive:
                for member in archive:
                    name = join("", member.name.replace("\\", "/").partition("/")[2])
                    is_plain = member.isfile() and not member.issparse()
                    stream = archive.extractfile(member) if is_plain else None
                    if name and stream and "\0" not in name:
                        yield name, stream.read()
                    else:
                        self._charge(entries=1)
        except (OSError, EOFError, ValueError, RecursionError, zlib.error, tarfile.TarError):
            raise InputError(Span(path), "this file is not a valid chart archive") from None

    def _document(self, inner: str) -> Node | None:
        return first_document(self.sources[inner]) if inner in self.sources else None

    def _name(self, folder: str) -> str:
        document = self._document(folder + CHART)
        return document.text_at("name") if document else ""

    def _add_dependencies(self, folder: str, prefix: str) -> None:
        """Supply the dependencies that the chart in `folder` lacks, and those of its subcharts."""
        self._charge(entries=1)
        self.result.folders[prefix] = folder
        inside = (each.removeprefix(folder) for each in self.sources if each.startswith(folder))
        found = [folder + match[1] for match in map(_SUBCHART.fullmatch, inside) if match]
        present = {self._name(each): each for each in found}
        used = dict(present)
        for document in filter(None, map(self._document, (folder + CHART, folder + _REQUIREMENTS))):
            for entry in document.items_at("dependencies"):
                name = entry.text_at("name")
                alias = entry.text_at("alias") or name
                if _NAME.fullmatch(name):
                    if name not in present:
                        present[name] = self._supply(entry, folder)
                    used[alias] = present[name]
                    if present[name] + STAND_IN in self.result.files:
                        is_own = folder + CHART in self.result.origins
                        place = entry.fields["name"].span if is_own else self.whole
                        self.result.absent[f"{prefix}charts/{alias}/"] = place
        for alias, each in used.items():
            self._add_dependencies(each, f"{prefix}charts/{alias}/")

    def _supply(self, entry: Node, parent: str) -> str:
        """Copy a dependency that lies in the project, or else add an empty one. Return its folder.

        helm renders nothing while a dependency is missing, even one that is disabled.
        """
        name, repository = entry.text_at("name"), entry.text_at("repository")
        folder, origin = f"{parent}charts/{name}/", self.result.origins.get(parent + CHART)
        if origin and repository.startswith("file://") and "\0" not in repository:
            local = join(posixpath.dirname(origin), repository.removeprefix("file://"))
            is_inside = local is not None and self.tree.holds(local)
            if local is not None and is_inside and self.tree.is_file(posixpath.join(local, CHART)):
                self._add_folder(self.tree.resolve(local), folder)
                return folder
        if not any(map(_may_change_containers, entry.items_at("import-values"))):
            numbers = re.findall(
                r"\d+", re.split("[ ,|]", entry.text_at("version").strip("^~>= "))[0]
            )
            version = ".".join([*numbers, "0", "0", "0"][:3])
            described = {"apiVersion": "v2", "name": name, "version": version}
            self._add(folder + CHART, json.dumps(described).encode())
            self._add(folder + DEFAULTS, b"{}")
            self._add(folder + STAND_IN, b"kind: StandIn")  # This shows whether it is enabled.
        return folder


def _may_change_containers(imported: Node) -> bool:
    """Return whether an entry of `import-values` may decide what a container runs or asks for."""
    pattern = load_data("helm")["decisive_imports"]
    return bool(re.search(pattern, imported.text_at("parent"), re.IGNORECASE))


def _is_chart_folder(inner: str) -> bool:
    """Return whether a folder at this path could hold files that helm needs."""
    return any(_NEEDED.fullmatch(f"{inner}/{name}") for name in (CHART, f"any/{CHART}"))
