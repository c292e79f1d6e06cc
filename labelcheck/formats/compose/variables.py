"""Compose's `${NAME:-default}`, and the `.env` files that give the values."""

import io
import posixpath
import re
from collections.abc import Mapping, Sequence

from labelcheck import limits
from labelcheck.files.tree import Tree
from labelcheck.limits import LimitReached, too_long
from labelcheck.source import Source, Span
from labelcheck.unknowns import derived, is_known, unknown

_TOKEN = re.compile(r"\$\$|\$\{(\w+)(:?[-+?])?|\$([^\W\d]\w*)|\}")
# Unlike python-dotenv, Compose also takes `KEY: value`.
_KEY_AND_COLON = re.compile(r"^([ \t]*+(?:export[ \t]++)?[\w.-]++[ \t]*+):", re.MULTILINE)


def read_variables(
    tree: Tree, folder: str, outer: Mapping[str, str], env_files: Sequence[str]
) -> dict[str, str]:
    """Return the variables of `env_files`, or else of the folder's `.env`. `outer` wins."""
    variables = dict(outer)
    for source in filter(None, map(tree.try_read, env_files or [posixpath.join(folder, ".env")])):
        variables |= _read_dotenv(source, outer)
    return variables


def _read_dotenv(source: Source, outer: Mapping[str, str]) -> dict[str, str]:
    from dotenv.parser import parse_stream  # It loads `logging`, and few projects have a `.env`.

    variables = dict(outer)
    text = _KEY_AND_COLON.sub(r"\1=", "\n".join(source.lines()))
    size = 0
    for binding in parse_stream(io.StringIO(text)):
        if binding.key is None or binding.value is None or binding.key in outer:
            continue
        value, place = binding.value, Span(source.path, binding.original.line)
        # The library does not say how a value was quoted, and single quotes keep `$` as it is.
        if not binding.original.string.partition("=")[2].lstrip().startswith("'"):
            value = interpolate(value.replace("\\$", "$$"), place, variables)
        variables[binding.key] = value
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
