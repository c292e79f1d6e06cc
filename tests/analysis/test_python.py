import pytest

from labelcheck.analysis.facts import Answer
from labelcheck.analysis.python.interpreter import PythonInterpreter
from labelcheck.analysis.python.process import PythonHost
from labelcheck.analysis.scripts import Script
from labelcheck.limits import LimitReached
from labelcheck.source import Source
from labelcheck.unknowns import spelt_out

MODULES = {"/w/helper.py": "name = 'a'\n_hidden = 'b'\n", "/w/broken.py": "def (\n"}


class Recorder(PythonHost):
    """Records each call of the made-up function `see`, and each program that is started."""

    def __init__(self):
        self.seen = []

    def read(self, path):
        return Source(path, MODULES[path]) if path in MODULES else None

    def called(self, run, python):
        if run.program == "see":
            self.seen.append(spelt_out(" ".join(run.arguments)))

    def started(self, words, env, python):
        self.seen.append(spelt_out(" ".join([*(f"{k}={v}" for k, v in env.items()), *words])))
        return Answer("")

    def noted(self):
        return len(self.seen)

    def lost(self, error, python):
        self.seen.append(error.cause)


def seen(text):
    host = Recorder()
    script = Script.of_file(Source("main.py", text), "/w/main.py")
    PythonInterpreter(host, ["/w"], ["main.py", "first"]).run(script)
    return host.seen


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("match 'b':\n case 'a': see(1)\n case 'b': see(2)\n case _: see(3)", ["2"]),
        ("match x:\n case 'a': see(1)\n case _: see(2)", ["1", "2"]),
        ("with suppress(OSError):\n raise OSError\nsee(1)", ["1"]),
        ("@contextmanager\ndef f():\n see(1)\n yield 2\nwith f() as x: see(x)", ["1", "2"]),
        ("from helper import *\nsee(name, _hidden)", ["a ${_hidden}"]),
        ("import broken\nsee(1)", ["Python that does not parse", "1"]),
        ("import sys\nsee(sys.argv[1])", ["first"]),
        ("see(({'a': 1} | {'b': 2})['a'])", ["1"]),
        ("see(','.join(map(str, [0, 1])))", ["0,1"]),
        ("import os\nos.execvp('ls', ['ls', '-l'])\nsee(1)", ["ls -l"]),
        ("import os, subprocess\nsubprocess.run(['ls'], env={**os.environ, 'A': 1})", ["A=1 ls"]),
        ("for x in (1, 2, 3):\n if x == 3: break\n see(x)", ["1", "2"]),
    ],
)
def test_what_a_program_is_seen_to_do(text, expected):
    assert seen(text) == expected


def test_calls_that_go_too_deep_are_refused():
    functions = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(40))
    with pytest.raises(LimitReached, match="calls go deeper"):
        seen(functions + "f0()")
