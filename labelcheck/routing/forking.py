"""Follows what a worker's main process runs before it forks, to the first call that starts CUDA."""

import ast
import re
from collections.abc import Collection, Sequence
from functools import partial

from labelcheck.analysis.facts import Run
from labelcheck.analysis.python.modules import find_module, import_target, imported_names, last_name
from labelcheck.analysis.python.process import Arguments, Python
from labelcheck.analysis.python.values import Function, Scope, Value, constant
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.files.tree import Tree
from labelcheck.findings import Note
from labelcheck.routing.apps import AppImporter
from labelcheck.routing.cuda_calls import CudaCall, cuda_call, cuda_import
from labelcheck.routing.importing import ProjectHost
from labelcheck.routing.model import AppSource, CudaStart, unmarked
from labelcheck.unknowns import is_known, unknown

_TABLE = load_data("celery")["fork"]
_CONNECT = re.compile(rf"celery\.signals\.({'|'.join(_TABLE['signals'])})\.connect")
_WORDS = r"(?i)cuda|gpu|device|model|load|init|warm"  # of a long function that is worth following


def find_cuda_start(
    tree: Tree, source: AppSource, modules: Sequence[str], leading: Collection[str]
) -> CudaStart | Note | None:
    """Return the first start of CUDA as these modules are imported, or the fault that hides it.

    `leading` has the paths of the modules that mention CUDA, or import one that does.
    """
    host = _ForkHost(tree, dict(source.variables), _WORDS)
    process = _MainProcess(host, source, leading)
    try:
        with process.following(min(leading)):
            if source.program:
                process.run_program()
            process.start(modules)
    except InputError as error:
        return host.found or error.note
    return host.found


class _ForkHost(ProjectHost):
    found: CudaStart | None = None

    def called(self, run: Run, python: Python) -> None:
        self._note(cuda_call(run), python)

    def imported(self, dotted: str, python: Python) -> None:
        if not self.has_safe_probe:
            self._note(cuda_import(dotted), python)

    @property
    def has_safe_probe(self) -> bool:
        """Whether PyTorch may be told to look for a GPU without loading the driver."""
        check = unmarked(self.variable(_TABLE["safe_probe_variable"]))
        return check == "1" or not is_known(check)

    def _note(self, call: CudaCall | None, python: Python) -> None:
        """Record a call if it is the first, or is more certain to start CUDA than earlier ones."""
        visible = unmarked(self.variables.get("CUDA_VISIBLE_DEVICES", "0"))
        if call is None or visible in ("", "-1"):
            return
        is_doubtful, found = call.is_doubtful or bool(python.state.guards), self.found
        if found is None or (found.is_doubtful, found.is_probe) > (is_doubtful, call.is_probe):
            here = Note(python.here().span, "CUDA starts here")
            calls = (Note(each.span, f"reached through `{each.callee}`") for each in python.calls)
            callers = [each for each in calls if each.span.path]
            self.found = CudaStart(call.name, (here, *callers[:1]), call.is_probe, is_doubtful)


class _MainProcess(AppImporter):
    host: _ForkHost

    def __init__(self, host: _ForkHost, source: AppSource, leading: Collection[str]) -> None:
        super().__init__(host, source.roots, source.program)
        self._leading = leading
        self._loaded = set[str]()  # the absolute names that need no second look
        # What Celery calls once the imports are done. Each has its place, and whether it is sure.
        self._hooks: list[tuple[Value, Scope, int, bool]] = []

    def start(self, modules: Sequence[str]) -> None:
        for name in modules:
            self._load(imported_names(f"import {name}"))
        for hook, scope, line, is_sure in self._hooks:
            with self._setting(scope=scope, line=line), self._landing("raise"):
                test = constant(True) if is_sure else Value(unknown("sender"))
                self._if(test, partial(self.call, hook, Arguments()), lambda: None)

    def _load(self, names: Sequence[str]) -> None:
        """Follow those of these modules that may lead to CUDA. Relative names start with dots."""
        for name in names:
            if name in self._loaded:
                continue
            dotted, roots = import_target(name, self.scope.script.name, self.roots)
            is_relative = dotted != name
            found = find_module(dotted, roots, self.host.read)
            if not (is_relative or self.state.jump or self.state.guards):
                self._loaded.add(name)
            may_lead_to_cuda = found[1].path in self._leading if found else not is_relative
            if may_lead_to_cuda and not self.state.jump:
                self._module(dotted, roots)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self._load(imported_names(ast.unparse(node)))
        super()._import(node)

    def evaluate(self, node: ast.expr | None) -> Value:
        value = super().evaluate(node)
        return constant(False) if value.name == "typing.TYPE_CHECKING" else value

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        super()._define(node)
        for decorator in node.decorator_list:
            maker = getattr(decorator, "func", decorator)
            keywords = {each.arg: each.value for each in getattr(decorator, "keywords", ())}
            name = last_name(maker)
            if name == "connect" and _CONNECT.fullmatch(self.evaluate(maker).name):
                self._hook(self.lookup(node.name), "sender" not in keywords)
            elif name.endswith("task") and "base" in keywords:
                self._hook(self.evaluate(keywords["base"]), True)  # Celery makes an instance.

    def _hook(self, callee: Value, is_sure: bool) -> None:
        if callee.target:
            self._hooks.append((callee, self.scope, self.line, is_sure and not self.state.guards))

    def call(self, callee: Value, arguments: Arguments) -> Value:
        if _CONNECT.fullmatch(callee.name) and isinstance(arguments.first.target, Function):
            self._hook(arguments.first, "sender" not in arguments.keywords)
        if callee.name == _TABLE["probe"]:
            if not self.host.has_safe_probe:
                super().call(callee, arguments)
            return constant(True)  # The worker has a GPU.
        return super().call(callee, arguments)
