"""Parses Python, including syntax that is newer than the interpreter that runs labelcheck."""

import ast
import warnings


def parse_python(text: str) -> ast.Module:
    """Return the syntax tree. Raises SyntaxError, ValueError, RecursionError or MemoryError."""
    with warnings.catch_warnings(action="ignore"):  # about the script's own escapes
        try:
            return ast.parse(text)
        except SyntaxError:
            # Imported here to keep tree-sitter's Python grammar out of start-up.
            from labelcheck.analysis.python.newer_syntax import parse_newer

            return parse_newer(text)
