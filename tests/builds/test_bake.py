"""Bake files: what their expressions mean, however they are saved, and their limits."""

import json

import pytest

from labelcheck import limits
from labelcheck.builds.bake import baked
from labelcheck.builds.source import BuildFiles
from labelcheck.limits import Budget
from labelcheck.project import Project
from labelcheck.unknowns import is_known

DOCKERFILE = {"Dockerfile": "ARG A\nFROM debian\n"}


def target(expression):
    return f'target "t" {{\n  args = {{ A = {expression} }}\n}}\n'


def bake(project, *targets, paths=(), overrides=(), environment=None):
    files = BuildFiles(Project.load(project.root).compose, list)
    return baked(files, paths, "", targets, overrides, environment or {}, Budget(10**9, "bake"))


def argument(project, content, name="docker-bake.hcl"):
    project.write({**DOCKERFILE, name: content})
    (build,) = bake(project, "t").values()
    return dict(build.args)["A"]


def numbered(text, count):
    return "".join(text.replace("@", str(n)).replace("~", str(n + 1)) for n in range(count))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('true ? "a" : false ? "b" : "c"', "a"),
        ('false ? "a" : true ? "b" : "c"', "b"),
        ('false ? "a" : false ? "b" : 1 == 2 ? "c" : "d"', "d"),
        ('(true ? false : true) ? "a" : "b"', "b"),
        ('true ? false ? "a" : "b" : "c"', "b"),
        ('["a"][ /* c */ 0]', "a"),
        ('join("", [for /* c */ x in ["a"] : x if /* d */ true])', "a"),
        ("(1 + /* c */ 2)", "3"),
        ('substr(element(flatten([["abc"], "d"]), 2), -2, -1)', "bc"),
        ('["a", "b"].1', "b"),
        ('join("-", concat([["a"], ["b"]]...))', "a-b"),
        (r'"caf\u00e9\t\"\\n$${a}%%{b}"', 'café\t"\\n${a}%{b}'),
        ('format("%s %d%%", "a", 1)', "a 1%"),
        ('coalesce("", "a")', ""),
        ("1 == true", "false"),
        ('(true ? 1 : "a") == "1"', "true"),
        ("0.00001", "0.00001"),
        ('join("", [for k, v in {b = 1, a = 2} : k])', "ab"),
        ('lookup({a = "x", b = MISSING}, "a", "")', "x"),
    ],
)
def test_expressions(project, expression, value):
    assert argument(project, target(expression)) == value


@pytest.mark.parametrize(
    "expression",
    [
        'format("%02d", 1)',
        "concat(MISSING...)",
        'MISSING ? "a" : "b"',
        'length(concat(["a"], MISSING))',
        'contains([MISSING], "a")',
        'length([for x in ["a"] : x if MISSING])',
        '{a = "x", (MISSING) = "y"}.a',
        'split(",", "a") == ["a"]',
        '"a ${~ "b"}"',
        "<<-END\n  a\n  END\n",
    ],
)
def test_what_is_not_worked_out_is_unknown(project, expression):
    assert not is_known(argument(project, target(expression)))


def test_a_table_of_arguments_that_is_not_worked_out_leaves_the_defaults_open(project):
    project.write(
        {**DOCKERFILE, "docker-bake.hcl": 'target "t" { args = {for k, v in T : k => v} }'}
    )
    (build,) = bake(project, "t").values()
    assert build.has_unknown_args


BASE = 'target "base" { args = { A = "base" } }\n'
HEIR = 'target "t" {\ninherits = ["base"]\nargs = %s\n}\n'


def test_a_null_argument_keeps_the_inherited_one(project):
    assert argument(project, BASE + HEIR % "{ A = null }") == "base"


def test_an_unknown_table_may_replace_an_inherited_argument(project):
    assert not is_known(argument(project, BASE + HEIR % 'jsondecode("{}")'))


def test_targets_whose_names_are_unknown_stay_apart(project):
    text = 'target "t" {\nname = md5(v)\nmatrix = { v = ["a", "b"] }\nargs = { A = v }\n}'
    project.write({**DOCKERFILE, "docker-bake.hcl": text})
    assert [dict(each.args)["A"] for each in bake(project, "t").values()] == ["a", "b"]


def test_a_target_with_an_unknown_parent_is_a_blind_spot(project):
    assert "target `t` is not read" in blind_spot(project, HEIR % "{}")


ON_CPU = {"Dockerfile": "ARG BASE=python:3.12-slim\nFROM ${BASE}\n"}
CUDA = "nvidia/cuda:12.4.1-runtime-ubuntu22.04"
TAGGED = 'target "a" { tags = ["acme/a:cuda"] }'
SERVICE = f"services: {{a: {{gpus: all, build: {{context: ., args: [BASE={CUDA}]}}}}}}"
PLAIN = f'target "a" {{ args = {{ BASE = "{CUDA}" }} }}'


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"docker-bake.hcl": TAGGED}, True),
        ({"docker-bake.hcl": TAGGED, "compose.yaml": SERVICE}, False),
        ({"docker-bake.hcl": TAGGED, "compose.other.yaml": SERVICE}, True),
        ({"docker-bake.hcl": PLAIN, "docker-bake.release.hcl": TAGGED}, False),
        ({"docker-bake.hcl": PLAIN.replace('"a"', '"b"'), "docker-bake.release.hcl": TAGGED}, True),
    ],
)
def test_another_file_may_give_a_target_its_arguments(project, files, is_reported):
    found = project.write(ON_CPU | files).findings()
    assert any("tag-contradicts-image" in each for each in found) == is_reported


@pytest.mark.parametrize(
    ("command", "is_reported"),
    [
        ("docker buildx bake a --var BASE=debian", True),
        ("docker buildx bake a --set a.args.BASE=debian", True),
        ("BASE=debian docker buildx bake a", True),
        ("BASE=debian docker buildx bake -f gone.hcl a", False),
        ("BASE=debian BUILDX_BAKE_FILE=gone.hcl docker buildx bake a", False),
        ('docker buildx bake a --set a.args.BASE=debian --set "$MORE"', False),
    ],
)
def test_what_a_command_changes(project, command, is_reported):
    variable = f'variable "BASE" {{ default = "{CUDA}" }}\n'
    text = variable + TAGGED + '\ntarget "a" { args = { BASE = BASE } }'
    found = project.write({**ON_CPU, "docker-bake.hcl": text, "build.sh": command}).findings()
    assert any("tag-contradicts-image" in each for each in found) == is_reported


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_saved_forms(project, encoding, newline):
    text = '# The café\nV = "12"\n' + target('"cuda${V}"').replace('"t"', '/* c */ "t"')
    assert argument(project, text.replace("\n", newline).encode(encoding)) == "cuda12"


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_with_quotes_in_a_template(project, indent):
    document = {"target": {"t": {"args": {"A": '"é" ${upper("a")}'}}}}
    assert argument(project, json.dumps(document, indent=indent), "docker-bake.json") == '"é" A'


LONG = 'v0 = "xx"\n' + numbered('v~ = "${v@}${v@}"\n', 12)
WIDE = f'target "b" {{\nargs = {{{numbered("a@ = 1,", 500)}}}\n}}\n'
PAST = {
    "doubled list": "v0 = [1]\n" + numbered("v~ = [v@, v@]\n", 40) + target("v40"),
    "replace": LONG + target('length(replace(v12, "x", v12))'),
    "join": LONG + target('join(v12, split("x", v12))'),
    "formatlist": LONG + target('formatlist(v12, split("x", v12))'),
    "wide parent": WIDE + numbered('target "t@" { inherits = ["b"] }\n', 200),
    "doubled contexts": numbered('target "t@" { contexts = {a="target:t~", b="target:t~"} }\n', 30),
}


def blind_spot(project, content, name="docker-bake.hcl"):
    (spot,) = project.write({**DOCKERFILE, name: content}).json("check")["blind_spots"]
    assert spot["path"] == name
    return spot["message"]


@pytest.mark.parametrize("case", PAST)
def test_growth_is_a_blind_spot(project, monkeypatch, case):
    monkeypatch.setattr(limits, "BAKE_STEPS", 20_000)
    assert "limit of 20,000 steps" in blind_spot(project, PAST[case])


def test_the_limit_on_length_is_exact(project):
    text = target(1).ljust(limits.BAKE_CHARS, "#")
    assert argument(project, text) == "1"
    assert "limit of 300,000 characters" in blind_spot(project, text + "#")


def test_the_limit_on_inheritance_is_exact(project):
    def chain(length):
        heirs = numbered('target "t@" { inherits = ["t~"] }\n', length).replace('"t0"', '"t"')
        return heirs + target(1).replace('"t"', f'"t{length}"')

    assert argument(project, chain(32)) == "1"
    assert "deeper than the limit of 32" in blind_spot(project, chain(33))


def test_json_has_no_aliases(project):
    text = '{"a": &a "x", "target": {"t": {"tags": [*a]}}}'
    assert "not valid JSON" in blind_spot(project, text, "docker-bake.json")


def test_calls_of_bake_share_a_limit(project, monkeypatch):
    monkeypatch.setattr(limits, "BAKE_CALL_STEPS", 100)
    script = "docker buildx bake t\n" * 100
    project.write({**DOCKERFILE, "docker-bake.hcl": target('"a"'), "build.sh": script})
    (spot,) = project.json("check")["blind_spots"]
    assert spot["path"] == "build.sh"
    assert "limit of 100 steps" in spot["message"]
