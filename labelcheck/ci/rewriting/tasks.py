"""Turns a step's script into a call of the queue that runs the same commands."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.parser import parse
from labelcheck.ci.rewriting.yaml_edits import Unprovable
from labelcheck.formats.actions.expressions.syntax import find_expressions

# Values that only the project or GitHub chooses, so that they can stay in a task's command.
_TRUSTED = re.compile(
    r"matrix(\.[\w-]+)+|runner\.\w+|strategy\.[\w-]+"
    r"|github\.(sha|run_id|run_number|run_attempt|workspace|repository|event_name|job)"
)
_END = "GPU_TASK"


class Task(NamedTuple):
    queue: str  # the command that calls it
    ranks: str  # a word of shell
    name: str
    before: str  # shell that stays outside the task
    body: str
    options: str  # of the step's shell, as for `set`
    folder: str  # its working directory
    lists: Sequence[str]  # the visible lists that the allocator used to set
    grant_variable: str
    results: Sequence[str]  # what to copy out, as words of shell
    has_plain_matrix: bool  # no value of the matrix can hold a quote


def as_queue_call(task: Task, taken: set[str]) -> tuple[str, dict[str, str]]:
    """The step's new script, and what to add to its `env` beside the names in `taken`."""
    body, env = _through_environment(task, taken)
    is_one_command = "\n" not in body and not re.search(r"[;|&]", body)
    lines = [] if is_one_command and not (task.folder or task.results) else [f"set {task.options}"]
    if task.results:
        if re.search(r"\btrap\b", body):
            raise Unprovable("its script has a trap of its own, so its results cannot be saved")
        copy = "cp -Rfu ." if "." in task.results else f"cp -Rf --parents {' '.join(task.results)}"
        lines += [
            "task_copy=$PWD",
            f"""trap 'cd "$task_copy"; {copy} "$GITHUB_WORKSPACE" || true' EXIT""",
        ]
    lines += [f'export {name}="${task.grant_variable}"' for name in task.lists]
    lines += [f"cd {shlex.quote(task.folder)}"] * bool(task.folder)
    script = "\n".join([*lines, body])
    is_quotable = "'" not in script and (task.has_plain_matrix or "${{" not in script)
    word = f"'{script}'" if is_quotable else f"\"$(cat <<'{_END}'\n{script}\n{_END}\n)\""
    exports = _unexported(task.before, body)
    outside = [
        task.before,
        f"export {' '.join(exports)}" * bool(exports),
        'cd "$GITHUB_WORKSPACE"' * bool(task.folder),
        f"{task.queue} --task {task.ranks} {task.name} {word}",
    ]
    return "\n".join(filter(None, outside)), env


def _through_environment(task: Task, taken: set[str]) -> tuple[str, dict[str, str]]:
    """The body with a variable in place of each expression that somebody else may choose."""
    body, done = task.body, 0
    pieces: list[str] = []
    names: dict[str, str] = {}
    outside = ""  # the body so far, without its expressions
    for start, end in find_expressions(body):
        written, expression = body[start:end], body[start + 3 : end - 2].strip()
        outside += body[done:start] + "x"
        pieces.append(body[done:start])
        done = end
        if _TRUSTED.fullmatch(expression):
            pieces.append(written)
            continue
        if "<<" in outside:
            raise Unprovable(f"`{written}` may lie in a here-document")
        if expression in [f"env.{name}" for name in (task.grant_variable, *task.lists)]:
            name = expression.removeprefix("env.")
        elif task.grant_variable in expression:
            raise Unprovable(f"`{written}` needs the grant before the task has started")
        else:
            name = names.setdefault(written, _free_name(expression, {*taken, *names.values()}))
        pieces.append(f"'\"${{{name}}}\"'" if _ends_in_single_quotes(outside) else f"${{{name}}}")
    return "".join(pieces) + body[done:], {name: written for written, name in names.items()}


def _free_name(expression: str, taken: set[str]) -> str:
    words = re.findall(r"[\w.-]+", expression) or [""]
    name = "TASK_" + re.sub(r"\W", "_", words[0].rpartition(".")[2]).upper()
    while name in taken:
        name += "_"
    return name


def _ends_in_single_quotes(text: str) -> bool:
    closed = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*(?:"|\Z)|(?<!\S)#[^\n]*""", re.DOTALL)
    return "'" in closed.sub("", text)


def _unexported(before: str, body: str) -> list[str]:
    """The variables that the task reads, and would not inherit."""
    names = []
    for node in _nodes(parse(_without_expressions(before))):
        changes_shell = isinstance(node, sh.Simple) and any(
            word.literal in ("cd", "pushd", "source", ".", "set", "alias", "eval", "trap")
            for word in node.words[:1]
        )
        is_array = isinstance(node, sh.Assignment) and node.is_array
        if changes_shell or is_array or isinstance(node, sh.Function | sh.Unparsed):
            raise Unprovable("the task would not inherit what the step does before it acquires")
        if isinstance(node, sh.Assignment) and re.search(rf"\b{re.escape(node.name)}\b", body):
            names.append(node.name)
    return list(dict.fromkeys(names))


def _without_expressions(text: str) -> str:
    for start, end in reversed(list(find_expressions(text))):
        text = text[:start] + "x" + text[end:]
    return text


def _nodes(node: object) -> Iterator[object]:
    yield node
    children = tuple(vars(node).values()) if isinstance(node, sh.Statement) else node
    for child in children if isinstance(children, tuple) else ():
        yield from _nodes(child)
