"""Follows COPY, ADD and the mounts of a RUN."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from labelcheck import limits
from labelcheck.findings import Note
from labelcheck.formats.build import comma_fields
from labelcheck.formats.dockerfile.stages import BuildStep
from labelcheck.images.facts import InstalledPackage
from labelcheck.images.from_dockerfile.files.entries import (
    BuildContext,
    Content,
    Entry,
    Folder,
    Opaque,
    ProjectFile,
    ProjectFolder,
    UnseenFile,
    WrittenFile,
    as_folder,
    contents_of,
    is_glob,
    rewritten,
)
from labelcheck.images.from_dockerfile.files.filesystem import Selection, absolute
from labelcheck.images.from_dockerfile.state import StageState
from labelcheck.limits import too_long
from labelcheck.source import Span

_VARIABLE = re.compile(r"\\(\$)|\$(?:(\w++)|\{(\w++)\})")
_TARBALL = re.compile(r"\.(?:tar(?:\.\w+)?|tgz|txz|tbz2?)$")
_NEW_FOLDER = Folder(is_new=True)


def source_names(step: BuildStep) -> Iterator[str]:
    """Yield the stages and images that a step takes files from. Raises InputError."""
    if not step.instruction.flags:
        return
    if step.instruction.keyword == "RUN":
        yield from filter(None, (fields.get("from") for _, _, fields in _mounts_of(step)))
    elif name := _copied_from(step):
        yield name


def _copied_from(step: BuildStep) -> str:
    names = step.instruction.flag_values("from")
    return step.expand(names[-1]) if names else ""


def _mounts_of(step: BuildStep) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yield the type, the absolute target and the fields of each mount of files."""
    for flag in step.instruction.flag_values("mount"):
        fields = comma_fields(step.expand(flag))
        kind = fields.get("type", "bind")
        target = fields.get("target") or fields.get("dst") or fields.get("destination")
        if target and kind in ("bind", "cache", "tmpfs"):
            yield kind, absolute(step.workdir, target), fields


class Copier(NamedTuple):
    """Brings files into a stage for one step. `stage_named` looks up what `from=` names."""

    step: BuildStep
    state: StageState
    context: BuildContext
    stage_named: Callable[[str], StageState]

    @property
    def span(self) -> Span:
        return self.step.instruction.span

    def copy(self) -> None:
        step, instruction, files = self.step, self.step.instruction, self.state.files
        words = instruction.json_words() or instruction.text.split()
        if len(words) < 2:
            return
        *sources, written = [step.expand(word) for word in words if not word.startswith("<<")]
        target = absolute(step.workdir, written)
        inside = len(words) > 2 or written.endswith(("/", ".")) or files.is_folder(target)
        for heredoc in instruction.heredocs:
            text = self._expanded(heredoc.body) if heredoc.expands else heredoc.body
            file = WrittenFile(text, instruction.source.span(heredoc.start), line_for_line=True)
            files.place(heredoc.name, file, target, inside)
        stage = _copied_from(step)
        for source in sources:
            if "://" in source or source.startswith("git@"):
                self.state.download(self.span, source)
                is_clone = source.startswith("git@") or ".git" in posixpath.basename(source)
                fetched = Folder(has_download=True) if is_clone else UnseenFile()
                files.place(source, fetched, target, inside and not is_clone)
            else:
                self._copy_one(source, stage, target, inside)

    def _copy_one(self, source: str, stage: str, target: str, inside: bool) -> None:
        instruction, files = self.step.instruction, self.state.files
        pattern, excluded = absolute("/", source), instruction.flag_values("exclude")
        taken = self._take(pattern, stage)
        for path, entry in taken:
            entry = files.without(entry, excluded)
            if {"--parents", "--parents=true"}.intersection(instruction.flags):
                pivot = absolute("/", source.partition("/./")[0]) if "/./" in source else "/"
                kept = posixpath.relpath(posixpath.dirname(path), pivot)
                files.place(path, entry, absolute(target, kept), inside=True)
            elif instruction.keyword == "ADD" and _TARBALL.search(path):
                files.graft(target, Folder(has_download=True))
            elif isinstance(entry, InstalledPackage) and not entry.is_wheel:
                files.place(path, entry, target, inside=False)
            else:  # of a folder, only the contents are copied
                is_file = not isinstance(entry, Folder)
                files.place(path, entry, target, is_file and (inside or len(taken) > 1))
        if not (taken or stage):
            self._leave_gap(pattern, target, inside)

    def _leave_gap(self, pattern: str, target: str, inside: bool) -> None:
        """Mark where a missing source would have been copied, for an install that needs it."""
        self.state.gap(self.span, f"{pattern[1:]} is copied in, and is not in the project")
        name = posixpath.basename(pattern)
        may_be_folder = "." not in name
        gap = self._in_context(posixpath.dirname(pattern) if name == "*" else pattern)
        self.state.files.place(name, gap, target, inside and not may_be_folder)

    def _in_context(self, path: str) -> Folder:
        inner = posixpath.join(self.context.folder, path[1:]).rstrip("/")
        return Folder(project=(ProjectFolder(self.context, inner),))

    def _take(self, pattern: str, stage: str) -> Selection:
        state = self.state
        if not stage:
            taken = state.files.view(self._in_context("/")).select(pattern)
            for _, entry in taken:
                folders = as_folder(entry).project
                state.inputs |= dict.fromkeys(
                    [entry] if isinstance(entry, ProjectFile) else folders
                )
                for folder in folders:
                    self._note_hidden(folder.path)
            return taken
        source = self.stage_named(stage)
        state.inputs |= source.inputs
        state.steps |= source.steps
        state.gaps |= source.gaps
        state.has_unread |= source.has_unread
        state.has_unread_requirements |= source.has_unread_requirements
        state.compilations = tuple(dict.fromkeys((*state.compilations, *source.compilations)))
        taken = state.files.view(source.files.root).take(pattern)
        if not (taken or is_glob(pattern)):  # the file must exist, or the build would fail
            return [(pattern, UnseenFile())] if "." in posixpath.basename(pattern)[1:] else []
        return [(path, self._arriving(entry, pattern)) for path, entry in taken]

    def _note_hidden(self, folder: str) -> None:
        """Record a copied folder that git ignores, and any part of it that is not checked out."""
        tree = self.context.tree
        inside = (p.path for p in tree.unseen if p.path.startswith(posixpath.join(folder, "")))
        for path in (folder, *inside):
            if (why := tree.why_hidden(path)) and not self.context.ignores(path):
                self.state.gap(self.span, f"{path} is copied in, and is {why}")

    def _arriving(self, entry: Entry, pattern: str) -> Entry:
        """Return an entry from another stage, with its base's files turned into evidence."""

        def change(_: str, content: Content) -> Content:
            if isinstance(content, Opaque) and content.latent:
                message = f"what is copied in may be a GPU stack, since {content.note.message}"
                return Opaque(Note(self.span, message))
            if isinstance(content, InstalledPackage) and content.manager == "base":
                meaning = f"GPU libraries are copied in from {pattern}"
                return content._replace(manager="system", span=self.span, meaning=meaning)
            return content

        arrived = rewritten(entry, change) or entry
        if self.step.instruction.keyword == "RUN":  # a mount is not logged
            return arrived
        for _, each in contents_of(arrived):
            if isinstance(each, Opaque):
                if each.note.span == self.span:
                    self.state.remark("unread", self.span, each.note.message)
            elif each.is_evidence:
                self.state.remark("note", self.span, f"{each.name} is copied in")
        return arrived

    def _expanded(self, text: str) -> str:
        values = self.step.variables
        named = (short or braced for _, short, braced in _VARIABLE.findall(text))
        if sum(len(values.get(name, "")) for name in named) > limits.VALUE_CHARS:
            raise too_long(self.span)
        return _VARIABLE.sub(lambda match: match[1] or values.get(match[2] or match[3], ""), text)

    @contextmanager
    def mounts(self) -> Iterator[None]:
        """Apply a RUN's mounts. Each hides its target, and discards what is written there."""
        state, hidden = self.state, []
        for kind, target, fields in _mounts_of(self.step):
            cache = fields.get("id", target) if kind == "cache" else None
            entry: Entry = state.caches.get(cache or "", _NEW_FOLDER)
            if kind == "bind" or ("from" in fields and cache not in state.caches):
                source = absolute("/", fields.get("source") or fields.get("src") or "/")
                taken = self._take(source, fields.get("from", ""))
                if not taken and "from" not in fields:
                    state.gap(self.span, f"{source[1:]} is mounted, and is not in the project")
                absent = Folder() if "from" in fields else self._in_context(source)
                entry = taken[0][1] if taken else absent
            if target == "/":  # the base must have set a WORKDIR that is not known
                state.files.graft(target, entry)
            else:
                hidden.append((target, state.files.get(target), cache))
                state.files.put(target, entry, follow=True)
        try:
            yield
        finally:
            for target, before, cache in reversed(hidden):
                if cache and (left := state.files.get(target)) is not _NEW_FOLDER:
                    state.caches[cache] = as_folder(left)
                state.files.put(target, before, follow=True)
