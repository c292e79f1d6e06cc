"""What `make` would run. Where make is installed, the same Makefiles are held against it."""

import shutil
import subprocess

import pytest

from labelcheck.analysis.make.running import follow_make
from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Outcome
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.workspace import WORKSPACE, WorkspaceHost
from labelcheck.files.disk import DiskTree
from labelcheck.limits import LimitReached
from labelcheck.source import Source
from labelcheck.unknowns import spelt_out


class Echoes(WorkspaceHost):
    def __init__(self, tree):
        super().__init__(tree)
        self.commands, self.followed = [], []

    def run(self, command, shell):
        if command.program == "make":
            self.followed.append(follow_make(command, shell))
            return Outcome()
        if command.program == "echo":
            self.commands.append(command)
        return None

    @property
    def lines(self):
        return [spelt_out(" ".join(command.args)) for command in self.commands]


def follow(project, makefile, line="make", **others):
    project.write({"Makefile": makefile.encode(), **others})
    host = Echoes(DiskTree(project.root))
    ShellInterpreter(host, {}, WORKSPACE).run(Script.of_file(Source("s", line), "s"))
    return host


SAY = "\na:\n\t@/bin/echo $(V)\n"


@pytest.mark.parametrize(
    ("makefile", "line", "expected"),
    [
        ("V = $(W)\nW = late" + SAY, "make", ["late"]),
        ("W = early\nV := ${W}\nW = late" + SAY, "make a", ["early"]),
        ("V ?= x # why\nV += \\\n  y" + SAY, "make -j 4", ["x y"]),
        ("V = $(word 2,a b c) $(wordlist 2,3,a b c)" + SAY, "make", ["b b c"]),
        ("V != pwd\nV := $(if $V,set)" + SAY, "make", ["set"]),
        ("V ?= x" + SAY, "V=outer make", ["outer"]),
        ("V = x" + SAY, "V=outer make", ["x"]),
        ("V = x" + SAY, "make V=given a", ["given"]),
        ("override V = x" + SAY, "make V=given", ["x"]),
        ("ifndef V\nV = x\nendif" + SAY, "make", ["x"]),
        ("ifeq ($G,1)\nV=1\nelse ifeq '$G' '2'\nV=2\nelse\nV=3\nendif" + SAY, "make G=2", ["2"]),
        (
            "L = a.c b.h\nV = $(L:.c=.o) $(addprefix x/,$(filter %.h,$L))" + SAY,
            "make",
            ["a.o b.h x/b.h"],
        ),
        ("V = $(if $(findstring u,gpu),$(subst -,.,1-2),no) $(or $(U),d)" + SAY, "make", ["1.2 d"]),
        ("V = $(notdir $(wildcard sub/*))" + SAY, "make", ["Makefile"]),
        ("include sub/Makefile\nV = x\n", "make in", ["x"]),
        ("b: V = own\nb: a\n\t@/bin/echo $@ $<" + SAY, "make", ["own", "b a"]),
        ("all: i-x i-y i-x\ni-%: ; @/bin/echo $*\n", "make", ["x", "y"]),
        ("T = x y\n$(T:%=i-%): i-%:\n\t@/bin/echo $*\n", "make i-y", ["y"]),
        (
            "define r\n$1:\n\t@/bin/echo $$@\nendef\n$(foreach t,x y,$(eval $(call r,$t)))",
            "make y",
            ["y"],
        ),
        (
            "define two\n@/bin/echo 1\n@/bin/echo $1\nendef\na:\n\t$(call two,2)\n",
            "make",
            ["1", "2"],
        ),
        ("a:\n\t@$(MAKE) -s -C sub\n", "make V=deep", ["deep"]),
        ("export V = x\na:\n\t@/bin/echo $$V\n", "make", ["x"]),
        (".ONESHELL:\na:\n\t@x=1\n\t/bin/echo $$x\n", "make", ["1"]),
        (".DEFAULT_GOAL := a\nb:\n\t@/bin/echo b\nV = a" + SAY, "make", ["a"]),
        ("a:\n\t$(eval V := x)\n\t@/bin/echo $(V)\n", "make", ["x"]),
    ],
)
def test_what_runs(project, makefile, line, expected):
    inner = {"sub/Makefile": "V = inner\nin:\n\t@/bin/echo $(V)\n"}
    host = follow(project, makefile, line, **inner)
    assert (host.lines, all(host.followed)) == (expected, True)
    if shutil.which("make"):
        assert subprocess.check_output(line, shell=True, text=True).splitlines() == expected


@pytest.mark.parametrize(
    ("makefile", "expected"),
    [
        ("V = $(shell git describe)", "${git}"),
        ("V = $(UNSET)", "${UNSET}"),
        ("V = a\nifeq ($(G),1)\nV = b\nendif", "${V}"),
        ("V = $(V)", "${make}"),
    ],
)
def test_what_only_a_run_could_tell_is_unknown(project, makefile, expected):
    assert follow(project, makefile + SAY).lines == [expected]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_recipe_lines_keep_their_place_and_certainty(project, newline):
    text = "a:\n\t/bin/echo 1 \\\n\t 2\nifdef G\n\t/bin/echo 3\nendif\n".replace("\n", newline)
    host = follow(project, text)
    assert host.lines == ["1 2", "3"]
    assert [(c.span.line, c.certain) for c in host.commands] == [(2, True), (5, False)]


@pytest.mark.parametrize(
    ("makefile", "line"),
    [("a:", "make b"), ("a:", "make $GOAL"), ("a:", "make -C other"), ("include gone\na:", "make")],
)
def test_the_host_learns_that_something_was_out_of_sight(project, makefile, line):
    assert follow(project, makefile, line).followed == [False]


def test_a_value_that_doubles_meets_the_limit(project):
    with pytest.raises(LimitReached, match="one Makefile"):
        follow(project, "V := xx\n" + "V := $V$V\n" * 60 + SAY)
