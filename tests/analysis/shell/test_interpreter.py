import shutil
import subprocess

import pytest

from labelcheck.analysis.scripts import Script
from labelcheck.analysis.shell.commands import Outcome
from labelcheck.analysis.shell.interpreter import ShellInterpreter
from labelcheck.analysis.shell.process import ShellHost
from labelcheck.errors import InputError
from labelcheck.source import Source
from labelcheck.unknowns import spelt_out


class Recorder(ShellHost):
    """Notes each call of the made-up program `see`."""

    def __init__(self, files):
        self.files = files
        self.seen = []
        self.losses = []
        self.written = []

    def run(self, command, shell):
        if command.program != "see":
            return None
        self.seen.append(command)
        return Outcome(output="")

    def read(self, path):
        return Source(path, self.files[path]) if path in self.files else None

    def lost(self, span, cause, shell):
        self.losses.append((span.line, cause))

    def wrote(self, path, text, appends, shell):
        self.written.append((spelt_out(path), text, appends))


def follow(text, files=None):
    host = Recorder(files or {})
    ShellInterpreter(host, {}, "/w").run(Script.of_file(Source("main.sh", text), "/w/main.sh"))
    return host


def seen(text, files=None):
    return [[spelt_out(word) for word in command.args] for command in follow(text, files).seen]


DECIDED = [
    "see $(echo a,b | tr , ' ') $(echo 12.4 | tr -d .) $(echo Ab | tr '[:upper:]' '[:lower:]')",
    "see $(echo a/b_c | tr /_ -) $(echo ab | tr a-z A-Z) $(echo a-b | tr - _)",
    r"see $(echo /w/a/w | sed 's|/w|.|') $(echo 1.2.3 | sed -e 's/\.//g') $(echo vv | sed s/^v//g)",
    "see $(echo 12.4.1 | cut -d. -f1-2) $(echo 1.2.3 | cut -d . -f 3,1) $(echo 12 | cut -d. -f2)",
    'a=; b=1; : "${a:=x y}" ${b:=2}; see "$a" $b',
    """a="x  y"; see $a "$a" '$a' \\$a "" p${a}q""",
    """a=1; b=2; see "$a $b" "${a} ${b}" "$(echo 3) $(echo 4)" "\\"$a\\" \\x" """,
    "v=a.b.c; see ${v%.*} ${v%%.*} ${v#*.} ${v##*.} ${v/./-} ${v//./} ${#v} ${v:2:1} ${v^^}",
    'e=; f=x; see "${e:-d}" "${e-d}" "${f:+-e $f}" ${f:+-e $f} ${e:+no} "${e:-"a b"}"',
    'a=(one "two words"); a+=(3); see "${a[@]}" "${a[*]}" ${a[1]} ${#a[@]}',
    'a=(); see ${a[@]+"${a[@]}"}; a=(1 "2 3"); see ${a[@]+"${a[@]}"}',
    'f() { local x=$1; shift; see "$x" "$@" $#; }; x=outer; f 1 "2 3"; see $x',
    'set -- -a 1 -b x; while [ $# -gt 0 ]; do case "$1" in -a) A=$2; shift 2;; -b) B=y; shift;;'
    " *) break;; esac; done; see $A $B $1",
    'if [ a = b -o -n "x" ]; then see 1; else see 2; fi; [[ abc == a* && ! -z x ]] && see 3',
    "if false; then see 1; elif ! false; then see 2; else see 3; fi; true || see 4",
    "for i in 1 2 3; do [ $i = 2 ] && continue; see $i $((i * 2 + 1)); done",
    "f() { echo $1; return; echo no; }; see $(f a) `f b`",
    "x=1; (x=2; see $x); see $x; export y=3; bash -c 'see $y $1' sh one",
    "see a \\\n  b 2>/dev/null c\nsee d\\\ne",
    "see $(dirname a/b/c.sh) $(basename a/b.sh .sh) $(printf '%s,' 1 2) x{a,b}",
    "v=é; bash <<EOF\nsee ü $v\nEOF\nsee ß; exit; see never",
    'c="see 1 2"; $c; eval "$c 3"; env A=1 timeout 5 $c',
    'case cu121 in cpu|"") see 1;; cu1*) see 2;; *) see 3;; esac',
]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is the reference")
@pytest.mark.parametrize("text", DECIDED)
def test_agrees_with_bash(text, tmp_path):
    program = tmp_path / "see"
    program.write_text("#!/bin/sh\nfor a; do printf '%s|' \"$a\"; done; echo\n")
    program.chmod(0o755)
    script = f"PATH={tmp_path}:$PATH\n{text}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8")
    assert done.stdout
    assert seen(text) == [line.split("|")[:-1] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    "line",
    [
        "sleep ${delays[order[$i]]}",
        'x="${cell[$i,$j]}"',
        'run "${all[@]:$start:$count}" "${text:$n+1}"',
        'archs="${ARCHS:-8.0;9.0}"',
        "exec 3<>/tmp/file",
        "n=$((10#$n))",
        "b=$(echo $f | sed s/.txt$/.csv/)",
        "python - <<'PY' 2>&1 | tee log\nprint(1)\nPY",
    ],
)
def test_valid_shell_that_the_grammar_rejects(line):
    host = follow(f"if probe; then\n{line}\n  see after\nfi")
    assert host.losses == []
    assert [command.span[1:3] for command in host.seen] == [(3 + line.count("\n"), 3)]


def test_a_computed_subscript_keeps_its_origins():
    assert seen('free=$(probe); see "${free[order[$i]]}"') == [["${free}${probe}"]]


@pytest.mark.parametrize("reader", ["mapfile -t a", "readarray -t -n 3 a", "read -r -a a"])
def test_an_array_that_is_read_may_hold_anything(reader):
    assert seen(f"a=(); {reader} < list; [ ${{#a[@]}} -gt 0 ] && see some") == [["some"]]


def test_an_undecided_branch_leaves_both_values():
    host = follow('if [ "$(uname -m)" = arm64 ]; then f=M1; else f=x86; fi; see "Dockerfile.$f"')
    assert [(c.args, c.certain) for c in host.seen] == [
        (("Dockerfile.M1",), False),
        (("Dockerfile.x86",), False),
    ]


def test_a_default_and_the_environment_are_both_possible():
    assert seen('see "${TAG:-latest}"') == [["latest"], ["${TAG}"]]


def test_a_guard_that_exits_leaves_no_trace():
    assert seen('x=1; if probe; then x=2; exit 1; fi; see "$x"') == [["1"]]


def test_an_unknown_value_remembers_its_origins():
    assert seen('n=$(nvidia-smi -L | wc -l); see "$n"') == [["${wc}${nvidia_smi}"]]


def test_scripts_are_followed_with_the_chain_of_calls():
    files = {
        "/w/ci/a.sh": 'here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\n. "$here/b.sh"\ngo $1',
        "/w/ci/b.sh": "unused() { see no; }\ngo() {\n  see $1\n}",
    }
    [command] = follow("# see comment\necho see text\n./ci/a.sh yes", files).seen
    assert command.args == ("yes",)
    chain = [str(call.span) for call in command.calls]
    assert [*chain, str(command.span)] == ["main.sh:3", "/w/ci/a.sh:3", "/w/ci/b.sh:3"]


def test_a_nested_command_points_at_its_own_line():
    [command] = follow('bash -c "\n  true\n  see $X\n"').seen
    assert (command.span.line, command.span.column) == (3, 3)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_other_line_ends(end):
    script = "#!/bin/sh\nx=1\nsee $x \\\n  2\n".replace("\n", end)
    assert seen(script) == [["1", "2"]]
    assert follow(script).seen[0].span.line == 3


def test_redirected_output_reaches_the_host():
    assert follow('echo "A=1" >> "$GITHUB_ENV"').written == [("${GITHUB_ENV}", "A=1\n", True)]


def test_what_cannot_be_followed_is_reported():
    broken = follow("if true; then\n  see never (\n")
    assert (broken.seen, broken.losses[0]) == ([], (1, "shell that does not parse"))
    assert follow("f() { see; f; }; f").losses == [(1, "f calls itself")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a=xx\n" + "a=$a$a\n" * 40, "limit of 1 MB"),
        ("a=(x)\n" + 'a+=("${a[@]}")\n' * 40, "limit of 1 MB"),
        ("".join(f"f{n}() {{ f{n + 1}; }}\n" for n in range(40)) + "f0", "limit of 32"),
        ("".join(f"f{n}() {{ f{n + 1}; f{n + 1}; }}\n" for n in range(30)) + "f0", "steps"),
    ],
    ids=["doubling", "doubling array", "deep calls", "doubling calls"],
)
def test_limits(text, cause):
    with pytest.raises(InputError, match=cause):
        follow(text)


@pytest.mark.parametrize(
    "text",
    [
        "if p; then a=1; b=x; elif q; then a=2; b=y; else a=3; b=z; fi; see $a $b",
        "case $M in p) a=1; b=x;; q) a=2; b=y;; *) a=3; b=z;; esac; c=$b; see $a $c",
        "a=3; b=z; if p; then a=1; b=x; fi; if q; then a=2; b=y; fi; see $a $b",
    ],
)
def test_values_that_were_set_together_stay_together(text):
    assert sorted(seen(text)) == [["1", "x"], ["2", "y"], ["3", "z"]]


@pytest.mark.parametrize("unit", ["a=(", "a|", "a "])
def test_text_that_would_swamp_the_grammar_is_not_parsed(unit):
    assert follow(unit * (20_001 if unit != "a " else 300_000)).losses == [
        (1, "shell that does not parse")
    ]


def test_accents_in_a_long_script_keep_their_places():
    [command] = follow("# é€😀 comment\n" * 500 + "x=é; see $x€").seen
    assert (command.args, command.span[1:3]) == (("é€",), (501, 6))


def test_defaults_vary_together():
    assert seen("a=${A:-1}; b=${B:-2}; see $a $b ${C:-3}") == [
        ["1", "2", "3"],
        ["${A}", "${B}", "${C}"],
    ]


def test_separate_branches_combine_freely():
    assert len(seen("a=1; b=x; p && true || a=2; q || b=y; see $a $b")) == 4


@pytest.mark.parametrize(
    "text",
    [
        'f() { echo x; }; see "$(f)"',
        'f() { v=x; echo; }; f; see "$v"',
        'f() { printf -v v x; }; f; see "$v"',
        'f() { echo "$(see x)"; }; f',
        'f() { echo "${v:-$(see x)}"; }; g() { f; }; v=; w=$(g)',
        'f() { echo "$1"; }; f "$(see x)"',
        'f() { echo; "$@"; }; f see x',
        "f() { echo; }; f() { see x; }; f",
        "echo() { see x; }; f() { echo 2>/dev/null; }; f",
        "f() { if [ a = a ]; then echo; return; fi; see y; }; f; see x",
        "set -- y x; if [ a = a ]; then echo; shift; fi; see $1",
    ],
)
def test_shell_that_does_more_than_print_is_followed(text):
    assert seen(text) == [["x"]]


def test_a_function_that_prints_to_a_file_is_followed():
    assert follow('f() { echo "$1" >> out; }; f x').written == [("/w/out", "x\n", True)]


@pytest.mark.parametrize(
    "stage",
    [
        *("tr -s a", "tr a-c x", "tr -cd a", "tr '[:digit:]' x", "tr a ''", "tr"),
        *("sed 's/a*/b/'", "sed 's/a/&&/'", "sed s/a/b/ file", "sed -n s/a/b/p", "sed s", "sed 1d"),
        *("cut -c1", "cut -d. -f2-", "cut -s -d. -f1", "cut -d. -f1 file", 'tr a "$OTHER"'),
    ],
)
def test_other_forms_of_a_filter_give_unknown_text(stage):
    [[word]] = seen(f'see "$(echo a.b | {stage})"')
    assert word.startswith("${")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('set -- a b c; see "${@:2}"', ["b", "c"]),
        ('v=a-b-c; see "${v/-*-/+}"', ["a+c"]),
        ("export \"v=1\"; sh -c 'see $v'", ["1"]),
        ("n=1; let n++; see $n", ["${n}"]),
        ("see $(( -1 + 3 ))", ["2"]),
        ("see $(( -7 % 3 ))", ["-1"]),
        ("if [[ ( a = b ) || ( c = c ) ]]; then see x; else see y; fi", ["x"]),
    ],
)
def test_arrays_and_rarer_forms(text, words):
    assert seen(text) == [words]


@pytest.mark.parametrize(
    "text",
    [
        "declare -A m=([a]=$(probe) [b]=2)",
        "declare -A m; m[a]=$(probe); m[b]=2",
        "m=(x); m[1]=$(probe)",
    ],
)
def test_an_array_that_is_set_by_key_is_unknown_and_keeps_its_origins(text):
    [words] = seen(text + '; see "${m[a]}" "${m[1]}" "${m[@]}"')
    assert ["${probe}" in word for word in words] == [True] * 3
