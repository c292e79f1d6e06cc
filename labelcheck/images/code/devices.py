"""Finds shipped code that demands a GPU, and code that can never use one."""

import ast
import re
from collections.abc import Iterator

from labelcheck.analysis.facts import Run
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.python.modules import line_extent, parse
from labelcheck.analysis.python.outline import Outline
from labelcheck.analysis.python.process import Python, PythonHost
from labelcheck.analysis.scripts import Script
from labelcheck.data import load_data
from labelcheck.errors import InputError
from labelcheck.images.code.shipped import ShippedCode, has_match
from labelcheck.source import Source, Span
from labelcheck.unknowns import spelt_out

_MAY_DEMAND = r"""\.cuda\(|["'](cuda(:\d+)?|gpu)["']|(gpu|cuda)\s*="""
_CUDA = re.compile(r"cuda(:\d+)?|gpu")
_UNCALLED = r"cuda\.is_available\b(?!\()"


class _DemandHost(PythonHost):
    def __init__(self, code: ShippedCode) -> None:
        self.code = code
        self._outline = Outline([source.text for source in code.modules.values()], _names_devices)
        self.demands: list[tuple[Span, ...]] = []

    def read(self, path: str) -> Source | None:
        return self.code.modules.get(path)

    def called(self, run: Run, python: Python) -> None:
        if not demands_cuda(run) or run.context.is_tested:
            return
        guards = load_data("code")["guards"]
        tests = (test for guard in run.context.guards for test in guard.tests)
        if not any(re.search(guards, spelt_out(test.data) + test.against) for test in tests):
            self.demands.append((python.here().span, *(call.span for call in python.calls[:1])))

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        return self._outline.can_skip(function, source)

    def lost(self, error: InputError, python: Python) -> None:
        self.code.faults.append(error.note)


def _names_devices(text: str) -> bool:
    return "cuda" in text or "device" in text or "gpu" in text


def demands_cuda(run: Run) -> bool:
    """Return whether a library call asks for a GPU by name."""
    table, method = load_data("code"), run.program.rpartition(".")[2]
    if method == "cuda":
        return True
    if method in table["device_methods"]:
        return any(_CUDA.fullmatch(each.removeprefix("device=")) for each in run.arguments)
    pairs = (each.partition("=") for each in run.arguments if "torch.device" not in run.program)
    is_library = (
        not run.program.startswith(("dict", "print")) and method not in table["storing_methods"]
    )
    return is_library and any(
        (key in table["device_keywords"] and _CUDA.fullmatch(value))
        or (key in table["gpu_switches"] and value == "True")
        for key, _, value in pairs
    )


def gpu_demand(code: ShippedCode) -> tuple[Span, ...]:
    """Return the first unguarded demand for a GPU that the programs reach, and then its caller."""
    if not code.mentions(_MAY_DEMAND):
        return ()
    host = _DemandHost(code)
    for program in code.entry.programs.values():
        interpreter = PythonInterpreter(host, program.roots, program.arguments)
        interpreter.runs_handlers = True
        try:
            interpreter.run(Script.of_file(program.source, program.path))
        except InputError as error:
            code.faults.append(error.note)
    return next(iter(host.demands), ())


def _nodes(code: ShippedCode, pattern: str) -> Iterator[tuple[Source, ast.AST]]:
    """Yield every node of the modules whose text matches a pattern."""
    for path, source in code.modules.items():
        if has_match(source.text, pattern):
            try:
                for node in ast.walk(parse(Script.of_file(source, path))):
                    yield source, node
            except InputError as error:
                code.faults.append(error.note)


def _line(source: Source, node: ast.expr) -> Span:
    return source.span(*line_extent(source, node.lineno))


def _text(node: ast.expr) -> str:
    """Return an expression's text, or "" if it is nested too deeply to be a device."""
    try:
        return ast.unparse(node)
    except RecursionError:
        return ""


def uncalled_tests(code: ShippedCode) -> Iterator[Span]:
    """Yield the lines that test `is_available` itself, where they should call it."""
    for source, node in _nodes(code, _UNCALLED):
        for each in _truth_values(node):
            if isinstance(each, ast.Attribute) and _text(each).endswith("cuda.is_available"):
                yield _line(source, each)


def _truth_values(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
        return [node.test]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    return node.values if isinstance(node, ast.BoolOp) else []


def cpu_only_choice(code: ShippedCode) -> Span | None:
    """Return where the code names the CPU, if that is the only device that it can pick."""
    if not code.mentions(r"""["']cpu["']|CPUExecutionProvider"""):
        return None
    choices: list[tuple[Source, ast.expr]] = []
    known_faults = len(code.faults)
    gpu_words = re.compile(load_data("code")["gpu_words"])
    for source, node in _nodes(code, f"{gpu_words.pattern}|device|\\.to\\(|Provider"):
        if gpu_words.search(_name_or_text(node)):
            return None
        choices += ((source, each) for each in _devices(node))
    named = {
        target.id: getattr(node.value, "value", None) or _text(node.value)
        for _, node in _nodes(code, "cpu")
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
    }
    if not choices or len(code.faults) > known_faults:
        return None
    is_cpu = all(_names_cpu(text, named, code) for text in {_text(node) for _, node in choices})
    return _line(*choices[0]) if is_cpu else None


def _name_or_text(node: ast.AST) -> str:
    """Return a node's name or one-word string. A docstring or a message chooses no device."""
    text = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
        return node.value
    return text or (node.name if isinstance(node, ast.alias) else "")


def _devices(node: ast.AST) -> Iterator[ast.expr]:
    """Yield a call's arguments that say where work runs. `.to("cpu")` only moves data."""
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        yield from (each.value for each in node.keywords if each.arg in ("device", "providers"))
        takes_device = name in load_data("code")["device_methods"] and node.args
        if name == "device" or (takes_device and not isinstance(node.args[0], ast.Constant)):
            yield from (each for each in node.args[:1] if "float" not in _text(each))


def _names_cpu(text: str, named: dict[str, object], code: ShippedCode) -> bool:
    if text.isidentifier():
        # A variable counts only if it is set once. `device=device` hands it on.
        setting = re.compile(rf"\b{text}(?!={text}\b)\s*=[^=]")
        count = sum(len(setting.findall(each.text)) for each in code.modules.values())
        text = str(named.get(text, "")) if count == 1 else ""
    return bool(re.fullmatch(r"""(torch\.device\()?'?cpu'?\)?|\['CPUExecutionProvider'\]""", text))
