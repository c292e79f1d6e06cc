"""HCL's blocks and attributes, with expressions left as tree-sitter's nodes."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files import yamlfile
from labelcheck.files.jsonfile import parse_json
from labelcheck.source import Source, Span

_PARSER = Parser(Language(tree_sitter_hcl.language()))
_BLOCK_KINDS = ("variable", "function", "group", "target")
_INTERPOLATION = re.compile(r"(?<!\$)\$\{[^{}]*+\}")


class Attribute(NamedTuple):
    expression: Node
    span: Span


class Block(NamedTuple):
    kind: str
    label: str
    attributes: Mapping[str, Attribute]
    span: Span


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def parts_of(node: Node) -> list[Node]:
    """Return a node's named children, without the comments."""
    return [each for each in node.named_children if each.type != "comment"]


@lru_cache(maxsize=4)  # each command that bakes reads the same few files
def read_blocks(source: Source) -> list[Block]:
    """Parse a file into blocks; a top-level attribute becomes a variable. Raises InputError."""
    if len(source.text) > limits.BAKE_CHARS:
        cause = f"longer than the limit of {limits.BAKE_CHARS:,} characters"
        raise InputError(Span(source.path), cause)
    if source.path.endswith(".json"):
        return _json_blocks(source)
    blocks = []
    for node in _children(_parse("\n".join(source.lines()), source.path)):
        name, *rest = parts_of(node)
        span = _span(source.path, node)
        if node.type == "attribute":
            default = Attribute(rest[-1], span)
            blocks.append(Block("global", text_of(name), {"default": default}, span))
        elif node.type == "block":
            attributes = {
                text_of(each.children[0]): Attribute(each.children[-1], _span(source.path, each))
                for each in _children(node)
                if each.type == "attribute"
            }
            blocks.append(Block(text_of(name), text_of(rest[0]).strip('"'), attributes, span))
    return blocks


def _json_blocks(source: Source) -> list[Block]:
    """Parse a JSON bake file by reading each value as HCL, which has the same templates."""
    parse_json(source)  # The YAML parser gives the positions, but would accept more than JSON.

    def attribute(key: yamlfile.Node, value: yamlfile.Node) -> Attribute:
        text = "value = " + json.dumps(value.plain(), ensure_ascii=False)
        text = _INTERPOLATION.sub(lambda match: re.sub(r'\\(["\\])', r"\1", match[0]), text)
        return Attribute(_children(_parse(text, source.path, key.span))[0].children[-1], key.span)

    root, blocks = yamlfile.parse_yaml(source), []
    for kind, node in root.fields.items():
        if kind not in _BLOCK_KINDS:
            default = attribute(root.key(kind), node)
            blocks.append(Block("global", kind, {"default": default}, default.span))
            continue
        for table in node.items or [node]:
            for label, bodies in table.fields.items():
                for body in bodies.items or [bodies]:
                    attributes = {k: attribute(body.key(k), v) for k, v in body.fields.items()}
                    blocks.append(Block(kind, label, attributes, table.key(label).span))
    return blocks


def _parse(text: str, path: str, place: Span | None = None) -> Node:
    root = node = _PARSER.parse(f"{text}\n".encode(errors="replace")).root_node
    if root.has_error:
        while faulty := next((child for child in node.children if child.has_error), None):
            node = faulty
        raise InputError(place or _span(path, node), "not valid HCL")
    return root


def _children(node: Node) -> list[Node]:
    bodies = (child for child in node.children if child.type == "body")
    return [each for body in bodies for each in parts_of(body)]


def _span(path: str, node: Node) -> Span:
    return Span(path, node.start_point.row + 1, node.start_point.column + 1)
