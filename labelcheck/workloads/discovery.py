"""Reads each workload file as a unit, and joins the results with each other."""

from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from pkgutil import walk_packages

from labelcheck.config import Config
from labelcheck.errors import InputError
from labelcheck.files.reads import RunUnit
from labelcheck.findings import BlindSpot
from labelcheck.source import Span
from labelcheck.workloads import kinds
from labelcheck.workloads.model import Workloads
from labelcheck.workloads.source import WorkloadFile, WorkloadFiles, WorkloadSource

_SMALL_BYTES = 4_000


@cache
def all_sources() -> list[type[WorkloadSource]]:
    """Return each source that a module under `kinds/` defines."""
    return [
        value
        for module in walk_packages(kinds.__path__, f"{kinds.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, WorkloadSource)
        if value.__module__ == module.name
    ]


def read_workload_files(files: WorkloadFiles, run_unit: RunUnit) -> Workloads:
    """Return the workloads of all files, before they are joined to their images.

    Each file is a unit, unless an earlier file includes it. Raises InputError if a rendered file
    has a fault, or no workload.
    """
    results, included = [], set[str]()
    for path in dict.fromkeys((*files.paths, *files.rendered)):
        rendered = files.rendered.get(path)
        if rendered or not (path in included or _is_small_and_unrelated(files, path)):
            key = (path, rendered and rendered.text)
            for file in run_unit("workload file", key, partial(_read, files, path)):
                if rendered and file.faults:
                    raise InputError(*file.faults[0])
                results.append(file)
                included |= file.included
    found = {each.span.path for file in results for each in file.workloads}
    if empty := files.rendered.keys() - found:
        raise InputError(Span(min(empty)), "holds no Kubernetes, AIR or BPS workload")
    return _joined(results, files.config)


def _is_small_and_unrelated(files: WorkloadFiles, path: str) -> bool:
    """Return whether a file needs no unit. Screening a small one costs less than caching it."""
    data = files.glance(path)
    return 0 < len(data) <= _SMALL_BYTES and not any(_claims(e, path, data) for e in all_sources())


def _claims(source: type[WorkloadSource], path: str, data: bytes) -> bool:
    return source.is_named(path) or source.has_marks(data)


def _read(files: WorkloadFiles, path: str) -> list[WorkloadFile]:
    is_file = files.tree.is_file(path)
    data = files.glance(path) if is_file else b""
    return [
        source(files, path).read()
        for source in all_sources()
        if _claims(source, path, data)
        or (source.reads_rendered and path in files.rendered)
        or (is_file and not data)  # Reading it shows why it cannot be read, unless it is empty.
    ]


def _joined(files: Sequence[WorkloadFile], config: Config) -> Workloads:
    included = {path for file in files for path in file.included - {file.path}}
    outermost = [file for file in files if file.path not in included]
    faults = [fault for file in files for fault in file.faults]
    spots = [BlindSpot(span, f"its workloads are not read: {why}", True) for span, why in faults]
    return Workloads(
        items=[
            each
            for source in all_sources()
            for each in source.join([f for f in outermost if f.kind == source.kind.name], config)
        ],
        blind_spots=spots + [spot for file in outermost for spot in file.blind_spots],
        ignores=[ignore for file in outermost for ignore in file.ignores],
        unread=frozenset(fault.span.path for fault in faults),
        passed_over=frozenset(path for file in files for path in file.passed_over),
    )
