"""Seeded bake files, read by us and by `docker buildx bake --print`: we agree, or say unknown."""

import json
import posixpath
from random import Random

import pytest

from labelcheck.unknowns import is_known
from tests.builds.test_bake import bake
from tests.comparing import fits, printed, some

PRELUDE = """
variable "EMPTY" {}
variable "NOTHING" { default = null }
variable "TYPED" { type = string }
variable "VERSION" { default = 12.40 }
variable "COUNT" { default = 2 }
variable "FLAG" { default = false }
variable "NAME" { default = "app" }
variable "SHADOWED" { default = "block" }
SHADOWED = "attribute"
variable "AS_TEXT" {
  type = string
  default = 12
}
variable "AS_NUMBER" {
  type = number
  default = "3.10"
}
variable "LISTED" {
  type = list(string)
  default = ["b", 1, true]
}
variable "SET" {
  type = set(string)
  default = ["b", "a", "b"]
}
variable "MAPPED" {
  type = map(string)
  default = { b = 1, a = "x" }
}
variable "SHAPED" {
  type = object({ a = string })
  default = { a = 1, b = 2 }
}
function "tag" {
  params = [base-name]
  result = "${NAME}:${base-name}"
}
function "all" {
  params = [first]
  variadic_params = rest
  result = concat([first], rest)
}
function "upper" {
  params = [text]
  result = "never used"
}
"""
ENVIRONMENTS = [
    {},
    {"EMPTY": "e", "NOTHING": "n", "COUNT": "3", "FLAG": "1", "SHADOWED": "s", "LISTED": "x,y"},
    {"VERSION": "11.80", "AS_NUMBER": "07", "FLAG": "True", "LISTED_JSON": '["j"]', "NAME": ""},
]

# A grammar: a capital letter after `@` stands for another expression of that kind.
GRAMMAR = {
    "S": r"""
        "a" ; "" ; "Cu-12.4" ; " b " ; "a,b" ; "ß é" ; "true" ; "2" ; "$${x}\n" ; "$$${NAME}"
        "\U000000e9"
        EMPTY ; NAME ; AS_TEXT ; SHADOWED ; SHAPED.a ; "${@S}" ; "x${@N}-${@B}" ; " ${@S} ${@S}"
        "a ${~ @S}" ; "%{ if @B }a%{ endif }" ; (@S) ; @B ? @S : @S ; @B ? @N : @S ; @L[@N]
        @T.a ; @T[@S]
        lower(@S) ; upper(@S) ; trimspace(@S) ; trimprefix(@S, @S) ; trimsuffix(@S, @S)
        sanitize(@S)
        replace(@S, @S, @A) ; substr(@S, @N, @N) ; join(@S, @L) ; coalesce(@A, @A) ; element(@L, @N)
        format("%s-%d%%", @A, @N) ; format("%v", @A) ; format("%5s", @S) ; lookup(@T, @S, "d")
        tag(@S)
        md5(@S) ; regex_replace(@S, "[a-z]", "x") ; coalesce(NOTHING, @S)
        """,
    "N": """
        0 ; 1 ; 2 ; -1 ; -7 ; 3.10 ; 1.5e3 ; 1000000 ; 0.00001 ; 12345678901234567890 ; VERSION
        COUNT ; AS_NUMBER
        @N + @N ; @N - @N ; @N * @N ; -@N ; (@N) ; length(@L) ; length(@T) ; @B ? @N : @N
        add(@N, @N)
        """,
    "B": """
        true ; false ; FLAG ; !@B ; (@B) ; @B && @B ; @B || @B ; @A == @A ; @S != @S ; @N < @N
        @N >= @N
        equal(@A, @A) ; notequal("", @S) ; and(@B, @B) ; or(@B, @B) ; not(@B) ; contains(@L, @A)
        @L == @L
        NOTHING == null ; TYPED != null ; COUNT == 3
        """,
    "L": """
        [] ; ["a", "b", "a"] ; LISTED ; [@S] ; [@S, @A] ; split(@S, @S) ; concat(@L, @L)
        compact(@L)
        distinct(@L) ; flatten([@L, @S]) ; slice(@L, @N, @N) ; keys(@T) ; values(@T)
        all(@S, @S, @S)
        formatlist("%s:%s", @S, @L) ; [for x in @L : "${x}!" if @B] ; [for k, v in @T : "${k}=${v}"]
        [for i, x in @L : i] ; [for x in SET : x] ; (@B ? @L : @L) ; [@T][*].a ; sort(@L)
        """,
    "T": """
        {} ; MAPPED ; SHAPED ; { b = @S, a = @S } ; { (@S) = "k", a = "v" } ; { "a" : @A }
        merge(@T, @T)
        { for x in @L : x => @S } ; { for k, v in @T : upper(k) => v if k != "a" }
        """,
    "A": "@S ; @S ; @N ; @B ; NOTHING",
}
FORMS = {
    kind: [form.strip() for line in text.strip().splitlines() for form in line.split(" ; ")]
    for kind, text in GRAMMAR.items()
}


def expression(random, kind, depth):
    forms = [form for form in FORMS[kind] if depth > 0 or kind == "A" or "@" not in form]
    first, *rest = random.choice(forms).split("@")
    return first + "".join(expression(random, each[0], depth - 1) + each[1:] for each in rest)


@pytest.fixture
def buildx(project, tool):
    def run(*arguments, environment=()):
        command = [tool("docker-buildx"), "bake", "--print", *arguments]
        found = printed(command, project.root, environment)
        return found and found["target"]

    return run


def unescaped(text):
    return text.replace("$${", "${").replace("%%{", "%{")


@pytest.mark.parametrize("seed", range(3))
def test_expressions(project, buildx, seed):
    random, environment = Random(seed), ENVIRONMENTS[seed % len(ENVIRONMENTS)]
    shapes = ["@S", "@S", "@N", "@B", 'join("|", @L)', 'join("|", keys(@T))']
    written = []
    for shape in random.choices(shapes, k=800):
        before, after = shape.split("@")
        written.append(before + expression(random, after[0], random.randint(1, 3)) + after[1:])

    def write(wrapper):
        lines = "".join(f"a{n} = {wrapper % each}\n" for n, each in enumerate(written))
        project.write({"docker-bake.hcl": f'{PRELUDE}target "t" {{\nargs = {{\n{lines}}}\n}}\n'})

    write("try(%s, null)")  # One that bake refuses must not take the others with it.
    real = buildx("t", environment=environment)["t"]["args"]
    write("%s")
    ours = dict(bake(project, "t", environment=environment)["t"].args)
    wrong = {
        written[int(name[1:])]: (ours.get(name), value)
        for name, value in real.items()
        if name not in ours or not fits(ours[name], unescaped(value))
    }
    assert wrong == {}
    assert sum(is_known(ours[name]) for name in real) > 0.6 * len(real) > 300


NAMES = ("a", "b", "c", "d_e")
FIELDS = {
    "context": [".", "sub", "./sub/", "", "cwd://sub", "${DIR}", None, "${BAKE_CMD_CONTEXT}"],
    "dockerfile": ["Dockerfile.gpu", "docker/x", "", None, "${DIR}.Dockerfile", "cwd://y"],
    "target": ["gpu", "", None, "${STAGE}", "${STAGE}", "${NOTHING}", "cpu", "${md5(DIR)}"],
    "tags": [[], ["x:1"], ["x:${DIR}", "", "x:2", "x:2"], None, ["x:${md5(DIR)}"]],
    "args": [
        {},
        {"A": "1", "B": True},
        {"A": None, "C": 3.10},
        {"B": "${NOTHING}", "C": ""},
        {"A": "${STAGE}", "D": "${md5(DIR)}"},
        '${zipmap(["A"], ["zipped"])}',
    ],
    "contexts": [{"base": "docker-image://debian"}, {"base": ""}, {"base": "sub"}, {"x": "."}],
}
BUILDS = {
    "context": ["sub", ".", "${PLACE:-other}"],
    "dockerfile": ["Dockerfile.compose"],
    "target": ["composed"],
    "tags": [["composed:1"]],
    "args": [{"A": "compose", "E": 1.50}, ["B=${PLACE:-none}", "PLACE", "OWN", "UNSET"]],
    "additional_contexts": [{"base": "docker-image://ubuntu"}, ["x=sub"]],
    "x-bake": [{"tags": ["extra:1"]}, {"contexts": {"base": "other"}}],
}
OVERRIDES = [
    *(
        "*.args.A=set",
        "a.args.B=",
        "a.args.DIR",
        "*.target=set",
        "a.dockerfile=set",
        "a.context=set",
    ),
    *(
        "a.tags=set:1",
        "*.tags=set:2",
        "*.tags+=set:3",
        "a.contexts.base=",
        "*.platform=linux/arm64",
    ),
]


def picked(random, fields, most):
    return {key: random.choice(fields[key]) for key in some(random, list(fields), most)}


def bake_file(random, names):
    """A file's contents, as its JSON form has them."""
    targets = {}
    for name in names:
        body = targets[name] = picked(random, FIELDS, 4)
        if parents := some(random, NAMES[NAMES.index(name) + 1 :], 2):
            body["inherits"] = parents
    if random.random() < 0.4:
        targets["m"] = {
            "name": 'm-${v}-${replace(item.n, ".", "_")}',
            "matrix": {"v": some(random, ["x", "y"], 2), "item": [{"n": 1.5}, {"n": "z"}]},
            "inherits": [random.choice([*NAMES, "${target.a.name}", '${chomp("a")}'])],
            "args": {"A": "${v}", "N": "${item.n}"},
        }
    variables = {"DIR": random.choice(["sub", "other"]), "STAGE": "last", "NOTHING": None}
    document = {
        "variable": {name: {"default": value} for name, value in variables.items()},
        "target": targets,
        "group": {"default": {"targets": random.sample(NAMES, 2)}} if random.random() < 0.5 else {},
    }
    return {kind: blocks for kind, blocks in document.items() if blocks}


def as_hcl(document):
    def value(data):
        return json.dumps(data).replace('\\"', '"')

    return "".join(
        f'{kind} "{label}" {{\n' + "".join(f"{k} = {value(v)}\n" for k, v in body.items()) + "}\n"
        for kind, blocks in document.items()
        for label, body in blocks.items()
    )


def compose_file(random):
    services = {"db": {"image": "postgres"}}
    for name in some(random, ["a", "b", "d.e", "only"], 3):
        build = {"context": "."} | picked(random, BUILDS, 4)
        extras = {"image": [f"acme/{name}"], "environment": [["OWN=own", "PLACE=own"]]}
        services[name] = {
            "build": random.choice([build, build, "sub"]),
            **picked(random, extras, 2),
        }
    return json.dumps({"services": services})


def project_files(random):
    files = {}
    others = ["docker-bake.json", "docker-bake.override.hcl", "docker-bake.override.json"]
    for name in ["docker-bake.hcl", *some(random, others, 2)]:
        document = bake_file(random, some(random, NAMES, 2) if files else NAMES)
        files[name] = as_hcl(document) if name.endswith(".hcl") else json.dumps(document)
    for name in some(random, ["compose.yaml", "docker-compose.yml", "compose.override.yaml"], 2):
        files[name] = compose_file(random)
    return files | ({".env": "PLACE=env\nDIR=env\n"} if random.random() < 0.5 else {})


def check_target(build, real):
    """Assert that a build agrees with a printed target, and return whether all of it is known."""

    def local(*parts):
        return posixpath.normpath(posixpath.join("/", *parts).replace("cwd://", ""))[1:]

    context, file = real["context"].removeprefix("cwd://"), real["dockerfile"]
    assert build.context == local(context)
    assert build.dockerfile == (local(file) if file.startswith("cwd://") else local(context, file))
    assert (build.target or "") == real.get("target", "")
    assert {name: each.image or each.folder for name, each in build.named_contexts} == {
        name: text.partition("docker-image://")[2] or local(text)
        for name, text in real.get("contexts", {}).items()
    }
    args, real_args, tags = dict(build.args), real.get("args", {}), real.get("tags", [])
    assert all(fits(value, real_args.get(name, "")) for name, value in args.items())
    assert build.has_unknown_args or args.keys() == real_args.keys()
    assert len(build.images) == len(tags) and all(map(fits, build.images, tags))
    return not build.has_unknown_args and is_known("".join((*args.values(), *build.images)))


def test_targets(project, buildx):
    total = known = 0
    for seed in range(60):
        random = Random(seed)
        for file in project.root.iterdir():
            if file.is_file():
                file.unlink()
        files = project_files(random)
        project.write(files)
        named = [name for name in files if name != ".env"]
        paths = random.sample(named, len(named)) if random.random() < 0.3 else []
        words = random.choice([[], ["*"], ["*"], ["a", "d.e"]])
        overrides = some(random, OVERRIDES, 3)
        environment = picked(
            random, {"DIR": ["given"], "NOTHING": ["given"], "PLACE": ["given"]}, 2
        )
        flags = [*(f"--file={each}" for each in paths), *(f"--set={each}" for each in overrides)]
        real = buildx(*flags, *words, environment=environment)
        if real is None:
            continue
        ours = bake(project, *words, paths=paths, overrides=overrides, environment=environment)
        print(seed, files, flags, words, environment)  # The last of these shows a failure's input.
        assert ours.keys() <= real.keys()
        total += len(real)
        known += sum(check_target(build, real[name]) for name, build in ours.items())
    assert known > 0.5 * total > 60
