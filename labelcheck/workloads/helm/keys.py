"""Recognises a chart's values files by their top-level keys."""

import posixpath
import re
from collections.abc import Iterator, Set

from labelcheck.errors import InputError
from labelcheck.files.yamlfile import Node, parse_yaml_documents
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.knowledge.file_names import CHART
from labelcheck.source import Source

DEFAULTS = "values.yaml"
_KEY_IN_TEMPLATE = re.compile(r"\.Values\.(\w+)")
_OTHER_FORMAT = re.compile(rb"^(?:apiVersion|kind|services|jobs):", re.MULTILINE)
_ABOUT_GPUS = re.compile(rb"gpu|cuda|rocm|vllm", re.IGNORECASE)


def chart_keys(files: ProjectFiles, chart: str) -> Iterator[str]:
    """Yield the top-level keys that a chart's values may have."""
    if defaults := _document(files, posixpath.join(chart, DEFAULTS)):
        yield from defaults.fields
    if described := _document(files, posixpath.join(chart, CHART)):
        for each in described.items_at("dependencies"):
            yield each.text_at("alias") or each.text_at("name")
    for path in files.tree.files_under(posixpath.join(chart, "templates/")):
        yield from _KEY_IN_TEMPLATE.findall(files.text(path))


def gpu_values_keys(files: ProjectFiles, path: str) -> set[str]:
    """Return a file's top-level keys if it mentions GPUs and may hold values, or else none."""
    data = files.glance(path)
    if not _ABOUT_GPUS.search(data) or _OTHER_FORMAT.search(data):
        return set()
    document = _document(files, path)
    return document.fields.keys() - {"global"} if document else set()


def fits(own: Set[str], known: Set[str]) -> bool:
    """Return whether a chart knows two thirds of a file's keys. The rest may be misspelt."""
    return 3 * len(own & known) >= 2 * len(own) > 0


def _document(files: ProjectFiles, path: str) -> Node | None:
    source = files.tree.try_read(path)
    return first_document(source) if source else None


def first_document(source: Source) -> Node | None:
    """Parse one of a chart's YAML files. If it has a fault, return None, and let helm report it."""
    try:
        return next(iter(parse_yaml_documents(source, last_key_wins=True)), None)
    except InputError:
        return None
