"""Reads the settings of a worker's app, under whichever names the project gives them."""

from collections.abc import Iterator, Sequence

from labelcheck.analysis.python.process import Arguments
from labelcheck.analysis.python.values import NONE, Function, Scope, Value, string
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.formats.build import Written
from labelcheck.routing.apps import EXPRESSION, SETTING_WORDS, AppImporter, MadeApp
from labelcheck.routing.importing import ProjectHost, doubted
from labelcheck.routing.model import LIKELY, App, AppSource, Route, unmarked, written
from labelcheck.source import Span
from labelcheck.unknowns import is_known, unknown

_OLD_NAMES = load_data("celery")["settings"]
_UNKNOWN = Value(unknown("setting"))


def read_app(tree: Tree, source: AppSource, path: str) -> App | Note | None:
    """Return the app in the module at `path`, the fault that hides it, or None if none is seen."""
    host = ProjectHost(tree, dict(source.variables), SETTING_WORDS)
    importer, app = AppImporter(host, source.roots, source.program), None
    try:
        with importer.following(path):
            if source.program:
                importer.run_program()
                made = next((each.app for each in importer.started), None)
            else:
                made = importer.find_app(unmarked(source.name))
            app = app_with_settings(importer, made, source) if made else None
    except InputError as error:
        return error.note
    return app


def app_with_settings(importer: AppImporter, made: MadeApp, source: AppSource) -> App:
    return _Settings(importer, made, source).app()


class _Settings:
    def __init__(self, importer: AppImporter, made: MadeApp, source: AppSource) -> None:
        self._importer = importer
        self._made = made
        self._is_likely = LIKELY in source.name
        self._is_django = False
        self._source = self._resolved(string(source.config) if made.source == NONE else made.source)
        self._found: dict[str, Span] = {}

    def _resolved(self, source: Value) -> Value:
        """Return the object that holds the settings, given that object or its name."""
        name = unmarked(source.text)
        if (
            name.replace(":", ".") == "django.conf.settings"
            or source.name == "django.conf.settings"
        ):
            self._is_django = True
            source = string(self._importer.host.variable("DJANGO_SETTINGS_MODULE"))
            name = unmarked(source.text) or _UNKNOWN.text
        if source.target or source.fields is not None or not is_known(name):
            return source
        self._is_likely |= name != source.text
        return self._importer.named(name) if name else NONE

    def _in_source(self, name: str) -> Value | None:
        scope = self._source.target
        if isinstance(scope, Scope) and (name.isupper() or not self._is_django):
            is_set = self._importer.member(scope, name) is not None
            return self._importer.attribute(self._source, name) if is_set else None
        return (self._source.fields or {}).get(name)

    def _value(self, setting: str) -> Value:
        """Return a setting's value: `NONE` if it is not set, and unknown if it may be."""
        made, source, namespace = self._made, self._source, self._made.namespace.rstrip("_")
        prefixed = f"{namespace}_{setting}"
        names = [prefixed.upper() if namespace.isupper() else prefixed] if namespace else []
        found = {
            name: value
            for name in (*names, setting, _OLD_NAMES[setting])
            if (value := self._importer.get(made.changes, name) or self._in_source(name))
        }
        is_read = source == NONE or isinstance(source.target, Scope) or source.fields is not None
        is_open = made.is_open or not all(map(is_known, (namespace, *(source.fields or ()))))
        if not found:
            return NONE if is_read and not is_open else _UNKNOWN
        (name, value), *others = found.items()
        self._found[setting] = self._importer.place_of(name) or made.span
        if any(other.text != value.text for _, other in others):
            return _UNKNOWN  # Celery's releases differ over which name wins.
        # Under a namespace, only the later releases honour an old name.
        is_old = bool(namespace) and name not in (*names, setting)
        return doubted(value) if is_open or is_old or self._is_likely else value

    def _text(self, setting: str, default: str) -> Written:
        value = self._value(setting)
        span = self._found.get(setting, self._made.span)
        return written(default if value == NONE else value.text, span)

    def app(self) -> App:
        subclass, member = self._made.subclass, self._importer.member
        annotations = self._value("task_annotations")
        return App(
            span=self._made.span,
            default_queue=self._text("task_default_queue", "celery"),
            queues=self._queues(),
            routers=self._routers(),
            pool=self._text("worker_pool", "prefork"),
            start_method=self._text("worker_pool_start_method", "fork"),
            modules=tuple(dict.fromkeys(filter(is_known, self._modules()))),
            roots=self._importer.project_roots,
            is_eager=self._value("task_always_eager").text == "True",
            has_annotations=any(
                "queue" in (each.fields or {}) for each in (annotations.fields or {}).values()
            ),
            names_tasks=bool(subclass and member(subclass, "gen_task_name")),
            settings=frozenset(self._found),
            followed=frozenset((*self._importer.host.sources, self._made.span.path)),
        )

    def _queues(self) -> tuple[Written, ...]:
        value = self._value("task_queues")
        span, mark = self._found.get("task_queues", self._made.span), _mark(value)
        if value.fields is not None:
            return tuple(written(name + mark, span) for name in value.fields)
        items = () if value == NONE else (_UNKNOWN,) if value.items is None else value.items
        return tuple(written(each.text + mark, span) for each in items)

    def _routers(self) -> tuple[tuple[Route, ...], ...]:
        value = self._value("task_routes")
        return tuple(tuple(self._routes(each, _mark(value))) for each in _items(value))

    def _routes(self, router: Value, mark: str) -> Iterator[Route]:
        entries = list((router.fields or {}).items())
        for pair in router.items or ():
            key, options = pair.items if pair.items and len(pair.items) == 2 else (_UNKNOWN,) * 2
            entries.append((key.text, options))
        if router.fields is None and router.items is None:
            entries = [(_UNKNOWN.text, _UNKNOWN)]
        for text, options in entries:
            span = self._importer.place_of(text) or self._found.get("task_routes", self._made.span)
            queue = _queue_in(options)
            yield Route(
                key=written(text.removeprefix(EXPRESSION) + mark, span),
                queue=None if queue is None else written(queue + mark, span),
                is_expression=text.startswith(EXPRESSION),
            )

    def _modules(self) -> Iterator[str]:
        """Yield the modules that a worker imports besides its app's."""
        installed = [_package(each) for each in _texts(self._in_source("INSTALLED_APPS") or NONE)]
        yield from (
            f"{package}{part}" for package in installed for part in ("", ".apps", ".models")
        )
        for setting in ("imports", "include"):
            yield from _texts(self._value(setting))
        for packages, module in self._made.discovered:
            if isinstance(packages.target, Function):
                packages = self._importer.call(packages, Arguments())
            is_django = packages == NONE or "INSTALLED_APPS" in packages.name
            for package in installed if is_django else _texts(packages):
                yield from (package, f"{package}.{module}".rstrip("."))


def _mark(value: Value) -> str:
    return LIKELY if LIKELY in value.text else ""


def _items(value: Value) -> Sequence[Value]:
    """Return the items of a setting that may be unset, a single value or a list."""
    if value == NONE:
        return ()
    return (value,) if value.items is None else value.items


def _texts(value: Value) -> list[str]:
    return [unmarked(each.text) for each in _items(value)]


def _package(installed: str) -> str:
    """Return the package of an entry of Django's `INSTALLED_APPS`, which may name a class."""
    return installed.partition(".apps.")[0]


def _queue_in(options: Value) -> str | None:
    """Return the queue that a route gives. One that names an exchange may reach any queue."""
    if options.fields is None:
        return options.text
    keys = options.fields.keys()
    if not all(map(is_known, keys)) or "exchange" in keys:
        return _UNKNOWN.text
    if "queue" in keys:
        return options.fields["queue"].text
    return _UNKNOWN.text if "routing_key" in keys else None
