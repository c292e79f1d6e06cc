"""Works out a build's stages as BuildKit does: ancestry, variables, labels and ONBUILD."""

import posixpath
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError, did_you_mean
from labelcheck.findings import Edit
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.instruction import Instruction, Token
from labelcheck.formats.dockerfile.parser import Dockerfile, StageSyntax
from labelcheck.formats.dockerfile.substitution import substitute
from labelcheck.source import Span
from labelcheck.unknowns import unknown

_REQUIRED = re.compile(r"\$\{(\w++):?\?")
_MENTIONED = re.compile(r"\$\{?(\w+)")
_EDITED = re.compile(r"\$\{(\w++)[#%/]")


class Label(NamedTuple):
    value: str
    span: Span  # of the key
    instruction: Instruction
    written: Token  # the value as it stands in the instruction
    computed: bool  # the value depends on a variable


class BuildStep(NamedTuple):
    """A RUN, COPY or ADD, with the settings that apply when it runs."""

    instruction: Instruction
    variables: Mapping[str, str]  # ARG and ENV together
    workdir: str
    shell: Sequence[str] = ()  # as SHELL has set it
    user: str = ""  # as USER has set it

    def variables_in(self, text: str) -> dict[str, str]:
        """Return the value of each variable that a text mentions, or "" for one that is unset."""
        return {name: self.variables.get(name, "") for name in _MENTIONED.findall(text)}

    def expand(self, word: str) -> str:
        """Substitute the variables in a word. Raises InputError where BuildKit would refuse it."""
        return substitute(self.instruction, Token(word, 0), self.variables)


class Stage:
    """A stage after its last instruction."""

    def __init__(self, syntax: StageSyntax, base: str, owner: "BuildStages") -> None:
        self.syntax = syntax
        self.base = base  # what FROM names, expanded
        self.owner = owner
        self.parent: Stage | None = None  # an earlier stage, or an image that the project builds
        self.rivals: Sequence[Stage] = ()  # other builds of the project under the parent's name
        self.labels: dict[str, Label] = {}
        self.env: Mapping[str, Label] = {}  # ENV alone: what the image keeps
        self.variables: Mapping[str, str] = {}
        self.workdir = "/"
        self.shell: Sequence[str] = ()
        self.user = ""
        self.entrypoint: Instruction | None = None  # None where the outside base decides
        self.cmd: Instruction | None = None
        self.steps: list[BuildStep] = []  # the steps of the parent's ONBUILD come first
        self.triggers: list[Instruction] = []

    @property
    def span(self) -> Span:
        return self.syntax.start.locate(0, self.syntax.base.end)

    @property
    def ancestry(self) -> "list[Stage]":
        """The stages from the one that starts on an external image down to this one."""
        stages = [self]
        while stages[-1].parent:
            stages.append(stages[-1].parent)
        return stages[::-1]


class BuildStages:
    """The stages of one build, each worked out when it is first needed.

    `local_images` gives the shipped stage of each of the project's builds that has a name.
    """

    def __init__(
        self, dockerfile: Dockerfile, build: Build, local_images: Callable[[str], Sequence[Stage]]
    ) -> None:
        self.dockerfile = dockerfile
        self.build = build
        self.local_images = local_images
        self.needs_argument: InputError | None = None  # why the build fails without more arguments
        self._args = dict(build.args)
        self._stages: dict[int, Stage] = {}
        self._unset_args: dict[str, None] = {}  # arguments with neither a default nor a value
        self._open: list[int] = []
        self._expanded_chars = self._declarations = 0
        if len(dockerfile.stages) > limits.STAGES:
            place = dockerfile.stages[limits.STAGES].start.span
            raise InputError(place, f"past the limit of {limits.STAGES:,} stages")
        self._by_name = {stage.name: at for at, stage in enumerate(dockerfile.stages) if stage.name}
        for name, _ in build.named_contexts:
            if name != build.target:
                self._by_name.pop(name, None)  # the context stands in for the stage
        last = dockerfile.stages[-1].name or "default"
        self._globals = _predefined_args(build.platform, build.target or last)
        if dockerfile.global_args or self._args:
            own = {name: self._args.get(name, value) for name, value in self._globals.items()}
            for instruction in dockerfile.global_args:
                self._declare(instruction, own, {})
            self._globals = own
        self._bases = [self._base_of(stage) for stage in dockerfile.stages]

    def shipped(self) -> Stage:
        target = self.build.target
        if target and target.lower() not in self._by_name:
            cause = f"there is no stage `{target}` in {self.dockerfile.path}"
            place = self.build.origin or Span(self.dockerfile.path)
            raise InputError(place, cause + did_you_mean(target, self._by_name))
        try:
            return self._stage(self._by_name[target.lower()] if target else len(self._bases) - 1)
        except RecursionError:
            raise InputError(Span(self.dockerfile.path), "stages are chained too deeply") from None

    def source(self, name: str) -> Stage | None:
        """Return the stage or project image that `COPY --from=name` reads, or else None."""
        index = int(name) if name.isdecimal() and len(name) < 9 else self._by_name.get(name.lower())
        if index is None or index >= len(self._bases):
            return next(iter(self.local_images(name)), None)
        return self._stage(index)

    def _base_of(self, stage: StageSyntax) -> str:
        base = self._expand(stage.start, stage.base, self._globals)
        if not base and not self.needs_argument:
            cause = f"`{stage.base.text}` is empty unless a build argument sets it"
            self.needs_argument = InputError(stage.start.span, cause)
        if (context := self.build.named_context(base)) and not context.build:
            return context.image or unknown(base)
        return base or unknown(stage.base.text.strip('${}"'))

    def _stage(self, index: int) -> Stage:
        if index not in self._stages:
            syntax = self.dockerfile.stages[index]
            if index in self._open:
                raise InputError(syntax.start.span, "this stage depends on itself")
            self._open.append(index)
            try:
                self._stages[index] = self._evaluate(index, syntax)
            finally:
                self._open.pop()
        return self._stages[index]

    def _evaluate(self, index: int, syntax: StageSyntax) -> Stage:
        stage = Stage(syntax, self._bases[index], self)
        before = self.dockerfile.stages[:index]
        earlier = [at for at, each in enumerate(before) if each.name == stage.base]
        if earlier and stage.base in self._by_name:  # a named context may stand in for the stage
            stage.parent = self._stage(earlier[-1])
        elif built := self.local_images(stage.base):
            stage.parent, *stage.rivals = built
        if parent := stage.parent:
            stage.labels, stage.env, stage.workdir = dict(parent.labels), parent.env, parent.workdir
            # A stage of the same build also inherits ARGs, but the image's ENV is laid over them.
            arguments = parent.variables if parent.owner is self else {}
            stage.variables = {**arguments, **_values(parent.env)}
            stage.shell, stage.entrypoint, stage.cmd = parent.shell, parent.entrypoint, parent.cmd
            stage.user = parent.user
        triggers = parent.triggers if parent else []
        for instruction in triggers + syntax.body:
            self._apply(instruction, stage)
        return stage

    def _apply(self, instruction: Instruction, stage: Stage) -> None:
        keyword = instruction.keyword
        if keyword in ("RUN", "COPY", "ADD"):
            step = BuildStep(instruction, stage.variables, stage.workdir, stage.shell, stage.user)
            stage.steps.append(step)
            for name in instruction.flag_values("from"):
                if name.lower() in self._by_name:
                    self.source(name)  # a fault in that stage stops this build too
        elif keyword == "LABEL":
            stage.labels.update(self._pairs(instruction, stage.variables))
        elif keyword == "ENV":
            pairs = self._pairs(instruction, stage.variables)
            # Earlier steps keep the variables that they saw, so each change makes a copy.
            stage.env = {**stage.env, **pairs}
            stage.variables = {**stage.variables, **_values(pairs)}
            self._count_declaration(stage, instruction)
        elif keyword == "ARG":
            stage.variables = variables = dict(stage.variables)
            self._declare(instruction, variables, self._globals)
            self._count_declaration(stage, instruction)
        elif keyword == "WORKDIR":
            path = self._expand(instruction, Token(instruction.text, 0), stage.variables)
            stage.workdir = posixpath.normpath(posixpath.join(stage.workdir, path))
        elif keyword == "SHELL":
            stage.shell = instruction.json_words() or ()
        elif keyword == "USER":
            stage.user = self._expand(instruction, Token(instruction.text, 0), stage.variables)
        elif keyword == "CMD":
            stage.cmd = instruction
        elif keyword == "ENTRYPOINT":
            stage.entrypoint = instruction
            if stage.parent and stage.cmd is stage.parent.cmd:
                stage.cmd = None  # a new entry point drops the inherited arguments
        elif keyword == "ONBUILD":
            stage.triggers.append(instruction.trigger())

    def _pairs(self, instruction: Instruction, variables: Mapping[str, str]) -> dict[str, Label]:
        """Return what a LABEL or an ENV sets."""
        labels = {}
        for key, written in instruction.pairs():
            assert written is not None
            value = sys.intern(self._expand(instruction, written, variables))
            computed = "$" in written.text and "$" not in value
            span = instruction.locate(key.start, key.end)
            name = self._expand(instruction, key, variables)
            labels[name] = Label(value, span, instruction, written, computed)
        return labels

    def _declare(
        self, instruction: Instruction, variables: dict[str, str], outer: Mapping[str, str]
    ) -> None:
        for (name, _), default in instruction.pairs():
            if name in self._args:
                variables[name] = self._args[name]
            elif self.build.has_unknown_args and (default is not None or name not in outer):
                variables[name] = unknown(name)
            elif default is not None:
                variables[name] = self._expand(instruction, default, variables)
            elif name in outer:
                variables[name] = outer[name]
            elif name in self.build.passed and name not in variables:
                variables[name] = unknown(name)
            else:
                self._unset_args[name] = None

    def _expand(self, instruction: Instruction, word: Token, variables: Mapping[str, str]) -> str:
        if "${" in word.text:  # a pattern costs the length of its input, not of its result
            edited = _EDITED.findall(word.text)
            self._charge(8 * sum(len(variables.get(name, "")) for name in edited), instruction)
        try:
            value = substitute(instruction, word, variables)
        except InputError as error:
            # `${NAME:?}` asks for an argument, which a build that is not described here may give.
            name = next((n for n in _REQUIRED.findall(word.text) if n in self._unset_args), None)
            if name is None or name in variables:
                raise
            self.needs_argument = self.needs_argument or error
            return unknown(name)
        self._charge(len(value), instruction)
        return value

    def _charge(self, chars: int, instruction: Instruction) -> None:
        self._expanded_chars += chars
        if self._expanded_chars > limits.BUILD_CHARS:
            limit = limits.BUILD_CHARS // limits.MB
            raise InputError(instruction.span, f"its values together pass the limit of {limit} MB")

    def _count_declaration(self, stage: Stage, instruction: Instruction) -> None:
        self._declarations += 1
        variables = len(stage.variables) - ("PATH" in stage.variables)  # every image has PATH
        for count, what in ((self._declarations, "ARG and ENV lines"), (variables, "variables")):
            if count > limits.VARIABLES:
                raise InputError(instruction.span, f"past the limit of {limits.VARIABLES:,} {what}")


def _values(pairs: Mapping[str, Label]) -> dict[str, str]:
    return {name: each.value for name, each in pairs.items()}


@lru_cache(maxsize=256)
def _predefined_args(platform: str, target: str) -> Mapping[str, str]:
    sides = {**_platform_args("BUILD", ""), **_platform_args("TARGET", platform)}
    return sides | {"TARGETSTAGE": target}


def _platform_args(side: str, platform: str) -> Mapping[str, str]:
    platform = platform or "linux/amd64"
    parts = dict(zip(("OS", "ARCH", "VARIANT"), [*platform.split("/"), ""], strict=False))
    parts |= {"PLATFORM": platform, "OSVERSION": ""}
    return {side + name: value for name, value in parts.items()}


def added_label(stage: Stage, key: str, value: str) -> Edit | None:
    """Return an edit that adds a LABEL after the stage's last one, or else at the stage's end.

    Neither place invalidates a cached layer. The result is None if the file ends inside the FROM.
    """
    whole = [each for each in (stage.syntax.start, *stage.syntax.body) if not each.dangles]
    if not whole:
        return None
    anchor = next((each for each in reversed(whole) if each.keyword == "LABEL"), whole[-1])
    text = anchor.source.text
    newline = "\r\n" if "\r\n" in text else "\n"
    written_key = key if re.fullmatch(r"[\w./-]+", key) else f'"{key}"'
    line = f'LABEL {written_key}="{value}"{newline}'
    # Only LF ends a line for Docker.
    end = len(text) - len("".join(text.split("\n", anchor.last_line)[anchor.last_line :]))
    return Edit(anchor.source.path, end, end, line if text[end - 1] == "\n" else newline + line)
