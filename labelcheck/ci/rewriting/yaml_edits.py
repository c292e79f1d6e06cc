"""Small edits of block-style YAML that keep its comments, quoting and layout."""

from labelcheck.files.yamlfile import Node
from labelcheck.findings import Edit


class Unprovable(Exception):
    """Raised for an edit that might change what the workflow does."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(f"{reason}; {advice}")


def require_block(node: Node, what: str) -> None:
    """Raise Unprovable unless a node is written out line by line, and has no anchor."""
    text = node.source.text
    if text[node.start] in "{[&" or any(
        not node.start <= k.start <= node.end for k in node.keys.values()
    ):
        raise Unprovable(f"{what} is in flow style, or has an anchor", "write it out line by line")


def column(node: Node) -> int:
    return node.span.column - 1


def insert_before(key: Node, lines: list[str]) -> Edit:
    """Return an edit that adds lines to a mapping, in front of one of its keys."""
    gap = key.source.newline + " " * column(key)
    return Edit(key.source.path, key.start, key.start, "".join(line + gap for line in lines))


def insert_after(node: Node, lines: list[str]) -> Edit:
    """Return an edit that adds lines to a list, after one of its items."""
    end, indent = _line_end(node), dash_column(node)
    text = "".join(node.source.newline + " " * indent + line for line in lines)
    return Edit(node.source.path, end, end, text)


def dash_column(item: Node) -> int:
    before = item.source.line(item.span.line)[: column(item)]
    if before.strip() != "-":
        raise Unprovable("a step does not begin on the line of its dash", "join the two lines")
    return before.index("-")


def delete_item(item: Node) -> Edit:
    dash_column(item)
    source = item.source
    end = _line_end(item) + len(source.newline)
    return Edit(source.path, item.start - column(item), min(end, len(source.text)), "")


def add_variables(step: Node, env: dict[str, str]) -> list[Edit]:
    """Return the edit, if one is needed, that adds variables to a `run` step's `env`."""
    lines, own = [f"{name}: {value}" for name, value in env.items()], step.get("env")
    if not lines:
        return []
    if own is None:
        return [insert_before(step.key("run"), ["env:", *(f"  {line}" for line in lines)])]
    if not own.fields or not step.start < own.start < step.end:
        raise Unprovable("a step's `env` is an alias or an expression", "write it out")
    require_block(own, "a step's `env`")
    return [insert_before(next(iter(own.keys.values())), lines)]


def replace_scalar(key: Node, node: Node, text: str) -> Edit:
    """Return an edit that writes `text` as a literal block, or as one plain line if it can."""
    source, end = node.source, _line_end(node)
    if not key.end <= node.start or source.text[node.start] in "&!":
        raise Unprovable("a script has an anchor or an alias", "write it out")
    if not node.style and not any(part in text for part in ("\n", ": ", " #")):
        return Edit(source.path, node.start, node.end, text)
    header = source.line(node.span.line)[column(node) :]
    rest = header if node.style in ("|", ">") else source.text[node.end : end]
    comment = rest[len(rest.partition("#")[0].rstrip()) :]
    first = next(
        (line for line in source.text[node.start : end].splitlines()[1:] if line.strip()), ""
    )
    indent = len(first) - len(first.lstrip()) if node.style == "|" and first else column(key) + 2
    lines = ["|" + comment, *(" " * indent + line if line else "" for line in text.split("\n"))]
    return Edit(source.path, node.start, end, source.newline.join(lines))


def _line_end(node: Node) -> int:
    """Return the offset of the end of a node's last line."""
    source, line = node.source, node.lines()[-1]
    return source.line_starts[line - 1] + len(source.line(line))
