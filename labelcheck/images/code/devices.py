"""Finds shipped code that demands a GPU, and code that can never use one."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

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
from labelcheck.unknowns import show

_MAY_DEMAND = r"""\.cuda\(|["']cuda(:\d+)?["']"""
_CUDA = re.compile(r"cuda(:\d+)?")
_UNCALLED = r"is_available\b(?!\()"


def _words(key: str) -> list[str]:
    text: str = load_data("code")[key]
    return text.split()


@lru_cache(maxsize=16)
def _outline(texts: tuple[str, ...]) -> Outline:
    return Outline(texts, _speaks_of_devices)


def _speaks_of_devices(text: str) -> bool:
    return "cuda" in text or "device" in text


class _DemandHost(PythonHost):
    def __init__(self, code: ShippedCode) -> None:
        self.code = code
        self._outline = _outline(tuple(source.text for source in code.modules.values()))
        self.demands: list[tuple[Span, ...]] = []

    def read(self, path: str) -> Source | None:
        return self.code.modules.get(path)

    def called(self, run: Run, python: Python) -> None:
        if not _demands_cuda(run) or run.context.is_tested:
            return
        guards = load_data("code")["guards"]
        tests = (test for guard in run.context.guards for test in guard.tests)
        if not any(re.search(guards, show(test.data) + test.against) for test in tests):
            self.demands.append((python.here().span, *(call.span for call in python.calls[:1])))

    def may_skip(self, function: ast.AST, source: Source) -> bool:
        return self._outline.can_skip(function, source)

    def noted(self) -> int:
        return len(self.demands)

    def lost(self, error: InputError, python: Python) -> None:
        self.code.note_unread(error)


def _demands_cuda(run: Run) -> bool:
    method = run.program.rpartition(".")[2]
    if method == "cuda":
        return True
    if method in _words("device_methods"):
        return any(_CUDA.fullmatch(each.removeprefix("device=")) for each in run.arguments)
    pairs = (each.partition("=") for each in run.arguments if "torch.device" not in run.program)
    is_library = not run.program.startswith(("dict", "print")) and method != "add_argument"
    return is_library and any(
        k in _words("device_keywords") and _CUDA.fullmatch(v) for k, _, v in pairs
    )


def gpu_demand(code: ShippedCode) -> tuple[Span, ...]:
    """Return the first GPU demand that no test or handler guards, and the call that reaches it."""
    if not code.mentions(_MAY_DEMAND):
        return ()
    host = _DemandHost(code)
    for program in code.entry.programs.values():
        interpreter = PythonInterpreter(host, program.roots, program.arguments)
        interpreter.runs_handlers = True
        try:
            interpreter.run(Script.of_file(program.source, program.path))
        except InputError as error:
            code.note_unread(error)
    return host.demands[0] if host.demands else ()


def _trees(code: ShippedCode, pattern: str) -> Iterator[tuple[Source, ast.Module]]:
    for path, source in code.modules.items():
        if has_match(source.text, pattern):
            try:
                yield source, parse(Script.of_file(source, path))
            except InputError as error:
                code.note_unread(error)


def _line(source: Source, node: ast.expr) -> Span:
    return source.span(*line_extent(source, node.lineno))


def _text(node: ast.expr) -> str:
    """Empty for an expression that is nested too deeply to be a device."""
    try:
        return ast.unparse(node)
    except RecursionError:
        return ""


def uncalled_tests(code: ShippedCode) -> Iterator[Span]:
    """Where `is_available` itself, and not its answer, is used as a truth value."""
    for source, tree in _trees(code, _UNCALLED):
        for node in ast.walk(tree):
            tested = (
                [node.test] if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert) else []
            )
            tested += node.values if isinstance(node, ast.BoolOp) else []
            tested += [node.operand] if isinstance(node, ast.UnaryOp) else []
            for each in tested:
                if isinstance(each, ast.Attribute) and _text(each).endswith("cuda.is_available"):
                    yield _line(source, each)


def cpu_only_choice(code: ShippedCode) -> Span | None:
    """Where the code names the CPU, if that is the only device that it can ever pick."""
    if not code.mentions("(?i)cpu"):
        return None
    choices: list[tuple[Source, ast.expr]] = []
    blind = len(code.blind_spots)
    gpu_words = re.compile(load_data("code")["gpu_words"])
    for source, tree in _trees(code, f"{gpu_words.pattern}|device|\\.to\\(|Provider"):
        for node in ast.walk(tree):
            if gpu_words.search(_name_or_text(node)):
                return None
            choices += ((source, each) for each in _devices(node))
    named = {
        target.id: getattr(node.value, "value", None) or _text(node.value)
        for _, tree in _trees(code, "cpu")
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)
    }
    if not choices or len(code.blind_spots) > blind:
        return None
    is_cpu = all(_names_cpu(text, named, code) for text in {_text(node) for _, node in choices})
    return _line(*choices[0]) if is_cpu else None


def _name_or_text(node: ast.AST) -> str:
    """A sentence, such as a docstring or a message, chooses nothing."""
    text = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
        return node.value
    return text or (node.name if isinstance(node, ast.alias) else "")


def _devices(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions that say where work runs. `.to("cpu")` and `map_location` only move data."""
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        yield from (each.value for each in node.keywords if each.arg in ("device", "providers"))
        if name == "device" or (
            name in _words("device_methods") and not isinstance([*node.args, None][0], ast.Constant)
        ):
            yield from (each for each in node.args[:1] if "float" not in _text(each))


def _names_cpu(text: str, named: dict[str, object], code: ShippedCode) -> bool:
    if text.isidentifier():
        # A variable counts only if it is set once. `device=device` hands it on.
        setting = re.compile(rf"\b{text}(?!={text}\b)\s*=[^=]")
        count = sum(len(setting.findall(each.text)) for each in code.modules.values())
        text = str(named.get(text, "")) if count == 1 else ""
    return bool(re.fullmatch(r"""(torch\.device\()?'?cpu'?\)?|\['CPUExecutionProvider'\]""", text))
