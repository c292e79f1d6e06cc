"""Turns a step's script into a task's command that does the same."""

import re
from collections.abc import Collection, Iterable, Iterator

from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.parser import parse
from labelcheck.ci.rewriting.yaml_edits import Unprovable
from labelcheck.files.yamlfile import Node
from labelcheck.formats.actions.expressions.syntax import find_expressions
from labelcheck.knowledge.tools import names, pattern

_END = "GPU_TASK"


def as_word(script: str, strategy: Node | None) -> str:
    """Quote a script as one word of shell, whatever text the matrix puts into it."""
    values = [each.text for each in strategy.descendants()] if strategy else []
    may_gain_quote = "${{" in script and any("'" in each or "${{" in each for each in values)
    if "'" not in script and not may_gain_quote:
        return f"'{script}'"
    end = _free_name(_END, "\n".join([script, *values]))
    return f"\"$(cat <<'{end}'\n{script}\n{end}\n)\""


def through_environment(
    run: Node, granted: Collection[str], roots: Collection[Node]
) -> tuple[str, dict[str, str]]:
    """Return the script with variables for the expressions that cannot stay, and their values.

    Text that outsiders choose must not become code, and a secret must not show in the host's
    list of processes. `roots` are the project's workflows, which give inputs their values.
    """
    script, env = run.text.strip("\n"), dict[str, str]()
    for start, end in reversed(list(find_expressions(script))):
        written, expression = script[start:end], script[start + 3 : end - 2].strip()
        if pattern("rewriting", "inline_expression").fullmatch(expression):
            continue
        context, _, key = expression.rpartition(".")
        name = None
        if context == "env" and key in granted:
            name = key
        elif pattern("rewriting", "data_expression").fullmatch(expression) and _is_data(key, roots):
            wanted = "TASK_" + key.upper().replace("-", "_")
            name = env.setdefault(written, _free_name(wanted, run.source.text + script))
        reference = name and _quoted_reference(script[:start], name, script[end:])
        if not reference:
            raise Unprovable(
                f"the shell may read `{written}` as more than one quoted value",
                'pass it under `env`, and read it as "$NAME"',
            )
        script = script[:start] + reference + script[end:]
    return script, {name: written for written, name in reversed(env.items())}


def only_handles_files(script: str) -> bool:
    """Return whether each command of a script is a file tool, which cannot use a GPU."""
    nodes = list(_nodes(script))
    programs = {
        each.words[0].literal for each in nodes if isinstance(each, sh.Simple) and each.words
    }
    is_parsed = not any(isinstance(each, sh.Unparsed) for each in nodes)
    return is_parsed and programs <= names("rewriting", "file_tools")


def _is_data(key: str, roots: Iterable[Node]) -> bool:
    """Return whether no workflow gives this input a value that the shell would interpret."""
    given = (
        node.fields[key] for root in roots for node in root.descendants() if key in node.fields
    )
    texts = (each.text for value in given for each in value.descendants(skipped=["description"]))
    return not any(re.search(r"""[$`"'\\]""", _without_expressions(text)) for text in texts)


def _free_name(name: str, text: str) -> str:
    while re.search(rf"\b{name}\b", text):
        name += "_"
    return name


def _quoted_reference(before: str, name: str, after: str) -> str | None:
    """Return the text that expands a variable here, if this place is in double or single quotes."""
    probe = _free_name("PROBE", before + after)
    for form in ("${%s}", "'\"${%s}\"'"):
        if "$'" not in before and sh.Parameter(probe, True) in _nodes(
            before + form % probe + after
        ):
            return form % name
    return None


def _without_expressions(text: str) -> str:
    for start, end in reversed(list(find_expressions(text))):
        text = text[:start] + "x" + text[end:]
    return text


def _nodes(script: str) -> Iterator[object]:
    """Yield each statement, word and part of a word in a script."""
    pending: list[object] = [parse(_without_expressions(script))]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, sh.Statement):
            pending += vars(node).values()
        elif isinstance(node, tuple):
            pending += node
