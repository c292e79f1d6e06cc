"""Newer Python reads as the same program in older syntax does."""

import ast

import pytest

from labelcheck.analysis.python.modules import parse_python
from labelcheck.analysis.python.newer_syntax import parse_newer

SAME = {
    'f"{d["é"]} {x!r:>{w["a"]}} {{"': """f"{d['é']} {x!r:>{w['a']}} {{" """,
    'f"{f"{f"{1}"}"}"[0]': """f\'\'\'{f"{f'{1}'}"}\'\'\'[0]""",
    '("a" # c\n f"{g( # d\n y)}" "b")': '("a"\nf"{g(y)}"\n"b")',
    "def f[T: (int, str) = str, *Ts](x): g()": "def f(x): g()",
    "class A[\r\n  T,\r\n\r\n  U,\r\n](B): x = 1": "class A(\n\n\n\nB): x = 1",
    "type X[T] = list[\n  T]\ntype(a).b = 1": "X = list[\n  T]\ntype(a).b = 1",
    "try: a\nexcept A, b.B, C: pass": "try: a\nexcept A | b.B | C: pass",
    "if a: type X = int": "if a: X = int",
    "lazy from a import b": "from a import b",
}


@pytest.mark.parametrize("newer", SAME)
def test_the_tree_and_its_lines_are_those_of_the_older_form(newer):
    ours, theirs = parse_newer(f"{newer}\nend()"), ast.parse(f"{SAME[newer]}\nend()")
    assert ast.dump(ours) == ast.dump(theirs)
    assert [each.lineno for each in ours.body] == [each.lineno for each in theirs.body]


def test_a_call_in_a_template_keeps_its_place():
    (call,) = (n for n in ast.walk(parse_python('x = t"é{\n g("a")}"')) if isinstance(n, ast.Call))
    assert (call.lineno, call.col_offset, call.end_col_offset) == (2, 1, 7)


@pytest.mark.parametrize(
    "text",
    ['print "a"', 'f"{a["b"]}{"', 'f"{}"', 'f"{a b}"', "def f[T(): pass", 'f"{' * 999 + '}"' * 999],
    ids=lambda text: text[:20],
)
def test_what_no_python_accepts_is_refused(text):
    with pytest.raises((SyntaxError, ValueError)):
        parse_python(text)


def test_the_packages_of_a_setup_script_are_read(project):
    script = 'print(f"{d["a"]}")\nsetup(install_requires=["cupy-cuda12x"])\n'
    dockerfile = "FROM python:3.12\nCOPY . .\nRUN pip install .\n"
    project.write({"Dockerfile": dockerfile, "setup.py": script})
    assert "cupy-cuda12x" in project.run("explain", "Dockerfile").out
