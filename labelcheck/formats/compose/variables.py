"""Compose's variables: `.env` files, and `${NAME}` in a text."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from labelcheck import limits
from labelcheck.files.tree import Tree
from labelcheck.limits import LimitReached, too_long
from labelcheck.source import Source, Span
from labelcheck.unknowns import derived, is_known, unknown

_TOKEN = re.compile(r"\$\$|\$\{(\w+)(:?[-+?])?|\$([A-Za-z_]\w*)|[{}]", re.ASCII)
# python-dotenv differs from Compose over `KEY: value`, comments and escapes.
_ASSIGNMENT = re.compile(
    r"""^[ \t]*+(?:export[ \t]++)?([\w.\[\]-]++)[ \t]*+[=:][ \t]*+"""
    r"""(?:'((?>[^'\\]|\\.)*+)'|"((?>[^"\\]|\\.)*+)"|([^\n]*+))""",
    re.MULTILINE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPES = {"$": "$$", '"': '"', "\\": "\\", **dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))}


def read_variables(
    tree: Tree, folder: str, outer: Mapping[str, str], env_files: Sequence[str]
) -> dict[str, str]:
    """Return the variables of `env_files`, or else of the folder's `.env`. `outer` wins."""
    variables = dict(outer)
    for source in filter(None, map(tree.try_read, env_files or [posixpath.join(folder, ".env")])):
        variables |= _read_dotenv(source, outer)
    return variables


def _read_dotenv(source: Source, outer: Mapping[str, str]) -> dict[str, str]:
    variables, text = dict(outer), "\n".join(source.lines())
    size = done = 0
    line = 1
    for match in _ASSIGNMENT.finditer(text):
        name, single_quoted, double_quoted, bare = match.groups()
        line, done = line + text.count("\n", done, match.start()), match.start()
        if name in outer:
            continue
        place = Span(source.path, line)
        if single_quoted is not None:
            value = _ESCAPE.sub(lambda each: "'" if each[1] == "'" else each[0], single_quoted)
        elif double_quoted is not None:
            unescaped = _ESCAPE.sub(lambda each: _ESCAPES.get(each[1], each[0]), double_quoted)
            value = interpolate(unescaped, place, variables)
        else:
            value = interpolate(bare.partition(" #")[0].rstrip(), place, variables)
        variables[name] = value
        size += len(value)
        if size > limits.BUILD_CHARS:
            cause = f"its values together pass the limit of {limits.BUILD_CHARS // limits.MB} MB"
            raise LimitReached(place, cause)
    return variables


def interpolate(text: str, place: Span, variables: Mapping[str, str]) -> str:
    """Substitute variables; one with no value and no default is unknown. Raises InputError."""
    done = size = 0
    stack: list[tuple[str, str, list[str]]] = [("", "", [])]  # name, modifier, the text so far
    for token in _TOKEN.finditer(text):
        stack[-1][2].append(text[done : token.start()])
        done = token.end()
        if token[0] == "{" and len(stack) > 1:
            return unknown("default")  # Compose counts the braces in a default in its own way.
        if token[1]:
            stack.append((token[1], token[2] or "", []))
            continue
        if token[3]:
            piece = _resolve(token[3], "", "", variables)
        elif token[0] == "}" and len(stack) > 1:
            name, modifier, word = stack.pop()
            piece = _resolve(name, modifier, "".join(word), variables)
        else:
            piece = token[0][0]
        stack[-1][2].append(piece)
        size += len(piece)
        if size > limits.VALUE_CHARS:
            raise too_long(place)
    return "".join(stack[0][2]) + text[done:]


def _resolve(name: str, modifier: str, word: str, variables: Mapping[str, str]) -> str:
    value = variables.get(name)
    is_set = bool(value) if modifier.startswith(":") else value is not None
    if modifier.endswith("+"):
        return derived(name) if not is_known(value or "") else word if is_set else ""
    if modifier.endswith("-") and not is_set:
        return word
    return unknown(name) if value is None else value
