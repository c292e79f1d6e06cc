"""Turns tree-sitter's bash tree into `syntax`. Each distinct text is parsed once."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from labelcheck import limits
from labelcheck.analysis.shell import masks
from labelcheck.analysis.shell import syntax as sh
from labelcheck.analysis.shell.words import WordReader

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_CHUNK = 512
_ALL_ARGUMENTS = sh.Word((sh.Parameter("@", quoted=True),), 0, 0)


@cache
def _parser() -> "Parser":
    # Imported here because the grammar takes 20 ms to load, and many runs read no shell.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _tree(data: bytes) -> "Node | None":
    """Return tree-sitter's tree; None past a limit, which no real script comes near."""
    if len(data) <= _CHUNK * 4:
        return _parser().parse(data).root_node
    if data.count(b"|") > limits.SHELL_PIPES:  # each one in a pipeline costs the grammar 3 kB
        return None
    # On some broken input the grammar reads ahead again and again, in quadratic time.
    allowance = 2000 + 50 * len(data) // _CHUNK

    def read(offset: int, point: object) -> bytes:
        nonlocal allowance
        allowance -= 1
        return data[offset : offset + _CHUNK] if allowance > 0 else b""

    root = _parser().parse(read).root_node
    return root if allowance > 0 and root.descendant_count <= limits.SHELL_NODES else None


@lru_cache(maxsize=4096)
def parse(text: str) -> sh.Group:
    """Parse a script. A top-level statement that does not parse becomes `Unparsed`."""
    text = masks.before_parsing(text)
    data = text.encode("utf-8", "replace")
    root = _tree(data)
    if root and root.has_error and (masked := masks.after_an_error(text)) != text:
        data = masked.encode("utf-8", "replace")
        root = _tree(data)
    if root is None:
        return sh.Group((sh.Unparsed(0),))
    reader = _Reader(data)
    statements: list[sh.Statement] = []
    for node in root.children:
        if root.is_error and not node.is_named and node.type != ";":
            # From the first stray keyword on, what look like statements may be a body's.
            return sh.Group((*statements, reader.unparsed(node)))
        try:
            if node.is_named and node.type != "comment":
                statements.append(reader.unparsed(node) if node.has_error else reader.read(node))
        except RecursionError:
            statements.append(reader.unparsed(node))
    return sh.Group((*statements, *([sh.Unparsed(0)] if root.is_error else [])))


class _Reader(WordReader):
    def unparsed(self, node: "Node") -> sh.Unparsed:
        return sh.Unparsed(self.offset(node.start_byte))

    def read(self, node: "Node") -> sh.Statement:
        reader = getattr(self, f"_read_{node.type}", None)
        statement: sh.Statement = reader(node) if reader else sh.Group(())
        return statement

    def block(self, nodes: Iterable["Node"]) -> sh.Statement:
        statements = [self.read(n) for n in nodes if n.is_named and n.type != "comment"]
        return statements[0] if len(statements) == 1 else sh.Group(tuple(statements))

    def field(self, node: "Node", name: str) -> sh.Statement:
        return self.block(node.children_by_field_name(name))

    def _read_command(self, node: "Node") -> sh.Statement:
        assignments, words, redirects = [], [], []
        for child in node.named_children:
            kind = child.type
            if kind == "variable_assignment":
                assignments.append(self.assignment(child))
            elif kind in _REDIRECTS:
                redirects.append(child)
            elif kind == "subshell":  # as in `time ( … )`
                return self.read(child)
            elif kind != "comment":
                words.append(child)
        command = sh.Simple(tuple(assignments), self.words(words))
        if command.words and command.words[0].literal == ":" and not redirects:
            return _defaults_of(command) or command
        return self.redirect(command, redirects) if redirects else command

    def _read_variable_assignment(self, node: "Node") -> sh.Statement:
        return sh.Simple((self.assignment(node),), ())

    def _read_variable_assignments(self, node: "Node") -> sh.Statement:
        return sh.Simple(tuple(self.assignment(child) for child in node.named_children), ())

    def _read_declaration_command(self, node: "Node") -> sh.Statement:
        children = node.named_children
        assignments = [self.assignment(n) for n in children if n.type == "variable_assignment"]
        words = self.words(n for n in children if n.type != "variable_assignment")
        return sh.Declaration(self.text(node.children[0]), tuple(assignments), words)

    _read_unset_command = _read_declaration_command

    def _read_redirected_statement(self, node: "Node") -> sh.Statement:
        redirects = [child for child in node.named_children if child.type in _REDIRECTS]
        body = node.child_by_field_name("body")
        return self.redirect(self.read(body) if body else sh.Simple((), ()), redirects)

    def _read_file_redirect(self, node: "Node") -> sh.Statement:
        """Read `$(<file)`, which is short for `$(cat <file)`."""
        cat = self.word([sh.Text("cat")], node.start_byte, node.start_byte + 1)
        return self.redirect(sh.Simple((), (cat,)), [node])

    def _read_list(self, node: "Node") -> sh.Statement:
        rest: list[tuple[str, sh.Statement]] = []
        while node.type == "list":  # a long chain nests to the left, deeper than the stack
            left, operator, right = (child for child in node.children if child.type != "comment")
            rest.append((operator.type, self.read(right)))
            node = left
        return sh.AndOr(self.read(node), tuple(reversed(rest)))

    def _read_pipeline(self, node: "Node") -> sh.Statement:
        return sh.Pipeline(tuple(self.read(n) for n in node.named_children if n.type != "comment"))

    def _read_negated_command(self, node: "Node") -> sh.Statement:
        return sh.Negated(self.block(node.named_children))

    def _read_subshell(self, node: "Node") -> sh.Statement:
        return sh.Group((self.block(node.named_children),), subshell=True)

    def _read_compound_statement(self, node: "Node") -> sh.Statement:
        if node.children[0].type == "((":
            return self._read_test_command(node)
        return self.block(node.named_children)

    _read_do_group = _read_else_clause = _read_compound_statement

    def _read_test_command(self, node: "Node") -> sh.Statement:
        bracket, *inside, _ = node.children
        if bracket.type != "((":
            return sh.Condition(
                self.words(leaf for n in inside for leaf in _leaves(n)), bracket.type
            )
        part = self.arithmetic(node, node.start_byte + 2, node.end_byte - 2, quoted=False)
        return sh.Condition((self.word([part], node.start_byte, node.end_byte),), "((")

    def _read_if_statement(self, node: "Node") -> sh.Statement:
        clauses = [n for n in node.children if n.type in ("elif_clause", "else_clause")]
        statement: sh.Statement = sh.Group(())
        for clause in reversed([node, *clauses]):
            if clause.type == "else_clause":
                statement = self.read(clause)
                continue
            own = [n for n in clause.children if n.type not in ("elif_clause", "else_clause")]
            then = [n.type for n in own].index("then")
            statement = sh.If(self.block(own[:then]), self.block(own[then:]), statement)
        return statement

    def _read_case_statement(self, node: "Node") -> sh.Statement:
        arms = []
        for item in node.named_children:
            if item.type == "case_item":
                patterns = item.children_by_field_name("value")
                body = self.block(n for n in item.named_children if n not in patterns)
                arms.append((tuple(self.text(n) for n in patterns), body))
        return sh.Case(self.words(node.children_by_field_name("value"))[0], tuple(arms))

    def _read_for_statement(self, node: "Node") -> sh.Statement:
        name = self.text(node.child_by_field_name("variable"))
        values = self.words(node.children_by_field_name("value")) or (_ALL_ARGUMENTS,)
        return sh.For(name, values, self.field(node, "body"))

    def _read_c_style_for_statement(self, node: "Node") -> sh.Statement:
        counter = self.word([sh.Arithmetic("?")], node.start_byte, node.start_byte + 3)
        name = re.search(r"\(\(\s*(\w*)", self.text(node))
        return sh.For(name[1] if name else "", (counter,), self.field(node, "body"))

    def _read_while_statement(self, node: "Node") -> sh.Statement:
        condition = self.field(node, "condition")
        until = node.children[0].type == "until"
        return sh.While(sh.Negated(condition) if until else condition, self.field(node, "body"))

    def _read_function_definition(self, node: "Node") -> sh.Statement:
        return sh.FunctionDefinition(
            self.text(node.child_by_field_name("name")), self.field(node, "body")
        )

    def redirect(self, body: sh.Statement, nodes: list["Node"]) -> sh.Statement:
        for node in nodes:
            if node.type == "heredoc_redirect":
                body = self.heredoc(body, node)
                continue
            targets = self.words(n for n in node.named_children if n.type != "file_descriptor")
            if self.text(node).endswith("&-"):  # closes the descriptor
                targets = (self.word([sh.Text("-")], node.start_byte, node.end_byte),)
            if targets:
                signs = (n for n in node.children if not n.is_named or n.type == "file_descriptor")
                operator = "".join(map(self.text, signs)).replace("<<<", "<<")
                # The grammar puts the words that follow a redirection inside its node.
                body = _attach(body, sh.Redirection(operator, targets[0]), targets[1:])
        return body

    def heredoc(self, body: sh.Statement, node: "Node") -> sh.Statement:
        """Attach a heredoc, and the rest of its line (such as `| sh`), which is in its node."""
        children = {child.type: child for child in node.children}
        content = children.get("heredoc_body", node)
        start, end = content.start_byte, content.end_byte if content != node else content.start_byte
        if re.search(r"['\"\\]", self.text(children.get("heredoc_start"))):
            parts: list[sh.Part] = [sh.Text(self.between(start, end), quoted=True)]
        else:
            parts = self.spread(content, start, end, quoted=True)
        redirection = sh.Redirection("<<", self.word(parts, start, end))
        body = _attach(body, redirection, self.words(node.children_by_field_name("argument")))
        body = self.redirect(body, node.children_by_field_name("redirect"))
        if right := node.child_by_field_name("right"):
            operator = self.text(node.child_by_field_name("operator"))
            return sh.AndOr(body, ((operator, self.read(right)),))
        if "pipeline" in children:
            return sh.Pipeline((body, self.read(children["pipeline"])))
        return body

    def assignment(self, node: "Node") -> sh.Assignment:
        name, bracket, _ = self.text(node.child_by_field_name("name")).partition("[")
        value = node.child_by_field_name("value")
        is_array = bool(value and value.type == "array")
        nodes = [] if value is None else value.named_children if is_array else [value]
        words = self.words([n for n in nodes if n.type != "comment"])
        return sh.Assignment(
            name,
            words,
            is_passive=sh.are_passive(words),
            is_array=is_array,
            is_keyed=bool(bracket) or (is_array and any(self.text(n)[:1] == "[" for n in nodes)),
            appends=node.children[1].type == "+=",
            start=self.offset(node.start_byte),
            end=self.offset(node.end_byte),
        )


def _defaults_of(command: sh.Simple) -> sh.Simple | None:
    """Convert `: "${NAME:=default}"` to an assignment; return None for any other `:`."""
    assignments = [
        sh.Assignment(part.name, (word._replace(parts=(part,)),), word.start, word.end)
        for word in command.words
        for part in word.parts
        if isinstance(part, sh.Parameter) and part.operator in ("=", ":=")
    ]
    return sh.Simple(tuple(assignments), ()) if assignments else None


def _leaves(node: "Node") -> Iterator["Node"]:
    """Yield a test's words flat, since the grammar's precedence is not the shell's."""
    if node.type.endswith("_expression") and node.type != "brace_expression":
        for child in node.children:
            yield from _leaves(child)
    elif node.type != "comment":
        yield node


def _attach(
    body: sh.Statement, redirection: sh.Redirection, words: tuple[sh.Word, ...]
) -> sh.Statement:
    """Attach a redirection to the last command of `body`, where the grammar has the whole list."""
    if isinstance(body, sh.Simple):
        return sh.Simple(body.assignments, body.words + words, (*body.redirections, redirection))
    if isinstance(body, sh.AndOr):
        *others, (operator, last) = body.rest
        return sh.AndOr(body.first, (*others, (operator, _attach(last, redirection, words))))
    if isinstance(body, sh.Pipeline):
        return sh.Pipeline((*body.stages[:-1], _attach(body.stages[-1], redirection, words)))
    if isinstance(body, sh.Negated):
        return sh.Negated(_attach(body.body, redirection, words))
    return sh.Redirected(body, (redirection,))
