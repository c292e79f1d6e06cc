"""Groups the libraries that a framework does not find by cause, and names the files and layers."""

from collections.abc import Iterator, Sequence

from labelcheck.findings import Note
from labelcheck.grouping import grouped
from labelcheck.images.facts import Fault, InstalledPackage, Lack, Shortfall
from labelcheck.images.from_archive.stack.history import History
from labelcheck.images.from_archive.stack.search import Missing
from labelcheck.images.from_archive.stack.trials import TrialResult
from labelcheck.knowledge.binaries import is_driver


def shortfalls_of(
    result: TrialResult, package: InstalledPackage, history: History, path_setter: str
) -> Iterator[Shortfall]:
    """Yield one shortfall for each kind of fault. A stub of the driver is none of them."""
    loading = result.loading
    essential = [each for each in loading.missing if not is_driver(each.name)]
    groups = grouped(essential, lambda each: _fault(each, result))
    for each in loading.wanted:
        is_new = all(each.name != other.name for other in essential)
        if is_new and (fault := _fault(each, result)) in groups:
            groups[fault].append(each)
    for fault, group in groups.items():
        lacks = [_lack(each, result) for each in group]
        doubt = result.path_assumption if fault == "path" else None
        yield Shortfall(
            fault,
            package,
            tuple(each.name for each in group),
            tuple(dict.fromkeys(_notes(group, result, history, package))),
            tuple(dict.fromkeys(each.copy.rpartition("/")[0] for each in lacks if each.copy)),
            result.assumption or doubt or result.component.assumption,
            files=tuple(lacks),
            path_setter=path_setter,
        )


def _fault(missing: Missing, result: TrialResult) -> Fault:
    if result.copies.of(missing.name):
        return "path"
    return "mismatch" if result.copies.in_other_version(missing.name) else "missing"


def _lack(missing: Missing, result: TrialResult) -> Lack:
    copy, removal = result.copies.of(missing.name), result.copies.removal_of(missing.name)
    return Lack(missing.name, copy.path if copy else "", bool(removal and not removal.is_replaced))


def _notes(
    group: Sequence[Missing], result: TrialResult, history: History, package: InstalledPackage
) -> Iterator[Note]:
    """Yield the notes that say which files need the libraries, and what became of those."""
    copies = result.copies
    found = [copies.of(each.name) or copies.in_other_version(each.name) for each in group]
    for needs in grouped(group, lambda each: each.needed_by.path).values():
        file, names = needs[0].needed_by, ", ".join(each.name for each in needs)
        if history.place_of(file) == package.span:  # The package's own note names that layer.
            yield Note(package.span, f"{file.name} needs {names}")
        else:
            yield history.note(file, f"{file.path} needs {names}")
    for files in grouped(filter(None, found), lambda file: file.layer).values():
        paths = list(dict.fromkeys(each.path for each in files))
        others = f", and {len(paths) - 1} more of them" if paths[1:] else ""
        yield history.note(files[0], f"the image has {paths[0]}{others}")
    for each in group:
        if not copies.of(each.name) and (removal := copies.removal_of(each.name)):
            yield history.removal_note(removal)
        if each.stub and (stub := history.image.files.resolve(each.stub)):
            yield history.note(stub, f"{each.stub} is found, but is only a stub")
