"""Searches an image's instructions and files for anything that speaks for a GPU.

A match is too weak for a verdict. It only keeps labelcheck from sending the image to the CPU.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.errors import InputError, clipped
from labelcheck.files.tree import Tree
from labelcheck.images.code.optional import top_level_imports
from labelcheck.images.code.shipped import ShippedCode
from labelcheck.images.code.usage import frameworks_behind
from labelcheck.images.from_dockerfile.contents import ImageContents
from labelcheck.images.from_dockerfile.model import Doubt
from labelcheck.knowledge import file_names
from labelcheck.source import Source, Span

_VARIABLE = re.compile(r"\$\{?(\w+)")


def gpu_word(text: str) -> re.Match[str] | None:
    """Return the first word outside a comment that names a GPU or a GPU library."""
    return _search("words", text)


@lru_cache(maxsize=2 * limits.SHIPPED_MODULES)
def _search(pattern: str, text: str) -> re.Match[str] | None:
    signs = load_data("signs")
    matches = re.finditer(f"(?P<comment>{signs['comment']})|{signs[pattern]}", text)
    return next((match for match in matches if not match["comment"]), None)


def gpu_signs(tree: Tree, contents: ImageContents, code: ShippedCode) -> Iterator[Doubt]:
    """Yield what speaks for a GPU in the image, and the copied files that cannot be searched."""
    for _, package in contents.packages:
        is_open = package.kind != "cpu" and not package.follows
        if is_open or (package.framework and not package.certain):
            yield Doubt("package", package.span, f"{package.name} may be able to use a GPU")
    for span, text in _settings(contents):
        if word := gpu_word(text):
            yield Doubt("setting", span, f"the build mentions `{word[0]}`")
    try:
        yield from _launch_installs(contents, code)
        yield from _in_files(tree, contents)
    except InputError as error:
        yield Doubt("unread", error.span, f"a file that it copies is not read: {error.cause}")


def _settings(contents: ImageContents) -> Iterator[tuple[Span, str]]:
    """Yield the text of each variable, build step and entry point, with its place."""
    for name, value in contents.env.items():
        if value.lower() not in load_data("signs")["off"]:
            yield contents.setting(name), f"{name}={value}"
    for step in contents.steps:
        instruction = step.instruction
        text = "\n".join((instruction.text, *(each.body for each in instruction.heredocs)))
        values = (step.variables.get(name, "") for name in dict.fromkeys(_VARIABLE.findall(text)))
        yield instruction.span, "\n".join((text, *values))
    if entry := contents.entry_point:
        yield entry.span, " ".join(entry.words)


def _launch_installs(contents: ImageContents, code: ShippedCode) -> Iterator[Doubt]:
    message = "what it installs or fetches as it starts is not read"
    entry = contents.entry_point
    if entry and _search("fetching", " ".join(entry.words)):
        yield Doubt("unread", entry.span, message)
    for source in code.started:
        if match := _search("fetching", source.text):
            yield Doubt("unread", source.span(match.start()), message)


def _in_files(tree: Tree, contents: ImageContents) -> Iterator[Doubt]:
    """Search every copied file, because a launch may start code that the entry point does not."""
    signs = load_data("signs")
    paths = sorted(
        path
        for path in contents.inputs
        if file_names.affix(path) is None and not re.search(signs["inert_files"], path)
    )
    if len(paths) > limits.SHIPPED_MODULES:
        raise InputError(Span(paths[0]), f"past the limit of {limits.SHIPPED_MODULES:,} files")
    installed = {package.framework for _, package in contents.packages}
    for path in paths:
        if re.search(signs["gpu_sources"], path):
            yield Doubt("code", Span(path), "it copies source code for a GPU")
        elif re.search(signs["packed_files"], path):
            yield Doubt("unread", Span(path), "it copies a binary or an archive, which is not read")
        else:
            yield from _in_source(tree.read(path), installed)


def _in_source(source: Source, installed: set[str]) -> Iterator[Doubt]:
    if word := gpu_word(source.text):
        yield Doubt("code", source.span(word.start()), f"a copied file mentions `{word[0]}`")
    is_listing = re.search(load_data("signs")["dependency_files"], source.path)
    if is_listing and (match := _search("remote_dependency", source.text)):
        message = "a dependency comes from a repository or a URL, which is not read"
        yield Doubt("unread", source.span(match.start()), message)
    for module in top_level_imports(source) if source.path.endswith(".py") else ():
        if frameworks_behind(module) - installed:
            message = f"its code imports `{clipped(module)}`, and no CPU build of that was seen"
            yield Doubt("code", Span(source.path), message)
