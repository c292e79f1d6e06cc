"""Follows a Python program without running it, and reports what it does to a `PythonHost`.

A function is followed at each call, with its arguments, so unreachable code is never seen. Where a
condition cannot be decided, both sides are followed under a guard.
"""

import ast
import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from labelcheck import limits
from labelcheck.analysis.facts import NO_TESTS, Answer, Context, Jump, Loop
from labelcheck.analysis.python.expressions import RESULT, ExpressionEvaluator
from labelcheck.analysis.python.library import CommandLine, Library
from labelcheck.analysis.python.modules import find_module, name_called, parse
from labelcheck.analysis.python.process import OUTPUT, Arguments, PythonHost, merge
from labelcheck.analysis.python.values import (
    NONE,
    Function,
    Scope,
    Value,
    constant,
    mapping,
    opaque,
    sequence,
)
from labelcheck.analysis.scripts import Script
from labelcheck.errors import InputError
from labelcheck.limits import Budget, LimitReached
from labelcheck.source import Source, Span
from labelcheck.unknowns import derived, taints, unknown

# These decorators only wrap a function. Any other may register it to be called later.
_WRAPPING_DECORATORS = frozenset(
    {"contextmanager", "cache", "lru_cache", "wraps", "retry", "overload"}
)
_CHARS_PER_STEP = 500  # of a module that is parsed
_ROUTES = frozenset({"get", "post", "put", "route", "websocket", "task", "on_event", "command"})


class PythonInterpreter(ExpressionEvaluator):
    """Follows one program. Imports are looked up under `roots`, and `argv` is `sys.argv`."""

    def __init__(
        self,
        host: PythonHost,
        roots: Sequence[str],
        argv: Sequence[str],
        within: Budget | None = None,
        context: Context | None = None,
    ) -> None:
        budget = Budget(limits.PYTHON_STEPS, "one Python program", within)
        super().__init__(host, budget, context or Context())
        self.roots = list(roots)
        self.library = Library(self, CommandLine(argv))
        self._modules: dict[str, Value] = {}
        self._active: tuple[Function, ...] = ()
        self._called: set[Function] = set()
        self.runs_handlers = False  # whether imported modules' handlers run, as in a server

    def run(self, script: Script) -> Answer:
        """Follow a script whose name is its path, and return its output. Raises InputError."""
        self.scope = module_scope(script, "__main__")
        try:
            with self._landing("exit", "raise"):
                self.budget.spend(len(script.text) // _CHARS_PER_STEP)
                self.block(parse(script).body)
            for function, arguments, subcommand in self.deferred:
                is_wanted = self.library.command_line.is_called(subcommand) is not False
                if is_wanted and function.target not in self._called:
                    with self._landing("exit", "raise"):
                        self.call(function, arguments)
        except LimitReached as error:
            raise LimitReached(script.locate(0, 0), error.cause) from None
        except RecursionError:
            raise LimitReached(script.locate(0, 0), "Python that is nested too deeply") from None
        return Answer(self.state.variables[OUTPUT].text, self.status)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.state.jump:
                return
            self.line = statement.lineno
            self.budget.spend(1 + ((statement.end_lineno or 0) - self.line) // 100)
            self._execute(statement)

    def _execute(self, node: ast.stmt) -> None:
        # The commonest kinds come first, and a class pattern takes five times as long.
        if type(node) is ast.Assign:
            result = self.evaluate(node.value)
            for target in node.targets:
                self.assign(target, result)
        elif type(node) is ast.Expr:
            if type(node.value) is ast.Yield and self._is_context_manager:
                self._return(self.evaluate(node.value.value), "yield")
            else:
                self.evaluate(node.value)
        elif type(node) is ast.If:
            sides = partial(self.block, node.body), partial(self.block, node.orelse)
            self._if(self.evaluate(node.test), *sides)
        elif type(node) is ast.FunctionDef or type(node) is ast.AsyncFunctionDef:
            self._define(node)
        elif type(node) is ast.Import or type(node) is ast.ImportFrom:
            self._import(node)
        else:
            self._execute_other(node)

    def _execute_other(self, node: ast.stmt) -> None:
        match node:
            case ast.Return(value):
                self._return(self.evaluate(value), "return")
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self.assign(target, self.operate(self.evaluate(target), op, self.evaluate(value)))
            case ast.Match(subject, cases):
                self._match(self.evaluate(subject), cases)
            case ast.Assert(test=test):
                self._if(self.evaluate(test), lambda: None, self._raise)
            case ast.While() | ast.For() | ast.AsyncFor():
                self._loop(node)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.With(items=items, body=body) | ast.AsyncWith(items=items, body=body):
                self._with(items, body)
            case ast.Raise(exc=ast.Call(func=ast.Name(id="SystemExit"), args=[code])):
                self.library.exit(self.evaluate(code))
            case ast.Raise():
                self._raise()
            case ast.Break() | ast.Continue():
                self.jump(type(node).__name__.lower())
            case ast.ClassDef():
                bases = (self.evaluate(base).target for base in node.bases)
                scope = self.scope.inner("class", tuple(t for t in bases if isinstance(t, Scope)))
                with self._inside(scope):
                    self.block(node.body)
                self.set(self.scope, node.name, Value(unknown(node.name), target=scope))
            case ast.Global(names) | ast.Nonlocal(names):
                self.scope.outer_names.update(names)

    def _if(self, test: Value, then: Callable[[], object], other: Callable[[], object]) -> None:
        if test.truth is None:
            self.either(test.as_condition, then, other)
        else:
            (then if test.truth else other)()

    def _match(self, subject: Value, cases: Sequence[ast.match_case]) -> None:
        if cases:
            case, *others = cases
            test = opaque("match", subject)
            if isinstance(case.pattern, ast.MatchValue) and not case.guard:
                test = self.compare(subject, ast.Eq, self.evaluate(case.pattern.value))
            self._if(test, partial(self.block, case.body), partial(self._match, subject, others))

    def _raise(self) -> None:
        self.jump("raise", fails=not self.retries)

    def _return(self, value: Value, kind: str) -> None:
        if not self.state.jump:
            self.set(self.scope, RESULT, value)
            self.jump(kind, gives_up=value == constant(False))

    @property
    def _is_context_manager(self) -> bool:
        return bool(self._active) and "contextmanager" in self._active[-1].decorators

    def _loop(self, node: ast.While | ast.For | ast.AsyncFor) -> None:
        whole = None if isinstance(node, ast.While) else self.evaluate(node.iter)
        loop = Loop(whole.text if whole else None)

        def follow(item: Value | None = None) -> None:
            if item and not isinstance(node, ast.While):
                self.assign(node.target, item)
            with self._landing("continue"):
                self.block(node.body)

        def leave() -> None:
            self.host.jumped(Jump((), self.context, (loop,)))

        with self._landing("break"):
            with self._setting(loops=(*self.loops, loop)):
                if whole and whole.items and len(whole.items) <= limits.POSSIBLE_VALUES:
                    for item in whole.items:
                        follow(item)
                else:
                    self._forget_constants(node)
                    for _ in range(limits.LOOP_ROUNDS):
                        before = self._taints()
                        if whole:
                            self.either(NO_TESTS, partial(follow, whole.element), lambda: None)
                        elif isinstance(node, ast.While):
                            self._if(self.evaluate(node.test), follow, leave)
                        if self._taints() <= before:
                            break
            self.block(node.orelse)

    def _forget_constants(self, loop: ast.stmt) -> None:
        """Make the variables that a loop assigns unknown, since one round stands for many."""
        for name in _names_stored_in(loop):
            value = self.get(self.scope, name)
            if value and value.constant:
                self.set(self.scope, name, Value(derived(name)))

    def _taints(self) -> set[tuple[str, str]]:
        """Return the taints of each variable, by name alone since each round makes new objects."""
        variables = self.state.variables.items()
        return {(k[1], marks) for k, v in variables if (marks := taints(v.text)) and k != OUTPUT}

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        start, since = self.state.copy(), len(self.jumped)
        if not node.handlers:
            self.block(node.body)
        else:
            landings = self.landings | {"raise": len(self.loops)}
            with self._setting(in_condition=True, retries=bool(self.loops), landings=landings):
                self.block(node.body)
            raised = merge([start, *self._arrivals(since, "raise")])  # any call may raise
            self.block(node.orelse)
            ends = [self.state]
            for handler in node.handlers:
                self.state = raised.copy()
                self.block(handler.body)
                ends.append(self.state)
            self._continue_with(ends)
        self._finally(partial(self.block, node.finalbody))

    def _finally(self, action: Callable[[], object]) -> None:
        """Run a cleanup, even after a jump. After `yield` it is skipped, as the `with` goes on."""
        state = self.state
        if state.jump != "yield":
            self.state = state.copy()
            action()
            self.state = state if state.jump else self.state

    def _with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        if not items:
            self.block(body)
            return
        expression = items[0].context_expr
        if isinstance(expression, ast.Call) and "suppress" in name_called(expression):
            self._try(ast.Try(list(body), [ast.ExceptHandler(None, None, [])], [], []))
            return
        manager = self.evaluate(expression)
        entered = self.call(self.attribute(manager, "__enter__"), Arguments())
        if items[0].optional_vars:
            self.assign(items[0].optional_vars, entered if manager.target else manager)
        self._with(items[1:], body)
        self._finally(lambda: self.call(self.attribute(manager, "__exit__"), Arguments()))

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        decorators = frozenset(map(name_called, node.decorator_list))
        function = Value(unknown(node.name), target=Function(node, self.scope, decorators))
        self.set(self.scope, node.name, function)
        if not decorators:
            return
        is_main = self.scope.kept.get("__name__") == constant("__main__")
        is_served = self.runs_handlers and self.scope.kind == "module" and decorators & _ROUTES
        if (decorators - _WRAPPING_DECORATORS and is_main) or is_served:
            self.deferred.append((function, Arguments(), ""))

    def call(self, callee: Value, arguments: Arguments) -> Value:
        target = callee.target
        if self.state.jump:
            return NONE
        self.budget.spend(1)
        if isinstance(target, Function):
            bound = [*filter(None, [callee.receiver]), *arguments.positional]
            given = Arguments(bound, arguments.keywords)
            is_plain = not any(
                taints(v.text) or isinstance(v.target, Function) for v in given.values
            )
            if is_plain and self.host.may_skip(target.node, target.scope.source):
                return opaque("result", *given.values)
            return self._follow(target, given)
        if isinstance(target, Scope) and target.kind == "class":
            scope = target.inner("instance", (target,))
            scope.kept.update(arguments.keywords)
            instance = opaque("object", *arguments.values)._replace(target=scope)
            self.call(self.attribute(instance, "__init__"), arguments)
            return instance
        if callee.name == "super" and self.scope.parent and self.scope.parent.bases:
            return Value(
                callee.text, target=self.scope.parent.bases[0], receiver=self.lookup("self")
            )
        if callee.name in ("sys.path.insert", "sys.path.append"):
            self.roots += [each.text for each in arguments.positional[-1:]]
        return self.library.call(callee, arguments)

    def _follow(self, function: Function, arguments: Arguments) -> Value:
        """Follow a call. A recursive function is followed once more, as a loop."""
        node, depth = function.node, self._active.count(function)
        if depth > 1:
            return opaque("result", *arguments.values)
        if len(self._active) >= limits.CALL_DEPTH:
            raise LimitReached(Span(""), f"calls go deeper than the limit of {limits.CALL_DEPTH}")
        self._called.add(function)
        scope = function.scope.inner()
        with (
            self._setting(
                calls=(*self.calls, self.here(getattr(node, "name", "a function"))),
                _active=(*self._active, function),
            ),
            self._inside(scope),
        ):
            self._bind(node.args, arguments)
            self.set(scope, RESULT, NONE)
            loops = (*self.loops, Loop()) if depth else self.loops
            with self._landing("return", "yield"), self._setting(loops=loops):
                if isinstance(node, ast.Lambda):
                    self.set(scope, RESULT, self.evaluate(node.body))
                else:
                    self.block(node.body)
        return scope.kept.get(RESULT, NONE)

    def _bind(self, declared: ast.arguments, given: Arguments) -> None:
        names = [each.arg for each in (*declared.posonlyargs, *declared.args)]
        keyword_only = [each.arg for each in declared.kwonlyargs]
        defaults = dict(zip(reversed(names), reversed(declared.defaults), strict=False))
        defaults |= {n: d for n, d in zip(keyword_only, declared.kw_defaults, strict=True) if d}
        values = {**dict(zip(names, given.positional, strict=False)), **given.keywords}
        for name in (*names, *keyword_only):
            if name not in values and name in defaults:
                # A decorator or an unknown `**options` may pass another value.
                values[name] = self.evaluate(defaults[name])._replace(constant=None)
            self.set(self.scope, name, values.pop(name, Value(unknown(name))))
        if declared.vararg:
            self.set(self.scope, declared.vararg.arg, sequence(given.positional[len(names) :]))
        if declared.kwarg:
            self.set(self.scope, declared.kwarg.arg, mapping(values))

    @property
    def _roots(self) -> list[str]:
        """The import roots, and the module's own folder, which scripts often add to the path."""
        return [*self.roots, posixpath.dirname(self.scope.script.name)]

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                module, top = self._module(alias.name, self._roots), alias.name.partition(".")[0]
                if not alias.asname:
                    inner = alias.name.split(".")[1:]
                    module = self._nested(inner, module) if module.target else self.external(top)
                self.set(self.scope, alias.asname or top, module)
                continue
            folder = posixpath.join(self.scope.script.name, *[".."] * node.level)
            roots, package = [folder] if node.level else self._roots, node.module or ""
            module = self._module(package, roots)
            scope = module.target if isinstance(module.target, Scope) else None
            if alias.name != "*":
                member = self.get(scope, alias.name) if scope else None
                member = member or self._module(f"{package}.{alias.name}".lstrip("."), roots)
                self.set(self.scope, alias.asname or alias.name, member)
            elif scope:
                for name, value in scope.kept.items():
                    if not name.startswith("_"):
                        self.set(self.scope, name, value)

    def _nested(self, names: Sequence[str], module: Value) -> Value:
        """Return the package that `import a.b` binds, with `module` as its member."""
        for name in reversed(names):
            package = self.scope.inner("module")
            package.kept[name] = module
            module = Value(unknown(name), target=package)
        return module

    def _module(self, dotted: str, roots: Sequence[str]) -> Value:
        """Return a module, following its body on the first import."""
        found = find_module(dotted, roots, self.host.read)
        if found is None:
            self.host.imported(dotted, self)
            return self.external(dotted)
        path, source = found
        if path not in self._modules:
            scope = module_scope(Script.of_file(source, path), dotted)
            self._modules[path] = Value(unknown(dotted), target=scope)
            self.budget.spend(len(source.text) // _CHARS_PER_STEP)
            try:
                body = parse(scope.script).body
            except InputError as error:
                self.host.lost(error, self)
                body = []
            with self._setting(calls=(*self.calls, self.here(dotted))), self._inside(scope):
                self.block(body)
        return self._modules[path]


def module_scope(script: Script, name: str) -> Scope:
    kept = {"__name__": constant(name), "__file__": Value(script.name)}
    return Scope(script, Source(script.name, script.text), kind="module", kept=kept)


@lru_cache(maxsize=1024)
def _names_stored_in(statement: ast.stmt) -> list[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]
