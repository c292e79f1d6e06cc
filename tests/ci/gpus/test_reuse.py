"""Work that is done once and reused gives what doing it again would."""

import random
from collections import Counter

import pytest

from labelcheck.analysis.make.reader import Reader
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.shell import replay
from labelcheck.ci.gpus import scripts
from labelcheck.project import Project

WORKFLOW = ".github/workflows/ci.yml"
VALUES = [
    "0",
    "1",
    '"$1"',
    '"$A"',
    '"$B$C"',
    '"${C:-2}"',
    '"$(nvidia-smi --query-gpu=memory.used)"',
]
TESTS = [
    '[ "$A" = 0 ]',
    '[ -z "$B" ]',
    '[ "$C" -lt 9 ]',
    '[ "$1" = 1 ]',
    "probe",
    "mkdir /l/gpu$A.lock",
]
COMMANDS = [
    *("sleep 1", "return", "return 1", "exit 1", "break", "continue", "shift", "cd $A", "read B"),
    *("local A", "export B", "unset C", 'echo "$A"', "test_$A$B", 'torchrun --nproc "$C" t.py'),
    *('export CUDA_VISIBLE_DEVICES="$B"', "unset CUDA_VISIBLE_DEVICES", 'echo "$C" > /tmp/f'),
    *('docker run -d --name c --gpus "$A" i', "docker exec c pytest", "bash -c 'run_$B'"),
    'echo "A=$C" >> "$GITHUB_ENV"',
]


def legs(project, script, values, files=()):
    job = f"    runs-on: gpu-host\n    strategy: {{matrix: {{v: {values}}}}}\n"
    steps = f"    steps:\n      - run: {script}\n"
    project.write({WORKFLOW: f"on: push\njobs:\n  test:\n{job}{steps}", **dict(files)})
    return Project.load(project.root).workflows.jobs[0].legs


def counting(monkeypatch, owner, name):
    calls, original = Counter(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.update([name]) or original(*given))
    return calls


def block(chance, callees, depth):
    def statement():
        pick = chance.choice
        kind = chance.randrange(9 if depth else 6)
        if kind < 2:
            return f"{pick('ABC')}={pick(VALUES)}"
        if kind < 4 or (kind < 6 and not callees):
            return pick(COMMANDS)
        if kind < 6:
            return pick(["{}", "B=$({})", "{} || C=3", "A=1 {}"]).format(
                f"{pick(callees)} {pick(VALUES)}"
            )
        one, other = (block(chance, callees, depth - 1) for _ in range(2))
        if kind == 6:
            return f"{pick(['for C in 0 1', f'until {pick(TESTS)}'])}; do\n{one}\ndone"
        return f"if {pick(TESTS)}; then\n{one}\nelse\n{other}\nfi"

    return "\n".join(statement() for _ in range(chance.randint(1, 3)))


def generated_script(seed):
    chance = random.Random(seed)
    functions = f"f() {{\n{block(chance, [], 2)}\n}}\ng() {{\n{block(chance, ['f'], 1)}\n}}"
    body = "\n".join(block(chance, ["f", "g"], 1) for _ in range(3))
    return f'{functions}\n{body}\nf 1\ng 0\nuse_"$A-$B-$C-$2"\n'


def test_a_replayed_function_leaves_the_same_trace(project, monkeypatch):
    monkeypatch.setattr(replay, "_WORTHWHILE_STEPS", 0)
    replays = counting(monkeypatch, replay, "_replay")
    for seed in range(30):
        files, traces = {"run.sh": generated_script(seed)}, []
        for recordings in (0, 1000):
            monkeypatch.setattr(replay, "_FREE_RECORDINGS", recordings)
            found = legs(project, "bash run.sh ${{ matrix.v }}", "[0 a, 0 b, 1 a, 1 b]", files)
            traces.append([leg.trace for leg in found])
        assert traces[0] == traces[1], files["run.sh"]
    assert replays["_replay"] > 60


def test_a_function_is_replayed_under_another_caller(project, monkeypatch):
    monkeypatch.setattr(replay, "_WORTHWHILE_STEPS", 0)
    replays = counting(monkeypatch, replay, "_replay")
    script = "f() {\n  ./bench\n}\ng() {\n  f\n}\nf\ng\n"
    (leg,) = legs(project, "bash run.sh", "[a]", {"run.sh": script})
    lines = [[note.span.line for note in event.chain[1:]] for event in leg.trace.all("program")]
    assert (lines, replays["_replay"]) == ([[7, 2], [8, 5, 2]], 1)


@pytest.mark.parametrize("refs", ["[main, v1]", "[v1, main]"])
@pytest.mark.parametrize(
    ("script", "then", "missing_in", "follows"),
    [
        ("pytest", "bash .github/gone.sh", ["main"], 1),
        ("bash .github/gone.sh", "pwd", ["main"], 2),
        ("tar xf files.tar", "bash .github/gone.sh", [], 2),
    ],
)
def test_a_script_is_followed_again_for_another_revision_only_if_that_matters(
    project, monkeypatch, refs, script, then, missing_in, follows
):
    followed, original = [], scripts._follow
    monkeypatch.setattr(scripts, "_follow", lambda *a: followed.append(a[3].text) or original(*a))
    steps = f"""\
    steps:
      - {{uses: actions/checkout@v4, with: {{ref: "${{{{ matrix.v }}}}"}}}}
      - run: bash run.sh
      - run: {then}
"""
    job = f"    runs-on: gpu-host\n    strategy: {{matrix: {{v: {refs}}}}}\n{steps}"
    project.write({WORKFLOW: f"on: push\njobs:\n  test:\n{job}", "run.sh": f"{script}\n"})
    found = Project.load(project.root).workflows.jobs[0].legs
    assert [leg.route[0].matrix["v"] for leg in found if leg.trace.missing] == missing_in
    assert followed.count(f"{script}\n") == follows


def test_a_makefile_is_read_again_only_for_a_variable_that_it_consults(project, monkeypatch):
    reads = counting(monkeypatch, Reader, "include")
    makefile = (
        "ifeq ($(MODE),big)\nN := 8\nendif\nN ?= 2\na b:\n\ttorchrun --nproc $(N)$(MORE) t.py\n"
    )
    values = "[a MODE=x MORE=, b MODE=x MORE=0, a MODE=big MORE=]"
    found = legs(project, "make -f ci.mk ${{ matrix.v }}", values, {"ci.mk": makefile})
    assert ([leg.gpus_needed for leg in found], reads["include"]) == ([2, 20, 8], 2)
    edited = {"ci.mk": makefile.replace("?= 2", "?= 3")}
    assert legs(project, "make -f ci.mk ${{ matrix.v }}", values, edited)[0].gpus_needed == 3


def test_a_default_that_only_recipes_use_does_not_make_a_new_reading(project, monkeypatch):
    reads = counting(monkeypatch, Reader, "include")
    files = {"ci.mk": "N ?= 2\nN ?= 3\na:\n\ttorchrun --nproc $(N) t.py\n"}
    found = legs(project, "${{ matrix.v }} -f ci.mk", "[N=4 make, make, make N=8]", files)
    assert ([leg.gpus_needed for leg in found], reads["include"]) == ([4, 2, 8], 1)


PROGRAM = """\
import argparse, os, shlex, subprocess, sys, time
parser = argparse.ArgumentParser()
parser.add_argument("--value", default="9")
args = parser.parse_args(sys.argv[1:])
time.sleep(1)
"""


@pytest.mark.parametrize(
    "line",
    [
        "print(args.value)",
        "subprocess.run(['aws', 's3', 'cp', args.value, '.'])",
        "subprocess.run(['docker', 'build', '-t', args.value, '.'])",
        "open(args.value, 'w').write('x')",
    ],
)
def test_python_is_followed_once_if_its_arguments_reach_nothing(project, monkeypatch, line):
    runs = counting(monkeypatch, PythonInterpreter, "run")
    legs(project, "python t.py --value ${{ matrix.v }}", "[a, b, c]", {"t.py": PROGRAM + line})
    assert runs["run"] == 1


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("subprocess.run(['torchrun', '--nproc', args.value, 'x.py'])", "[2, 3]"),
        ("os.system(f'torchrun --nproc {int(args.value)} x.py')", "[2, 3]"),
        ("subprocess.run(['python', 'inner.py', '--value', args.value])", "[2, 3]"),
        ("subprocess.run(['bash', 'inner.sh'], env={'N': args.value})", "[2, 3]"),
        (
            "subprocess.run(shlex.split(args.value))",
            """['"torchrun --nproc 2 x"', '"torchrun --nproc 3 x"']""",
        ),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = args.value", "['1,2', '1,2,3']"),
        (
            "os.system('torchrun --nproc 2 x' if sys.argv[2] == 'a' else 'torchrun --nproc 3 x')",
            "[a, b]",
        ),
    ],
)
def test_python_is_followed_for_each_leg_if_its_arguments_matter(project, line, values):
    files = {
        "t.py": PROGRAM + line,
        "inner.py": PROGRAM + "os.system('torchrun --nproc ' + args.value + ' x.py')",
        "inner.sh": "torchrun --nproc $N x.py",
    }
    found = legs(project, "python t.py --value ${{ matrix.v }}", values, files)
    assert [leg.gpus_needed for leg in found] == [2, 3]


def test_a_subshell_exports_nothing_to_its_parent(project):
    files = {"a.sh": "N=4\n(export N)\nbash b.sh", "b.sh": "torchrun --nproc $N x.py"}
    assert legs(project, "bash a.sh", "[a]", files)[0].gpus_needed is None
