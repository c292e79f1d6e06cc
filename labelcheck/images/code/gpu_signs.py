"""Searches an image's instructions and files for any sign that it uses a GPU.

A match is too weak for a verdict. It only keeps labelcheck from sending the image to the CPU.
"""

import re
from collections.abc import Iterator
from itertools import chain

from labelcheck import limits
from labelcheck.analysis.python.modules import imported_names
from labelcheck.data import load_data
from labelcheck.errors import InputError, clipped
from labelcheck.files.tree import Tree
from labelcheck.images.code.shipped import EntryHost
from labelcheck.images.code.usage import frameworks_of
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.installers.invocation import installer_pattern
from labelcheck.knowledge import file_names
from labelcheck.knowledge.signs import find_sign, gpu_word
from labelcheck.reasons import Reason, Why
from labelcheck.source import Source, Span


def _fetching(text: str) -> re.Match[str] | None:
    return find_sign("fetching", text, installer_pattern())


def gpu_signs(entry: EntryHost) -> Iterator[Reason]:
    """Yield the signs of a GPU in an image, and the parts of it that cannot be searched."""
    contents = entry.image
    yield from contents.state.gaps.values()
    for _, package in contents.packages:
        may_use_gpu = package.kind != "cpu" and not package.follows
        if may_use_gpu or (package.framework and not package.certain):
            yield Reason(Why.PACKAGE_MAY_USE_GPU, package.name, package.span)
    for span, text in _settings(contents):
        if word := gpu_word(text):
            yield Reason(Why.BUILD_MENTIONS_GPU, word[0], span)
    if (command := contents.entry_point) and _fetching(" ".join(command.words)):
        yield Reason(Why.FETCHES_AT_START, span=command.span)
    if command and entry.has_absent_program:
        yield Reason(Why.STARTS_ABSENT_PROGRAM, span=command.span)
    for source in (*entry.scripts, *(each.source for each in entry.programs.values())):
        if match := _fetching(source.text):
            yield Reason(Why.FETCHES_AT_START, span=source.span(match.start()))
    try:
        yield from _in_files(entry.tree, contents)
    except InputError as error:
        yield Reason(Why.COPIED_FILE_UNREAD, error.cause, error.span)


def _settings(contents: ImageContents) -> Iterator[tuple[Span, str]]:
    """Yield the text of each variable, build step and entry point, with its place."""
    for name, (value, span) in contents.variables.items():
        if value.lower() not in load_data("signs")["off"]:
            yield span, f"{name}={value}"
    for step in chain.from_iterable(contents.state.steps.values()):
        instruction = step.instruction
        text = "\n".join((instruction.text, *(each.body for each in instruction.heredocs)))
        yield instruction.span, "\n".join((text, *step.variables_in(text).values()))
    if entry := contents.entry_point:
        yield entry.span, " ".join(entry.words)


def _in_files(tree: Tree, contents: ImageContents) -> Iterator[Reason]:
    """Search every copied file, because a launch may start code that the entry point does not."""
    signs = load_data("signs")
    paths = sorted(
        path
        for path in contents.copied_files()
        if file_names.affix(path) is None and not re.search(signs["inert_files"], path)
    )
    if len(paths) > limits.SHIPPED_MODULES:
        raise InputError(Span(paths[0]), f"past the limit of {limits.SHIPPED_MODULES:,} files")
    installed = {package.framework for _, package in contents.packages}
    for path in paths:
        if re.search(signs["gpu_sources"], path):
            yield Reason(Why.COPIES_GPU_SOURCE, span=Span(path))
        elif re.search(signs["packed_files"], path):
            yield Reason(Why.COPIES_BINARY, span=Span(path))
        else:
            yield from _in_source(tree.read(path), installed)


def _in_source(source: Source, installed: set[str]) -> Iterator[Reason]:
    if word := gpu_word(source.text):
        yield Reason(Why.FILE_MENTIONS_GPU, word[0], source.span(word.start()))
    is_listing = re.search(load_data("signs")["dependency_files"], source.path)
    if is_listing and (match := find_sign("remote_dependency", source.text)):
        yield Reason(Why.REMOTE_DEPENDENCY, span=source.span(match.start()))
    if source.path.endswith(".py"):
        for module in imported_names(source.text):
            if frameworks_of([module]) - installed:
                yield Reason(Why.IMPORTS_UNSEEN_FRAMEWORK, clipped(module), Span(source.path))
