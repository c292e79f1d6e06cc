"""One behaviour, spelt in shell and in Python, gets one answer."""

import pytest

FREE = "nvidia-smi -i 0 --query-gpu=memory.free --format=csv,noheader,nounits"
USED = FREE.replace("free", "used")
APPS = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"
SHELL_HEAD = f"free() {{ {FREE}; }}\nused() {{ {USED}; }}\napps() {{ {APPS}; }}\n"
PYTHON_HEAD = f"""\
import fcntl, os, re, subprocess, sys, time
from pathlib import Path
def sh(text): return subprocess.run(text, shell=True, capture_output=True, text=True).stdout
def free(): return int(subprocess.check_output({FREE.split()}))
def used(): return float(os.popen({USED!r}).read().strip())
def apps(): return sh({APPS!r})
def test(): subprocess.run(["pytest"], check=True)
"""
SET = "os.environ['CUDA_VISIBLE_DEVICES'] ="

CASES = {
    "flock": (
        "lock",
        "exec 9>/tmp/gpu.lock; flock 9; pytest",
        "with open('/tmp/gpu.lock', 'w') as f:\n fcntl.flock(f, fcntl.LOCK_EX)\n test()",
    ),
    "a folder as a lock": (
        "lock",
        "until mkdir /tmp/gpu0.lock; do sleep 5; done",
        "while True:\n try:\n  Path('/tmp/gpu0.lock').mkdir()\n  break\n"
        " except OSError:\n  time.sleep(5)",
    ),
    "a link as a lock": (
        "lock",
        "until ln -s $$ /tmp/gpu.lock; do sleep 1; done",
        "while True:\n try:\n  os.symlink(str(os.getpid()), '/tmp/gpu.lock')\n"
        " except OSError:\n  time.sleep(1)\n else:\n  break",
    ),
    "an exclusive file": (
        "lock",
        "until (set -C; : > /tmp/gpu0.lock); do sleep 5; done",
        "while True:\n try:\n  os.open('/tmp/gpu0.lock', os.O_CREAT | os.O_EXCL)\n  break\n"
        " except FileExistsError:\n  time.sleep(5)",
    ),
    "waits for a lock file to go": (
        "lock",
        "while [ -e /tmp/gpu.busy ]; do sleep 5; done",
        "while os.path.exists('/tmp/gpu.busy'):\n time.sleep(5)",
    ),
    "looks for a marker, then makes it": (
        "lock",
        "for i in 0 1; do [ -e /tmp/gpu$i.lock ] && continue; touch /tmp/gpu$i.lock; break; done",
        "for i in range(2):\n p = Path(f'/tmp/gpu{i}.lock')\n if p.exists(): continue\n"
        " p.touch()\n break",
    ),
    "a nameless lock that chooses the card": (
        "lock",
        "for i in 0 1; do mkdir /tmp/$i.lock && break; done; CUDA_VISIBLE_DEVICES=$i pytest",
        "for i in range(2):\n try:\n  os.mkdir(f'/tmp/{i}.lock')\n  break\n"
        f" except OSError:\n  pass\n{SET} str(i)",
    ),
    "a nameless lock over a launcher": (
        "lock",
        "exec 7>/tmp/box.lock; flock 7; torchrun t.py",
        "f = open('/tmp/box.lock')\nfcntl.flock(f, 2)\nsubprocess.run(['torchrun', 't.py'])",
    ),
    "a lock on a download": (
        None,
        "flock /tmp/models.lock python -m fetch; CUDA_VISIBLE_DEVICES=$MINE pytest",
        f"fcntl.flock(open('/tmp/models.lock'), 2)\n{SET} os.environ['MINE']",
    ),
    "a lock that was given back": (
        None,
        "exec 7>/tmp/box.lock; flock 7; git gc; flock -u 7; CUDA_VISIBLE_DEVICES=$MINE pytest",
        "with open('/tmp/box.lock') as f:\n fcntl.flock(f, 2)\n sh('git gc')\n"
        f"{SET} os.environ['MINE']",
    ),
    "a folder for logs": (
        None,
        "mkdir -p /tmp/gpu.lock.d; mkdir /tmp/gpu_logs || true",
        "os.makedirs('/tmp/gpu.lock.d', exist_ok=True)\ntry:\n os.mkdir('/tmp/gpu_logs')\n"
        "except OSError:\n pass",
    ),
    "waits for free memory": (
        "polls",
        "until [ $(free) -gt 9000 ]; do sleep 10; done",
        "while not free() > 9000:\n time.sleep(10)",
    ),
    "waits until a deadline": (
        "polls",
        "for n in $(seq 60); do (( $(used) < 100 )) && exit 0; sleep 9; done; exit 2",
        "for n in range(60):\n if used() < 100: sys.exit(0)\n time.sleep(9)\nsys.exit(2)",
    ),
    "waits for processes to go": (
        "polls",
        'while [ -n "$(apps)" ]; do sleep 1; done',
        "while apps().strip():\n time.sleep(1)",
    ),
    "counts the processes": (
        "polls",
        "while [ $(apps | wc -l) -gt 0 ]; do sleep 1; done",
        "while len(apps().splitlines()) > 0:\n time.sleep(1)",
    ),
    "searches the table": (
        "polls",
        "while nvidia-smi | grep -q python; do sleep 30; done",
        "while 'python' in sh('nvidia-smi'):\n time.sleep(30)",
    ),
    "cuts a figure out of the table": (
        "polls",
        "until [ $(nvidia-smi | grep -o '[0-9]*MiB /' | tr -dc 0-9) -lt 9 ]; do sleep 1; done",
        "while int(re.findall(r'(\\d+)MiB /', sh('nvidia-smi'))[0]) > 9:\n time.sleep(1)",
    ),
    "watches a device node": (
        "polls",
        "while fuser -s /dev/nvidia0; do sleep 1; done",
        "while os.system('fuser -s /dev/nvidia0') == 0:\n time.sleep(1)",
    ),
    "waits through a flag": (
        "polls",
        "ok=0; while [ $ok = 0 ]; do sleep 1; if [ $(free) -gt 9 ]; then ok=1; fi; done",
        "ok = False\nwhile not ok:\n time.sleep(1)\n if free() > 9: ok = True",
    ),
    "waits by calling itself": (
        "polls",
        "w() { [ $(free) -gt 9 ] && return; sleep 1; w; }; w",
        "def w():\n if free() > 9: return\n time.sleep(1)\n w()\nw()",
    ),
    "waits after an unrelated kill": (
        "polls",
        "pkill Xvfb; until [ $(free) -gt 9 ]; do sleep 1; done",
        "subprocess.run(['pkill', 'Xvfb'])\nwhile free() < 9:\n time.sleep(1)",
    ),
    "waits after stopping its display": (
        "polls",
        "Xvfb :1 & x=$!; kill $x; until [ $(free) -gt 9 ]; do sleep 1; done",
        "x = subprocess.Popen(['Xvfb', ':1'])\nx.kill()\nwhile free() < 9:\n time.sleep(1)",
    ),
    "waits for its own server to go": (
        None,
        "./serve & s=$!; kill $s; until [ $(free) -gt 9 ]; do sleep 1; done",
        "s = subprocess.Popen(['./serve'])\ns.terminate()\nwhile free() < 9:\n time.sleep(1)",
    ),
    "waits for its server to load": (
        None,
        "until [ $(used) -gt 9000 ]; do sleep 1; done",
        "while used() <= 9000:\n time.sleep(1)",
    ),
    "waits for the driver": (
        None,
        'until [ -n "$(free)" ]; do sleep 1; done',
        f"while not sh({FREE!r}):\n time.sleep(1)",
    ),
    "only fails": (
        None,
        "for t in a b; do [ $(free) -gt 9 ] || { echo low; exit 3; }; sleep 2; done",
        "for t in 'ab':\n if free() < 9: raise RuntimeError('low')\n time.sleep(2)",
    ),
    "only fails, in a function": (
        None,
        "die() { exit 9; }; while read t; do [ $(free) -gt 9 ] || die; sleep 2; done < list",
        "def die(): sys.exit('low')\nfor t in open('list'):\n free() > 9 or die()\n time.sleep(2)",
    ),
    "records a peak": (
        None,
        "while kill -0 $P; do u=$(used); [ $u -gt $top ] && top=$u; sleep 1; done",
        "p = subprocess.Popen(['pytest'])\ntop = 0\nwhile p.poll() is None:\n"
        " if used() > top: top = used()\n time.sleep(1)",
    ),
    "picks for a variable": (
        "picks",
        "export CUDA_VISIBLE_DEVICES=$(free | nl | sort -k2 | tail -1 | cut -f1)",
        f"m = [int(x) for x in sh({FREE!r}).split()]\n{SET} str(m.index(max(m)))",
    ),
    "picks by a branch": (
        "picks",
        "if [ $(free) -gt 9 ]; then g=0; else g=1; fi; CUDA_VISIBLE_DEVICES=$g pytest",
        "g = '0' if free() > 9 else '1'\n"
        "subprocess.run(['pytest'], env={**os.environ, 'CUDA_VISIBLE_DEVICES': g})",
    ),
    "picks for a container": (
        "picks",
        "docker run --gpus device=$(free) img pytest",
        "subprocess.run(['docker', 'run', '--gpus', f'device={free()}', 'img', 'pytest'])",
    ),
    "picks for a flag": (
        "picks",
        "./bench --gpu-id $(free)",
        "subprocess.run(['./bench', '--gpu-id', str(free())])",
    ),
    "picks for later steps": (
        "picks",
        'echo "HIP_VISIBLE_DEVICES=$(free)" >> "$GITHUB_ENV"',
        "with open(os.environ['GITHUB_ENV'], 'a') as f:\n"
        " f.write(f'HIP_VISIBLE_DEVICES={free()}\\n')",
    ),
    "picks through a file": (
        "picks",
        "free > /tmp/g; CUDA_VISIBLE_DEVICES=$(cat /tmp/g) pytest",
        f"Path('/tmp/g').write_text(str(free()))\n{SET} open('/tmp/g').read()",
    ),
    "takes every card that it counts": (
        None,
        "CUDA_VISIBLE_DEVICES=$(seq -s, 0 $(free | wc -l)) pytest",
        f"{SET} ','.join(map(str, range(len(sh({FREE!r}).split()))))",
    ),
    "sizes a batch by free memory": (
        None,
        "pytest --batch $(free)",
        "subprocess.run(['pytest', '--batch', str(free())])",
    ),
    "pins": ("pins", "export CUDA_VISIBLE_DEVICES=6,7; pytest", f"{SET} '6,7'\ntest()"),
    "pins for one command": (
        "pins",
        "HIP_VISIBLE_DEVICES=3 pytest",
        "subprocess.run(['pytest'], env=dict(os.environ, HIP_VISIBLE_DEVICES='3'))",
    ),
    "has a default": (
        None,
        '[ -n "$CUDA_VISIBLE_DEVICES" ] || export CUDA_VISIBLE_DEVICES=0; pytest',
        f"if 'CUDA_VISIBLE_DEVICES' not in os.environ:\n {SET} '0'\ntest()",
    ),
    "waits for its own server to make a GPU busy": (
        None,
        "python serve.py & until [ $(used) -gt 1000 ]; do sleep 5; done; pytest",
        "subprocess.Popen(['serve'])\nwhile not used() > 1000:\n time.sleep(5)\ntest()",
    ),
    "retries a query that gave nothing": (
        None,
        'while [ -z "$(free)" ]; do sleep 5; done; pytest',
        f"while not sh({FREE!r}):\n time.sleep(5)\ntest()",
    ),
    "waits for the container that it removed to let go": (
        None,
        'docker rm -f mine; while [ -n "$(apps)" ]; do sleep 1; done; pytest',
        "sh('docker rm -f mine')\nwhile apps():\n time.sleep(1)\ntest()",
    ),
    "hands on the inherited list after a look at the load": (
        None,
        "for i in 0 1; do [ $(used) -gt 9 ] && echo busy; done\n"
        "export CUDA_VISIBLE_DEVICES=$NVIDIA_VISIBLE_DEVICES; pytest",
        f"for i in range(2):\n if used() > 9: print('busy')\n"
        f"{SET} os.environ['NVIDIA_VISIBLE_DEVICES']\ntest()",
    ),
}


@pytest.mark.parametrize("language", ["shell", "python"])
@pytest.mark.parametrize("name", CASES)
def test_the_same_answer(job, name, language):
    how, shell, python = CASES[name]
    job.write({"ci/run.sh": SHELL_HEAD + shell, "ci/run.py": PYTHON_HEAD + python})
    job.script("bash ci/run.sh" if language == "shell" else "python ci/run.py")
    claims = [each["message"] for each in job.findings if each["rule"] == "adhoc-allocator"]
    assert [how in claim for claim in claims] == [True] * bool(how)
    assert job.listed["allocation"] == ("adhoc" if how else "none")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        (
            "bash",
            "f0() { :; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(20)) + "f20",
        ),
        (
            "python",
            "def f0(): sleep(1)\n"
            + "".join(f"def f{n + 1}(): f{n}(); f{n}()\n" for n in range(20))
            + "f20()",
        ),
    ],
    ids=["shell", "python"],
)
def test_giving_up_is_unknown_and_is_said(job, command, text):
    job.write({f"ci/run.{command[:2]}": text})
    assert job.script(f"{command} ci/run.{command[:2]}").listed["allocation"] == "unknown"
    (spot,) = job.project.json("check")["blind_spots"]
    assert "the limit of" in spot["message"]


@pytest.mark.parametrize("command", ["bash ci/long.sh", "python ci/long.py"])
def test_a_script_is_followed_once_for_all_the_legs_that_give_it_the_same_input(job, command):
    job.write(
        {
            "ci/long.sh": "a=1\n" * 3000 + "CUDA_VISIBLE_DEVICES=$CARD pytest",
            "ci/long.py": PYTHON_HEAD + "a = 1\n" * 3000 + f"{SET} os.environ['CARD']\ntest()",
        }
    )
    keys = f"""
        strategy: {{matrix: {{shard: {list(range(120))}, card: ["3", ""]}}}}
        env: {{SHARD: "${{{{ matrix.shard }}}}", CARD: "${{{{ matrix.card }}}}"}}
    """
    legs = job.script(f"echo ${{{{ matrix.shard }}}}; {command}", keys=keys).listed["legs"]
    assert [leg["allocation"] for leg in legs] == ["adhoc", "none"] * 120


def test_a_loop_that_shows_nothing_still_shows_what_its_last_item_does(job):
    chores = "\n".join(f'  cp "$t" "$t.{n}"' for n in range(60))
    lock = '[ "$t" = gpu ] && flock /tmp/gpu0.lock pytest'
    script = f"for t in a b c d e gpu; do\n{chores}\n  {lock}\ndone"
    assert job.script(script).listed["allocation"] == "adhoc"


def test_a_long_function_is_followed_for_what_it_calls(job):
    padding = "".join(f"    v{n} = {n}\n" for n in range(20))
    program = (
        "from fcntl import LOCK_EX, flock as take\n"
        f"def inner():\n{padding}    take(open(NAME), LOCK_EX)\n"
        f"def outer():\n{padding}    inner()\n"
        "NAME = '/tmp/gpu0.lock'\nouter()\n"
    )
    job.write({"ci/run.py": program})
    assert job.script("python ci/run.py").listed["allocation"] == "adhoc"


def test_a_pick_that_is_kept_for_a_later_command(job):
    program = """
        import subprocess
        free = subprocess.check_output(["nvidia-smi", "--query-gpu=index,memory.free"], text=True)
        best = max(free.splitlines(), key=lambda line: int(line.split(",")[1])).split(",")[0]
        steps = [{"env": {"CUDA_VISIBLE_DEVICES": best}}]
    """
    job.write({"ci/run.py": program})
    assert job.script("python ci/run.py").listed["allocation"] == "adhoc"
