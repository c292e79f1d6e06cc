"""Decides whether a built image can use a GPU."""

import re
from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.findings import Note
from labelcheck.images.facts import ImageFacts
from labelcheck.images.from_archive.model import File
from labelcheck.images.from_archive.stack.dependents import (
    Binaries,
    has_gpu_code,
    is_set_aside,
    is_tool,
)
from labelcheck.images.from_archive.stack.entry import Startup
from labelcheck.images.from_archive.stack.history import History
from labelcheck.knowledge.binaries import platform_of
from labelcheck.reasons import Reason, Why


def with_verdict(
    facts: ImageFacts, runtime: Note | None, entry: Startup, history: History, binaries: Binaries
) -> ImageFacts:
    """Return the facts with their verdict. `runtime` shows a GPU runtime outside any package."""
    able = [
        each.note
        for each in facts.frameworks
        if each.kind == "gpu"
        or (each.framework and each.platform and each.binary and each.binary.loads)
    ]
    others = [each for each in facts.packages if not (each.binary or each.indirect)]
    able += (each.note for each in others if each.kind == "gpu")
    able += filter(None, [runtime])
    hidden = facts.hidden_gpus
    if able and not hidden:
        return facts._replace(verdict="gpu", reasons=tuple(able[:2]))
    if able and hidden:
        return _unknown(facts, Why.GPUS_HIDDEN, hidden)
    possible = [each for each in (*facts.frameworks, *others) if each.kind == "either"]
    if not facts.frameworks:
        possible += (each for each in facts.packages if each.is_nvidia_wheel)
    if note := next((each.note for each in possible), None) or next(
        _signs(facts, entry, history, binaries), None
    ):
        return _unknown(facts, Why.PACKAGE_SUITS_EITHER, note)
    if entry.installing:
        note = Note(history.entry_point(), "packages are installed as it starts")
        return _unknown(facts, Why.INSTALLS_AT_START, note)
    if folder := history.image.unread_folder:
        note = Note(history.locate(None), f"the folder {folder} cannot be read")
        return _unknown(facts, Why.IMAGE_PART_UNREAD, note)
    nothing = Note(history.locate(None), "none of its binaries has code for a GPU")
    reasons = [each.note for each in facts.frameworks] or [nothing]
    return facts._replace(verdict="cpu", reasons=tuple(reasons[:2]))


def _unknown(facts: ImageFacts, why: Why, note: Note) -> ImageFacts:
    return facts._replace(reasons=(note,), doubt=Reason(why, note.message, note.span))


def _signs(
    facts: ImageFacts, entry: Startup, history: History, binaries: Binaries
) -> Iterator[Note]:
    """Yield the binaries that may use a GPU, although nothing is known to make them do so."""
    files, opens = history.image.files, load_data("binaries")["signs"]["opens"]
    started = {file.path for e in entry.launches if e.path and (file := files.resolve(e.path))}
    draws = re.search("all|video|graphics", facts.value_of("NVIDIA_DRIVER_CAPABILITIES"))
    # What is left of an overwritten GPU build is of no use to the CPU build that replaced it.
    replaced = tuple(
        e.binary.path.rpartition("/")[0] + "/"
        for e in facts.frameworks
        if e.binary and e.binary.site
    )
    for file, elf in binaries.all.values():
        names = (*elf.needed, *elf.library_names) if draws or file.path in started else ()
        if elf.malformed and file.path in started:
            sign = f"cannot be read: {elf.malformed}"
        elif has_gpu_code(elf) or "cuda_runtime" in elf.marks:
            sign = "has code for a GPU, and may be loaded"
        else:
            sign = next((f"may open {each}" for each in names if re.fullmatch(opens, each)), "")
        if sign and not (_only_serves_others(file) or file.path.startswith(replaced)):
            yield history.note(file, f"{file.path} {sign}")


def _only_serves_others(file: File) -> bool:
    """Return whether a binary only serves other code that uses a GPU."""
    packages = load_data("binaries")["extensions"]["ignored"]
    if "-packages/" in file.path and not re.search(f"-packages/({packages})/", file.path):
        return bool(is_tool(file) or platform_of(file.name))
    return bool(is_tool(file) or is_set_aside(file) or platform_of(file.name))
