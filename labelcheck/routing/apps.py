"""Follows the making and the configuration of Celery apps."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from labelcheck.analysis.python.modules import line_extent
from labelcheck.analysis.python.process import Arguments
from labelcheck.analysis.python.values import NONE, Scope, Value, opaque, sequence, string
from labelcheck.data import load_data
from labelcheck.routing.importing import Importer, ProjectHost, doubted
from labelcheck.routing.model import LIKELY
from labelcheck.source import Span
from labelcheck.unknowns import is_known, unknown

APP = "celery.Celery"  # the name of an app's value, whose subject is the app's number
QUEUE = "kombu.Queue"  # the name of a declared queue's value, whose text is the queue's name
EXPRESSION = "<re>"  # begins the text of a compiled expression
# A long function with none of these words has no part in an app's settings.
SETTING_WORDS = r"(?i)celery|\bconf\b|queue|rout|setting"
_CONF = f"{APP}.conf"
# An app's methods after which its settings are not all known.
_UNFOLLOWED_METHODS = (
    "add_defaults",
    "config_from_cmdline",
    "conf.setdefault",
    "on_configure.connect",
)
_OTHER_SETTING = re.compile(r"(?i)(?:celery_)?(?:broker|backend|result|redis)")


@dataclass
class MadeApp:
    """What a program has done to one app so far."""

    span: Span
    changes: Scope  # the settings that were given directly
    subclass: Scope | None
    source: Value = NONE  # the object or the module that holds the other settings
    namespace: str = ""
    is_open: bool = False  # it was given settings whose names are not known
    discovered: list[tuple[Value, str]] = field(default_factory=list)  # packages, and their module


class StartedApp(NamedTuple):
    """A call that hands an app a command line, as `worker_main` does."""

    app: MadeApp | None  # None if an outside package makes it
    words: list[str]
    span: Span


class AppImporter(Importer):
    def __init__(self, host: ProjectHost, roots: Sequence[str], argv: Sequence[str] = ()) -> None:
        super().__init__(host, roots, argv)
        self.started: list[StartedApp] = []
        self.apps: list[MadeApp] = []
        # The line on which each name or key was last given a value. Few are ever asked for.
        self._lines: dict[str, tuple[Scope, int]] = {}

    def place_of(self, name: str) -> Span | None:
        """Return where a name or a key was last given a value."""
        return _line_span(*self._lines[name]) if name in self._lines else None

    def app_of(self, value: Value) -> MadeApp | None:
        """Return the app that a value is, or is an attribute of."""
        is_app = value.name.startswith(APP) and value.subject.isdecimal()
        return self.apps[int(value.subject)] if is_app else None

    def named(self, name: str) -> Value:
        """Return what `module`, `module.attribute` or `module:attribute` names."""
        module, colon, attribute = name.partition(":")
        if not colon and not self.has_module(module):
            module, _, attribute = name.rpartition(".")
        value = self.module(module or name)
        for part in filter(None, attribute.split(".") if module else ()):
            value = self.attribute(value, part)
        return value

    def find_app(self, name: str) -> MadeApp | None:
        """Return the app that `-A` names, by Celery's own search."""
        value = self.named(name)
        scope = value.target
        if not isinstance(scope, Scope) or scope.kind != "module":
            is_namespace = ":" not in name and self.has_module(f"{name}.celery")
            return self.find_app(f"{name}.celery") if is_namespace else self.app_of(value)
        for each in ("app", "celery"):
            if app := self.app_of(self.get(scope, each) or NONE):
                return app
        if self.has_module(f"{name}.celery"):
            return self.find_app(f"{name}.celery")
        # The names that the module sets itself come first, since each import costs time.
        for each in sorted(scope.kept, key=lambda key: not self.app_of(scope.kept[key])):
            if app := self.app_of(self.get(scope, each) or NONE):
                return app
        return self.apps[0] if len(self.apps) == 1 else None

    def attribute(self, owner: Value, name: str) -> Value:
        app = self.app_of(owner)
        if app is None:
            return super().attribute(owner, name)
        if owner.name == _CONF and (value := self.get(app.changes, name)):
            return value
        return Value(unknown(name), name=f"{owner.name}.{name}", subject=owner.subject)

    def assign(self, target: ast.expr, value: Value) -> None:
        name = getattr(target, "id", "")
        if isinstance(target, ast.Attribute | ast.Subscript):
            owner = self.evaluate(target.value)
            name = getattr(target, "attr", "") or self.evaluate(getattr(target, "slice", None)).text
            if owner.name == _CONF and (app := self.app_of(owner)):
                self._change(app, {name: value})
                return
        if value.fields is not None or value.items is not None or is_known(value.text[:1]):
            self._lines[name] = self.scope, self.line
        super().assign(target, value)

    def evaluate(self, node: ast.expr | None) -> Value:
        match node:
            case ast.Call(func=ast.Attribute(ast.Attribute(attr="conf") | ast.Name(), "update")):
                assert isinstance(node.func, ast.Attribute)
                owner = self.evaluate(node.func.value)
                if owner.name == _CONF and (app := self.app_of(owner)):
                    self._update(app, node)
                    return NONE
            case ast.Call(func=ast.Name("Celery") as maker, args=args, keywords=keywords):
                node = ast.copy_location(ast.Call(maker, args, _routing_keywords(keywords)), node)
            case ast.Dict(keys=keys):
                for key in keys:
                    if isinstance(key, ast.Constant) and isinstance(key.value, str):
                        self._lines[key.value] = self.scope, key.lineno
        return super().evaluate(node)

    def span_of(self, node: ast.expr) -> Span:
        return _line_span(self.scope, node.lineno)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        is_app = load_data("celery")["python"]["apps"].__contains__
        made = callee.target if isinstance(callee.target, Scope) else None
        if self.state.jump:
            return NONE
        if made and made.kind == "class" and self.inherits(made, is_app):
            return self._make(arguments, made)
        if app := self.app_of(callee):
            self._configure(app, callee.name.removeprefix(f"{APP}."), arguments)
            return opaque("result")
        if callee.name.endswith(".worker_main") and not callee.target:
            self._start(None, arguments)
            return NONE
        if is_app(callee.name):
            return self._make(arguments, None)
        if callee.name in (QUEUE, "kombu.entity.Queue") and "alias" not in arguments.keywords:
            return Value(arguments.keywords.get("name", arguments.first).text, name=QUEUE)
        if callee.name == "re.compile" and len(arguments.values) == 1:
            return Value(EXPRESSION + arguments.first.text)
        return super().call(callee, arguments)

    def _make(self, arguments: Arguments, subclass: Scope | None) -> Value:
        app = MadeApp(self.here().span, self.scope.inner("instance"), subclass)
        self.apps.append(app)
        given = dict(arguments.keywords)
        app.source = given.pop("config_source", NONE)
        app.namespace = given.pop("namespace", string("")).text
        is_custom = subclass and self.member(subclass, "__init__")
        app.is_open = bool(is_custom or given.keys() & {"loader", "changes", "amqp"})
        self._change(app, given)
        return Value(unknown("app"), name=APP, subject=str(len(self.apps) - 1))

    def _configure(self, app: MadeApp, method: str, arguments: Arguments) -> None:
        first, keywords = arguments.first, arguments.keywords
        if method == "config_from_envvar":
            first, method = string(self.host.variable(first.text)), "config_from_object"
        if method == "config_from_object":
            app.is_open |= bool(self.state.guards)
            app.source = keywords.get("obj", first)
            app.namespace = keywords.get("namespace", string(app.namespace)).text
        elif method == "autodiscover_tasks":
            related = keywords.get("related_name", [*arguments.positional[1:], string("tasks")][0])
            module = "" if related == NONE else related.text
            app.discovered.append((keywords.get("packages", first), module))
        elif method in ("worker_main", "start"):
            self._start(app, arguments)
        elif method in _UNFOLLOWED_METHODS:
            app.is_open = True

    def _start(self, app: MadeApp | None, arguments: Arguments) -> None:
        given = arguments.keywords.get("argv", arguments.first)
        given = sequence((self.external("sys.argv").items or ())[1:]) if given == NONE else given
        words = [each.text for each in given.items or (Value(unknown("words")),)]
        self.started.append(StartedApp(app, words, self.here().span))
        self.jump("exit")

    def _update(self, app: MadeApp, call: ast.Call) -> None:
        for each in (
            *(ast.keyword(None, given) for given in call.args),
            *_routing_keywords(call.keywords),
        ):
            value = self.evaluate(each.value)
            if each.arg:
                self._change(app, {each.arg: value})
                self._lines[each.arg] = self.scope, each.lineno
            else:
                entries = {unknown("key"): value} if value.fields is None else value.fields
                is_likely = value.text.endswith(LIKELY)
                self._change(app, {k: doubted(v) if is_likely else v for k, v in entries.items()})

    def _change(self, app: MadeApp, settings: Mapping[str, Value]) -> None:
        for name, value in settings.items():
            app.is_open |= not is_known(name)
            self._lines[name] = self.scope, self.line
            self.set(app.changes, name, value)


def _line_span(scope: Scope, line: int) -> Span:
    return scope.script.locate(*line_extent(scope.source, line))


def _routing_keywords(keywords: Sequence[ast.keyword]) -> list[ast.keyword]:
    """Return the keywords that may matter. A broker's address often takes the most code to make."""
    return [each for each in keywords if not _OTHER_SETTING.match(each.arg or "")]
