"""Tries each framework as the container would load it, and says what that leaves in doubt."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from labelcheck import limits
from labelcheck.data import load_data
from labelcheck.images.from_archive.model import BuiltImage, Elf, File
from labelcheck.images.from_archive.stack.components import Component
from labelcheck.images.from_archive.stack.copies import Copies
from labelcheck.images.from_archive.stack.entry import Startup
from labelcheck.images.from_archive.stack.environments import PythonEnvironment
from labelcheck.images.from_archive.stack.loading import (
    Loading,
    import_into,
    load,
    searched_folders,
)
from labelcheck.images.from_archive.stack.search import LoaderSettings, Missing, Process
from labelcheck.images.from_archive.stack.system import SystemLibraries, loader_budget
from labelcheck.knowledge.binaries import family_of, is_driver, platform_of
from labelcheck.masking import MASK
from labelcheck.reasons import Assumed, Assumption
from labelcheck.unknowns import is_known

if TYPE_CHECKING:
    from labelcheck.images.from_archive.stack.preloads import Code, CodeAction


class TrialResult(NamedTuple):
    component: Component
    loading: Loading
    copies: Copies
    assumption: Assumption | None = None  # what any report of a missing library assumes
    path_assumption: Assumption | None = None  # what a library off the path assumes
    is_judged: bool = True  # False if even a success would not be known


class Trials:
    """What the trials of one image share."""

    def __init__(self, image: BuiltImage, entry: Startup, frameworks: Sequence[Component]) -> None:
        self.image = image
        self.entry = entry
        self.frameworks = frameworks  # those that the code may import before another
        self.budget = loader_budget()
        self._codes: dict[tuple[str, ...], Code] = {}

    def of(self, components: Iterable[Component]) -> list[TrialResult]:
        return [_Trial(self, each).result() for each in components]

    def code_of(self, environment: PythonEnvironment | None) -> "Code":
        # Imported here, because an image whose libraries all load needs no Python to be followed.
        from labelcheck.images.from_archive.stack import preloads

        if environment is None:
            return preloads.NONE
        if (key := (environment.python, *environment.sites)) not in self._codes:
            self._codes[key] = preloads.follow_code(self.image.files, environment)
        return self._codes[key]


class _Trial:
    """One component, and the frameworks that share its process."""

    def __init__(self, trials: Trials, component: Component) -> None:
        self.trials = trials
        self.image = trials.image
        self.entry = trials.entry
        self.component = component
        environment, files = component.environment, trials.image.files
        self.siblings = [each for each in trials.frameworks if each.environment == environment]
        self.python = files.resolve(environment.python or "/") if environment else None
        like = component.roots[0].elf or (self.python and self.python.elf) or Elf()
        self.system = SystemLibraries(files, like, self.entry.cached_folders, trials.budget)
        self._near = component.site or component.roots[0].folder
        self.copies = Copies(self.system, self._near)

    def result(self) -> TrialResult:
        launches = reversed(self.component.launches)
        settings = list(dict.fromkeys(e for launch in launches for e in launch.settings))
        loading = self._load(settings[0])
        if loading.missing and self.component.environment:
            loading = self._load(settings[0], self.code.steps)
        assumption = self._other_loader(self.python or self.component.roots[0])
        if loading.malformed:
            assumption = Assumption(Assumed.BINARY_UNREAD, loading.malformed.file.path)
        component = self.component
        if component.is_extension and component.framework.module in self.code.required:
            component = component._replace(assumption=None)
        result = TrialResult(component, loading, self.copies, assumption, is_judged=not assumption)
        if not loading.missing:
            return result
        if not all(each.stub or self.copies.of(each.name) for each in loading.missing):
            # Another package's stray copy of one library is no cure where others are absent.
            self.copies = Copies(self.system, self._near, counts_bundled=False)
        if self.image.unread_folder:
            assumption = assumption or Assumption(Assumed.BINARY_UNREAD, self.image.unread_folder)
        if self.image.is_partial:
            assumption = assumption or Assumption(Assumed.SYSTEM_LACKS_LIBRARIES, self.image.prefix)
        return result._replace(
            loading=self._completed(loading, settings[0]),
            copies=self.copies,
            assumption=assumption or self.entry.installing,
            path_assumption=self._entry_assumption(loading, settings)
            or self._code_assumption(loading, settings[0]),
        )

    @property
    def code(self) -> "Code":
        return self.trials.code_of(self.component.environment)

    def _load(self, settings: LoaderSettings, steps: Sequence["CodeAction"] = ()) -> Loading:
        """Load the component, after the steps that the code takes."""
        alone = load(self._process(settings), self.component)
        also = self.component.framework.also_imports
        earlier = [each for each in self.siblings if each.framework.name == also]
        if alone.missing and (steps or earlier):
            process = self._process(settings)
            for each in earlier:
                import_into(process, each)
            for step in steps:
                self._take(step, process)
            # The build is read from a process of its own, where all that is loaded belongs to it.
            after = load(process, self.component, alone.build)
            alone = alone._replace(missing=after.missing, wanted=after.wanted)
        return alone._replace(missing=tuple(filter(self._counts, alone.missing)))

    def _process(self, settings: LoaderSettings) -> Process:
        process = Process(self.system, settings)
        if self.python and self.python.elf:
            process.start(self.python)
        return process

    def _take(self, step: "CodeAction", process: Process) -> None:
        if step.kind == "open":
            process.open_or_fail(step.name)
        for each in self.siblings:
            framework = each.framework
            if step.kind == "import" and step.name == framework.module and each != self.component:
                import_into(process, each)
            elif step.kind == "call" and step.name == framework.preloader:
                named = (word.removeprefix("directory=") for word in step.arguments)
                patterns = [word for word in named if word.startswith("/")] or framework.preloads
                process.fallback = searched_folders(self.image.files, each, patterns)
                for name in (name for p in each.plugins if p.elf for name in p.elf.needed):
                    process.open_or_fail(name)
        process.fallback = ()

    def _counts(self, missing: Missing) -> bool:
        """Return False for a library that any system has, or that the code has no use for."""
        if self.image.is_partial and not (platform_of(missing.name) or "cuda" in missing.name):
            return False
        words = load_data("code")["cudnn"].get(self.component.framework.name)
        if words and family_of(missing.name) == "cudnn":
            text = self.code.text
            return not re.search(words["spared"], text) or bool(re.search(words["used"], text))
        return True

    def _completed(self, loading: Loading, settings: LoaderSettings) -> Loading:
        """Add what would be missing next, once the libraries that the image has were found."""
        missing = {each.name: each for each in loading.missing}
        for _ in range(limits.LOADER_ROUNDS):
            found = (self.copies.of(name) for name in missing if not is_driver(name))
            folders = [each.folder for each in found if each]
            path = ":".join(filter(None, (settings.library_path, *folders)))
            more = self._load(settings._replace(library_path=path), self.code.steps).missing
            if all(each.name in missing for each in more):
                break
            missing |= {each.name: each for each in more if each.name not in missing}
        return loading._replace(missing=tuple(missing.values()))

    def _improves(self, other: Loading, loading: Loading) -> bool:
        """Return whether another way of loading finds all that the image has."""
        names = {each.name for each in loading.missing if self.copies.of(each.name) or each.stub}
        return names.isdisjoint(each.name for each in other.missing)

    def _entry_assumption(
        self, loading: Loading, settings: list[LoaderSettings]
    ) -> Assumption | None:
        others = (
            self._load(each, self.code.steps) for each in settings[1 : limits.POSSIBLE_VALUES]
        )
        texts = (each.library_path + each.preload for each in settings)
        is_unknown = not all(is_known(each) and MASK not in each for each in texts)
        if is_unknown or any(self._improves(other, loading) for other in others):
            return Assumption(Assumed.ENTRY_UNFOLLOWED, "the entry point")
        return self.entry.steering

    def _code_assumption(self, loading: Loading, settings: LoaderSettings) -> Assumption | None:
        # What a package that the table does not describe does as it is imported is not known.
        if self.code.may_load_more or self.component.is_extension:
            return Assumption(Assumed.CODE_MAY_LOAD_LIBRARIES)
        plain = {*load_data("code")["neutral"], self.component.framework.module}
        for each in self.siblings:
            may_import = self.code.imports is None or self.code.imports - plain
            if each != self.component and may_import:
                process = self._process(settings)
                load(process, each)
                process.fallback = ()
                if self._improves(load(process, self.component, loading.build), loading):
                    return Assumption(Assumed.NOT_IMPORTED_FIRST, each.framework.module)
        return None

    @staticmethod
    def _other_loader(program: File) -> Assumption | None:
        is_musl = program.elf and "musl" in program.elf.interpreter
        return Assumption(Assumed.LOADER_LIKE_GLIBC, program.path) if is_musl else None
