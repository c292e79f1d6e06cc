"""Joins the facts of single modules into those of an app: its settings, modules and tasks."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

from labelcheck.analysis.python.modules import import_target
from labelcheck.data import load_data
from labelcheck.files.reads import RunUnit
from labelcheck.files.tree import join
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.formats.project_files import ProjectFiles
from labelcheck.grouping import grouped
from labelcheck.knowledge.file_names import is_python
from labelcheck.routing.forking import find_cuda_start
from labelcheck.routing.model import (
    OWN_MODULE,
    App,
    AppSource,
    CudaStart,
    Module,
    Route,
    Send,
    Task,
    WorkerCommand,
    unmarked,
)
from labelcheck.routing.modules import read_module, refers_to
from labelcheck.routing.settings import read_app
from labelcheck.routing.starts import app_files
from labelcheck.source import Span
from labelcheck.unknowns import unknown


class NamedTask(NamedTuple):
    task: Task  # with its full name
    path: str  # the dotted path of its function, which is its name by default
    sends: list[Send]


class ProjectCode:
    """The project's Python, as its Celery workers see it. All reading is done in units."""

    def __init__(self, files: ProjectFiles, run_unit: RunUnit) -> None:
        self._files = files
        self._tree = files.tree
        self._run = run_unit
        self._modules: dict[str, Module] = {}
        self.faults: list[Note] = []
        self._imported = cache(self._find_imported)
        self._find = cache(self._find_module)

    @cached_property
    def _paths(self) -> set[str]:
        return set(self._files.named(is_python))

    def module(self, path: str) -> Module:
        if path not in self._modules:
            self._modules[path] = self._run(
                "celery module", path, partial(read_module, self._tree, path)
            )
        return self._modules[path]

    @property
    def modules_read(self) -> list[Module]:
        return list(self._modules.values())

    @property
    def _deployed_paths(self) -> list[str]:
        """The modules that a deployment may run."""
        undeployed = re.compile(load_data("celery")["deployment"]["undeployed"])
        return [path for path in self._files.named(is_python) if not undeployed.search(path)]

    @cached_property
    def _deployed(self) -> dict[str, Module]:
        return {path: self.module(path) for path in self._deployed_paths}

    @cached_property
    def queue_changer(self) -> Span | None:
        """A call that changes a running worker's queues, wherever it is made."""
        return next(filter(None, (each.changes_queues for each in self._deployed.values())), None)

    def located(self, source: AppSource, near: str) -> AppSource:
        """Return the source with the root of the only fitting module, if it had no root.

        Where several modules fit, only those in the folder `near` count.
        """
        if source.roots:
            return source
        for file in app_files(unmarked(source.name)):
            found = [each for each in self._paths if f"/{each}".endswith(f"/{file}")]
            found = [each for each in found if each.startswith(near)] if found[1:] else found
            if found:
                roots = () if found[1:] else (found[0].removesuffix(file).rstrip("/"),)
                return source._replace(roots=roots)
        return source

    def _app_path(self, source: AppSource) -> str | None:
        if source.program:
            return source.program[0]
        files = app_files(unmarked(source.name))
        paths = (posixpath.join(root, file) for file in files for root in source.roots)
        return next(filter(self._paths.__contains__, paths), None)

    def app(self, source: AppSource) -> App | None:
        """Return a worker's app, if its module is the project's and could be followed."""
        path = self._app_path(source)
        app = path and self._run("celery app", source, partial(read_app, self._tree, source, path))
        if isinstance(app, Note):
            self.faults.append(app)
        return self._with_other_setters(app, source) if isinstance(app, App) else None

    def _with_other_setters(self, app: App, source: AppSource) -> App:
        """Return the app without certainty about the settings that unfollowed code may set."""
        near = [
            (path in app.followed, module)
            for path, module in self._deployed.items()
            if module.settings and any(path.startswith(root) for root in source.roots)
            if path in app.followed or not module.makes_app
        ]
        unseen = {name for _, module in near for name in module.settings} - app.settings
        contested = {name for is_seen, module in near if not is_seen for name in module.settings}

        def checked(setting: str, value: Written) -> Written:
            if setting in unseen:
                return value._replace(text=unknown(setting))
            return value._replace(is_doubtful=value.is_doubtful or setting in contested)

        anything = Written(unknown("setting"), app.span)
        routers = ((Route(anything, anything),),) if "task_routes" in unseen else app.routers
        queues = (anything,) if "task_queues" in unseen else app.queues
        return app._replace(
            default_queue=checked("task_default_queue", app.default_queue),
            queues=tuple(checked("task_queues", each) for each in queues),
            routers=tuple(
                tuple(each._replace(key=checked("task_routes", each.key)) for each in router)
                for router in routers
            ),
            pool=checked("worker_pool", app.pool),
            start_method=checked("worker_pool_start_method", app.start_method),
        )

    def _find_module(self, name: str, roots: tuple[str, ...]) -> str | None:
        stems = (join(root, name.replace(".", "/")) for root in roots)
        files = (f for stem in stems if stem for f in (f"{stem}/__init__.py", f"{stem}.py"))
        return next(filter(self._paths.__contains__, files), None)

    def _first_imports(self, command: WorkerCommand, app: App) -> tuple[str, ...]:
        """Return the names of the project's modules that a worker imports itself, in order."""
        name = unmarked(command.app.name).partition(":")[0]
        own = (name.rpartition(".")[0], name, f"{name}.celery")
        names = (*own, *app.modules, *unmarked(command.includes).split(","))
        return tuple(each for each in names if each and self._find(each, app.roots))

    def _find_imported(
        self, names: tuple[str, ...], roots: tuple[str, ...], program: tuple[str, ...]
    ) -> dict[str, set[str]]:
        """Return each module that a worker may load, with the modules that import it."""
        parts = (name.split(".") for name in names)
        packages = (".".join(each[:count]) for each in parts for count in range(1, len(each) + 1))
        first = (*program[:1], *(self._find(each, roots) for each in packages))
        waiting = list(dict.fromkeys(filter(None, first)))
        importers: dict[str, set[str]] = {path: set() for path in waiting}
        for path in waiting:
            for name in self.module(path).imports:
                if found := self._find(*import_target(name, path, roots)):
                    if found not in importers:
                        waiting.append(found)
                    importers.setdefault(found, set()).add(path)
        return importers

    def tasks(self, command: WorkerCommand, app: App) -> Iterator[NamedTask]:
        """Yield an app's tasks: those that a worker imports, and those that name the app."""
        program, first = command.app.program, self._first_imports(command, app)
        imported = self._imported(first, app.roots, program)
        names = (*first, *(name for path in imported for name in self.module(path).imports))
        packages = {name.partition(".")[0] for name in names}
        for path in dict.fromkeys((*imported, *self._deployed)):
            module = self.module(path)
            owners = (app.span, None) if path in imported else (app.span,)
            if path in imported and module.fault:
                self.faults.append(module.fault)
            for task in (each for each in module.tasks if each.app in owners):
                is_script = path in program[:1]
                dotted = unknown("module") if is_script else _module_name(path, app.roots, packages)
                yield self._named(task, dotted, app)

    def _named(self, task: Task, module: str, app: App) -> NamedTask:
        is_generated = task.name.text == f"{OWN_MODULE}.{task.function}"
        name = task.name.text.replace(OWN_MODULE, module)
        name = unknown("name") if is_generated and app.names_tasks else name
        calls = self._sends.get((False, task.function), [])
        if self._function_counts[task.function] > 1:
            calls = [each for each in calls if self._sees(each, task.span.path, app.roots)]
        sends = [*calls, *self._sends.get((True, name), ())]
        named = task._replace(name=task.name._replace(text=name))
        return NamedTask(named, f"{module}.{task.function}", sends)

    def _sees(self, send: Send, path: str, roots: tuple[str, ...]) -> bool:
        """Return whether a send lies in a module, or in one that imports it by its full name."""
        found = (self._find(name, roots) for name in self.module(send.span.path).imports)
        return send.span.path == path or path in found

    @cached_property
    def _sends(self) -> dict[tuple[bool, str], list[Send]]:
        sends = (send for module in self._deployed.values() for send in module.sends)
        return grouped(sends, lambda send: (send.is_by_name, send.target))

    @cached_property
    def _function_counts(self) -> Counter[str]:
        return Counter(task.function for each in self._deployed.values() for task in each.tasks)

    def is_used(self, task: Task) -> bool:
        """Return whether any module refers to a task, other than to define, import or route it."""
        name, home = task.name.text, task.span.path
        has_namesake = self._function_counts[task.function] > 1
        stem = home.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2].lower()

        def uses(path: str) -> bool:
            # A function's name that two tasks share counts only where this one's module is seen.
            is_hidden = has_namesake and path != home and not self._files.mentions(path, stem)
            return refers_to(self._tree, path, name if is_hidden else task.function, name)

        key = (task.function, name, home, has_namesake)
        return self._run("celery reference", key, lambda: any(map(uses, self._deployed_paths)))

    def cuda_start(self, command: WorkerCommand, app: App) -> CudaStart | None:
        """Return the first call that starts CUDA before a worker starts its pool."""
        names = self._first_imports(command, app)
        importers = self._imported(names, app.roots, command.app.program)
        leading = [path for path in importers if self.module(path).mentions_cuda]
        if not leading or any(self.module(path).may_spawn for path in importers):
            return None
        seen = set(leading)
        for path in leading:
            leading += importers[path] - seen
            seen |= importers[path]
        key = (command.app._replace(roots=app.roots), names, tuple(sorted(seen)))
        found = self._run("celery fork", key, partial(find_cuda_start, self._tree, *key))
        if isinstance(found, Note):
            self.faults.append(found)
            return None
        return found


def _module_name(path: str, roots: Sequence[str], packages: Collection[str]) -> str:
    """Return a module's dotted name. Under two roots, the `packages` that are imported decide."""
    prefixes = (posixpath.join(root, "") for root in roots)
    inside = [path.removeprefix(each) for each in prefixes if path.startswith(each)]
    names = [e.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for e in inside]
    if names[1:]:
        names = [each for each in names if each.partition(".")[0] in packages]
    return names[0] if len(names) == 1 else unknown("module")
