"""Collects the builds among a script's commands: `docker build`, and the tools like it."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from labelcheck import limits
from labelcheck.analysis.make import running as make
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Command, Outcome
from labelcheck.analysis.shell.options import Options, read_options
from labelcheck.analysis.shell.process import Reports, Shell
from labelcheck.analysis.shell.workspace import WorkspaceHost
from labelcheck.builds.bake import baked
from labelcheck.builds.source import BuildSource, without_prose
from labelcheck.data import load_data
from labelcheck.formats.build import Build, NamedContext, Written, exports_files, pushes
from labelcheck.knowledge.file_names import PLAIN_NAMES
from labelcheck.knowledge.references import Reference
from labelcheck.unknowns import is_known, origins

_TABLE = load_data("build_commands")["commands"]
_VALUED = frozenset(_TABLE["valued"].split())
_NAMES_IMAGES = re.compile(r"\s(?:tag|push)\s")
_HOLDS_BUILD_ARGS = re.compile(r"build_?args?$", re.IGNORECASE)


class BuildFinder(WorkspaceHost):
    sees_messages = False

    def __init__(self, source: BuildSource) -> None:
        super().__init__(source.tree)
        self.files = source.files
        self._budget = source.bake_budget
        self.histories = source.histories
        self._engine_calls = 0  # how many commands have been about images
        self.builds: list[Build] = []
        self.of_missing_files: list[Build] = []
        self.may_have_written = False  # whether something has run that may have made files
        self.depends_on_folder = False  # whether a run from another folder may find other builds

    def situation(self) -> Hashable:
        return self.may_have_written, self.depends_on_folder

    def reports_of(self, command: Command, follow: Callable[[], None]) -> Reports | None:
        """Let a function be replayed if none of its commands is about images."""
        before = self._engine_calls
        follow()
        flags = self.may_have_written, self.depends_on_folder

        def repeat(host: BuildFinder, again: Command, move: object) -> None:
            host.may_have_written, host.depends_on_folder = flags

        return Reports(repeat, False, ()) if self._engine_calls == before else None

    def missing(self, command: Command, path: str) -> None:
        self.depends_on_folder |= any(p.endswith(command.program) for p in self.files.scripts)

    def glob(self, pattern: str) -> list[str] | None:
        self.depends_on_folder = True
        return super().glob(pattern)

    def wrote(self, path: str, text: str, appends: bool, shell: Shell) -> None:
        self.may_have_written |= not path.startswith("/dev/")

    def run(self, command: Command, shell: Shell) -> Outcome | None:
        if command.program in make.PROGRAMS:
            self.may_have_written = self.depends_on_folder = True
            make.follow_make(command, shell, self.is_about_images)
            return Outcome()
        if command.program in _TABLE["engines"] or not is_known(command.program):
            return Outcome() if self._engine(command, shell) else None
        self.may_have_written |= command.program not in _TABLE["write_no_files"]
        return super().run(command, shell)

    def follow(self, script: Script, command: Command, shell: Shell) -> bool:
        """Return True to skip a script that builds nothing, unless its output is captured."""
        is_skipped = not (shell.is_captured or self.is_about_images(script.text))
        self.may_have_written |= is_skipped
        return is_skipped

    def is_about_images(self, text: str) -> bool:
        return self.files.may_build(text) or bool(_NAMES_IMAGES.search(without_prose(text)))

    def add(self, builds: Iterable[Build]) -> None:
        """Keep the builds whose target exists, since undecided branches give impossible pairs."""
        for build in builds:
            text = self.files.text(build.dockerfile) if build.target else ""
            if not self.tree.is_file(build.dockerfile):
                if not self.may_have_written:
                    self.of_missing_files.append(build)
            elif not build.target or build.target.lower() in _stage_names(text):
                self.builds.append(build)

    def bake(
        self, options: Options, targets: Sequence[str], cwd: str, environment: Mapping[str, str]
    ) -> None:
        """Add what `docker buildx bake` builds when it is run in the absolute folder `cwd`."""
        if (folder := self.name_of(cwd)) is None:
            return
        named = options.all("-f", "--file") or environment.get("BUILDX_BAKE_FILE", "").split(":")
        paths = [self.name_of(posixpath.join(cwd, each)) for each in named if each]
        given = (each.partition("=") for each in options.all("--var"))
        variables = {**environment, **{name: value for name, _, value in given}}
        overrides, pushes = options.all("--set"), options.has("--push")
        found = baked(self.files, paths, folder, targets, overrides, variables, self._budget)
        self.add(each._replace(is_pushed=each.is_pushed or pushes) for each in found.values())

    def _engine(self, command: Command, shell: Shell) -> bool:
        """Follow a container engine's command, and return whether it was about images."""
        options = read_options(command.words, _VALUED)
        words = [word for word in options.positional if word not in _TABLE["groups"]] or [""]
        # A program that a variable names, as in `$COMPOSE -f compose.yml build`, may be either.
        names_yaml = any(each.endswith((".yml", ".yaml")) for each in options.all("-f", "--file"))
        is_compose = names_yaml and not is_known(command.program) and words[0] in ("build", "up")
        if is_compose or command.program.endswith("-compose"):
            words.insert(0, "compose")
        match words:
            case ["build" | "bud", *operands]:
                self.add(self._build(command, options, operands, shell))
            case ["compose", "build", *services]:
                self.add(self._compose(command, options, services, shell))
            case ["compose", "up", *services] if options.has("--build"):
                self.add(self._compose(command, options, services, shell))
            case ["bake", *targets]:
                self.bake(options, targets, command.cwd, shell.environment(command))
            case ["tag", old, new] if new:
                tag = Written(new, command.span_of(options.operands[-1]))
                for at in self._named(old)[-1:]:
                    self.builds.append(self.builds[at]._replace(tags=(tag,)))
            case ["push", name, *_]:
                for at in self._named(name):
                    self.builds[at] = self.builds[at]._replace(is_pushed=True)
            case _:
                return False
        self._engine_calls += 1
        self.depends_on_folder = True
        return True

    def _named(self, name: str) -> list[int]:
        """Return the indices of the recent builds that have this name."""
        wanted = Reference.parse(name)
        recent = range(len(self.builds))[-limits.RECENT_BUILDS :]
        exact = [at for at in recent if name in self.builds[at].images]
        return exact or [
            at
            for at in recent
            if any(wanted.is_same_image(Reference.parse(each)) for each in self.builds[at].images)
        ]

    def _build(
        self, command: Command, options: Options, operands: list[str], shell: Shell
    ) -> Iterator[Build]:
        context = next((w for w in reversed(operands) if is_known(w) and w != "-"), None)
        file = options.last("-f", "--file") or ("-" if "-" in operands else None)
        if file == "-":
            file = dict(command.redirections).get("<")
            context = context if file else None
        written = [file] if file else [f"{context}/{name}" for name in PLAIN_NAMES if context]
        paths = [path for each in written if (path := self.name_of(command.path(each)))]
        if not paths or re.search(r"://|^git@|^github\.com/", context or ""):
            return
        build = Build(
            dockerfile=next(filter(self.tree.is_file, paths), paths[0]),
            context=self.name_of(command.path(context)) if context else None,
            tags=tuple(_tags_of(command, options)),
            origin=command.span,
        )
        for each in with_flags(build, options, shell.value, self.name_of(command.cwd)):
            # A stage that is built under no name is not a shipped image.
            if not each.target or each.tags or each.is_pushed:
                yield each

    def _compose(
        self, command: Command, options: Options, services: list[str], shell: Shell
    ) -> Iterator[Build]:
        environment = shell.environment(command)
        args = _build_args(options, environment.get)
        for service in self.files.compose.selected(
            options, services, environment, lambda word: self.name_of(command.path(word))
        ):
            if service.build:
                yield service.build.with_args(args)._replace(is_pushed=options.has("--push"))


def with_flags(
    build: Build, options: Options, variable: Callable[[str], str | None], folder: str | None
) -> list[Build]:
    """Return the build with what its flags add, or [] if it exports files and not an image.

    `variable` reads the environment, and `folder` is the current folder.
    """
    outputs = options.all("-o", "--output")
    if exports_files(outputs):
        return []
    contexts = _key_values(options.all("--build-context")).items()
    has_list = any(_HOLDS_BUILD_ARGS.search(o) for w in options.positional for o in origins(w))
    build = build.with_settings(
        _key_values(options.all("--label")),
        options.all("--platform"),
        {name: NamedContext.parse(text or "", folder) for name, text in contexts},
    )._replace(
        target=options.last("--target") or None,
        is_pushed=options.has("--push") or pushes(outputs),
        has_unknown_args=has_list or options.has("--build-arg-file"),
    )
    return [build.with_args(_build_args(options, variable))]


def _build_args(options: Options, variable: Callable[[str], str | None]) -> dict[str, str | None]:
    """Return the build arguments by name. One with no value takes that of the variable."""
    pairs = _key_values(options.all("--build-arg")).items()
    return {key: variable(key) if value is None else value for key, value in pairs}


def _tags_of(command: Command, options: Options) -> Iterator[Written]:
    # Following both sides of undecided branches can pair a tag with the wrong file or argument.
    flags = ("-f", "--file", "--target", "--build-arg")
    is_mixed = not command.varying.isdisjoint((*flags, *options.all(*flags)))
    for tag in options.all("-t", "--tag"):
        index = next(at for at, word in enumerate(command.words) if word.endswith(tag))
        yield Written(tag, command.span_of(index), is_mixed and tag in command.varying)


def _key_values(words: Iterable[str]) -> dict[str, str | None]:
    """Parse words like `KEY=value`. A bare `KEY` has the value None."""
    pairs = (word.partition("=") for word in words)
    return {key: value if equals else None for key, equals, value in pairs}


@lru_cache(maxsize=64)
def _stage_names(text: str) -> set[str]:
    return set(re.findall(r"\bas\s+(?=(\S+))", text.lower()))
