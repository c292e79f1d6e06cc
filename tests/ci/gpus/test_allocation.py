"""Locks, polls, picks and fixed indices, and what only looks like them."""

import pytest

FREE = "nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits"

SHELL = [
    ("with `acquire_gpus.sh`", "source ci/acquire_gpus.sh 2"),
    ("with `acquire_gpus.sh`", "cd ci && timeout 60 ./acquire_gpus.sh 2"),
    ("with `acquire_gpus.sh`", 'get() { "$GITHUB_WORKSPACE/ci/acquire_gpus.sh" 2; }; get'),
    ("with `acquire_gpus.sh`", 'S=ci/acquire_gpus.sh; bash -ec "bash $S 1"'),
    ("lock", "flock /tmp/gpu0.lock pytest"),
    ("lock", "flock -w 60 /var/lock/gpu.lock -c 'pytest tests'"),
    ("lock", "flock /tmp/ci.lock torchrun t.py"),
    ("lock", "exec 9>/tmp/gpu.lock; flock 9; pytest"),
    ("lock", "exec {fd}>/tmp/gpu.lock\nflock $fd\npytest"),
    ("lock", "( flock -x 200; pytest ) 200>/tmp/gpus.lock"),
    ("lock", "until mkdir /tmp/gpu-3.lock; do sleep 5; done"),
    (
        "lock",
        "for i in 0 1; do flock -n /tmp/slot$i && export HIP_VISIBLE_DEVICES=$i; done",
    ),
    ("polls", f'while [ "$({FREE})" -lt 9000 ]; do sleep 30; done'),
    ("polls", f"free=0; while (( free < 9000 )); do sleep 30; free=$({FREE}); done"),
    ("polls", f"for n in {{1..60}}; do m=$({FREE}); [[ $m -gt 9 ]] && break; sleep 9; done"),
    ("polls", "while nvidia-smi | grep -q python; do sleep 30; done"),
    ("polls", "until rocm-smi --showpids | grep -q 'No KFD'; do sleep 30; done"),
    ("polls", f"idle() {{ [ $({FREE}) -gt 9 ]; }}; until idle; do sleep 1; done"),
    ("picks", f"export CUDA_VISIBLE_DEVICES=$({FREE} | nl | sort -k2 | tail -1 | cut -f1)"),
    ("picks", f'G=$({FREE} | awk "{{print NR}}"); docker run --gpus device=$G img pytest'),
    ("picks", f'echo "CUDA_VISIBLE_DEVICES=$({FREE} | head -1)" >> "$GITHUB_ENV"'),
    (
        "picks",
        f"for i in 0 1; do [ $({FREE} -i $i) -gt 9 ] && export CUDA_VISIBLE_DEVICES=$i; done",
    ),
    ("pins", "export ROCR_VISIBLE_DEVICES=4,5; pytest"),
    ("pins", "CUDA_VISIBLE_DEVICES=3; export CUDA_VISIBLE_DEVICES; pytest"),
    ("pins", "CUDA_VISIBLE_DEVICES=3 timeout 60 uv run pytest"),
    ("pins", "CUDA_VISIBLE_DEVICES=3 $PYTEST tests"),
    ("pins", "export CUDA_VISIBLE_DEVICES=3\ndocker run --gpus all -e CUDA_VISIBLE_DEVICES i t"),
    ("pins", "export CUDA_VISIBLE_DEVICES=6,7; make -j 8 e2e"),
    ("pins", "export CUDA_VISIBLE_DEVICES=6,7; ${{ inputs.cmd }}"),
    ("lock", "flock /var/lock/gpus/0.lock pytest"),
    ("lock", "flock /tmp/cuda1.lock pytest"),
    ("polls", f'while :; do m=$({FREE}); [ -n "$m" ] && [ $m -gt 9 ] && break; sleep 9; done'),
    (
        "polls",
        f"while :; do a=(); [ $({FREE}) -gt 9 ] && a+=(0); [ ${{#a[@]}} = 1 ] && break\n"
        "sleep 9; done",
    ),
    ("polls", f"while :; do k=true; [ $({FREE}) -lt 9 ] && k=false; $k && break; sleep 9; done"),
    ("polls", "until nvidia-smi | grep -q ' 0MiB'; do sleep 1; done"),
    ("picks", f"{FREE} > /tmp/g; export CUDA_VISIBLE_DEVICES=$(sort /tmp/g | head -1)"),
    ("pins", "env CUDA_VISIBLE_DEVICES=0 pytest"),
    ("pins", "docker run --gpus '\"device=2,3\"' img pytest"),
    ("pins", "podman run --device nvidia.com/gpu=1 img pytest"),
    ("pins", "docker run --device /dev/kfd --device /dev/dri/renderD129 img pytest"),
    ("pins", "CUDA_VISIBLE_DEVICES=3 timeout 60 \\\n python -m pytest"),
    ("pins", "CUDA_VISIBLE_DEVICES=3 $SUDO \\\n python -m torch.distributed.run a.py"),
    ("pins", "APPTAINERENV_CUDA_VISIBLE_DEVICES=1 apptainer exec --nv a.sif pytest"),
    ("pins", 'echo CUDA_VISIBLE_DEVICES=5 >> "$GITHUB_ENV"; pytest'),
    ("pins", "deepspeed --include localhost:4,5 t.py"),
    ("pins", "accelerate launch --gpu_ids 4,5 t.py"),
    (
        "pins",
        "docker run -d --name c --gpus all -e HIP_VISIBLE_DEVICES=3 i\n"
        "docker exec c ls\ndocker exec c pytest",
    ),
    ("pins", "docker run -d --name c --gpus all i; docker exec -e HIP_VISIBLE_DEVICES=3 c pytest"),
    ("polls", f"until [ ${{m[0]}} -gt 9 ]; do sleep 1; mapfile -t m < <({FREE}); done"),
    ("polls", "while fuser -s /dev/nvidia0; do sleep 1; done"),
    ("polls", 'until [ -z "$(lsof -t /dev/kfd)" ]; do sleep 1; done'),
    ("polls", f"kill -0 $PPID; until [ $({FREE}) -gt 9 ]; do sleep 1; done"),
    ("polls", f"for n in 1 2; do [ $({FREE}) -gt 9 ] && break; sleep 9; pkill stale; done"),
    ("picks", f"{FREE} | sort > g; read best < g; CUDA_VISIBLE_DEVICES=$best pytest"),
    ("lock", "exec 7>/tmp/box.lock; flock 7; CUDA_VISIBLE_DEVICES=$HALF pytest"),
    ("lock", "exec 7>/tmp/box.lock; flock 7; torchrun t.py"),
    ("lock", "until (set -o noclobber; echo $$ > /tmp/gpu0.lock); do sleep 5; done"),
    ("lock", "for i in 2 3; do (set -C; : > /tmp/$i.lock) && CUDA_VISIBLE_DEVICES=$i pytest; done"),
    ("lock", "while [ -f /tmp/gpu.lock ]; do sleep 5; done"),
    ("lock", "while test -e /tmp/gpu.busy; do sleep 5; done"),
    ("lock", "for i in $IDS; do [ -e /tmp/gpu$i.lock ] && continue; touch /tmp/gpu$i.lock; done"),
    ("lock", "until ln -s $$ /tmp/gpu.lock; do sleep 1; done"),
    ("picks", f"CUDA_VISIBLE_DEVICES=$(for g in $IDS; do [ $({FREE}) -gt 9 ] && echo $g; done) t"),
    ("picks", f"{FREE} > g; CUDA_VISIBLE_DEVICES=$(<g) pytest"),
    ("picks", f'printf -v g %s "$({FREE})"; CUDA_VISIBLE_DEVICES=$g pytest'),
    ("picks", f"g=$({FREE} | head -1); python t.py --device cuda:$g"),
    ("picks", f"g=$({FREE} | head -1); ./bench --gpu-id $g"),
    ("polls", f"while :; do case $({FREE}) in 0) sleep 9;; *) break;; esac; done"),
    ("polls", f"until [ $(docker exec c {FREE}) -gt 9 ]; do sleep 1; done"),
    ("pins", "mpirun -n 2 -x CUDA_VISIBLE_DEVICES=2,3 ./solver"),
    ("pins", 'g=(4 5); CUDA_VISIBLE_DEVICES=$(IFS=,; echo "${g[*]}") pytest'),
]
HARMLESS_SHELL = [
    FREE,
    "until nvidia-smi; do sleep 2; done",
    "until [ $(nvidia-smi --query-gpu=clocks.sm --format=csv) -gt 900 ]; do sleep 2; done",
    f"while true; do {FREE} >> log; sleep 5; done &",
    f"[ $({FREE}) -gt 9000 ] || exit 1",
    f"for g in $GPUS; do [ $({FREE} -i $g) -gt 9 ] || exit 1; done",
    "until nvidia-smi | grep -q MiB; do sleep 1; done",
    f"while kill -0 $PID; do u=$({FREE}); if [ $u -gt $top ]; then top=$u; fi; sleep 1; done",
    f"while :; do u=$({FREE}); [ $u -gt $top ] && top=$u; kill -0 $PID || break; sleep 1; done",
    f"{FREE} > g; echo $MINE > g; export CUDA_VISIBLE_DEVICES=$(cat g); pytest",
    "flock /mnt/gpu-ci/hf.lock python download.py",
    "exec 9>/tmp/rocm-sdk.lock; flock 9; curl -O $URL; pytest",
    "docker run --gpus all img sh -c 'clinfo; nvidia-container-cli info; transformers-cli env'",
    "docker run --gpus all img make -C src -j 8 CUDA=1 clean build-ext install",
    "docker -H ssh://box run --gpus all img pytest",
    "flock /tmp/models.lock python download.py",
    "flock /tmp/gpu-image.lock docker pull img",
    "exec 9>/tmp/cuda-cache.lock; flock 9; make",
    "unused() { bash ci/acquire_gpus.sh 2; }; pytest",
    "if [ 0 -gt 0 ]; then bash ci/acquire_gpus.sh 2; fi",
    "cat <<EOF\nbash ci/acquire_gpus.sh 2\nEOF",
    "echo CUDA_VISIBLE_DEVICES=3; shellcheck ci/acquire_gpus.sh; chmod +x ci/acquire_gpus.sh",
    "CUDA_VISIBLE_DEVICES= pytest; CUDA_VISIBLE_DEVICES=-1 pytest",
    "CUDA_VISIBLE_DEVICES=6; pytest",
    '[ -n "$CUDA_VISIBLE_DEVICES" ] || export CUDA_VISIBLE_DEVICES=0; pytest',
    "export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0}; pytest",
    "python train.py --gpus 0,1",
    "bash -n ci/acquire_gpus.sh",
    "docker run --gpus all img nvidia-smi",
    "docker run --gpus all img python -c 'import torch; print(torch.__version__)'",
    "docker run --gpus all img bash -c 'python --version && python -m pip list | grep torch'",
    f"kill $SERVER; until [ $({FREE}) -gt 9 ]; do sleep 1; done",
    f"pgrep serve | xargs kill -9; until [ $({FREE}) -gt 9 ]; do sleep 1; done",
    "while fuser -s /var/lib/dpkg/lock; do sleep 1; done",
    "until nvidia-smi --query-gpu=name,memory.total | grep -q L4; do sleep 1; done",
    f"for g in 0 1; do [ $({FREE}) -gt 9 ] || exit 1; done; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "exec 7>/tmp/box.lock; flock 7; git gc; flock -u 7; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "exec 7>/tmp/box.lock; flock 7; git gc; exec 7>&-; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "( flock 7; git gc ) 7>/tmp/box.lock; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "bash -c 'exec 7>/tmp/box.lock; flock 7; git gc'\nCUDA_VISIBLE_DEVICES=$MINE pytest",
    "exec 7>/tmp/pip.lock; flock 7; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "docker run --gpus all img python -c 'import shlex, sys; sys.stdout.write(shlex.quote(1))'",
    "docker run --gpus all img python -c 'import jax, os; print(os.path.dirname(jax.__file__))'",
    "docker run --gpus all img python -c 'import requests; requests.head(URL)'",
    "docker run --gpus all img bash /opt/install_extras.sh",
    "docker run --gpus all img sh -c 'true; --quiet'",
    "until [ -f /tmp/gpu.ready ] && [ -e /dev/nvidia0 ]; do sleep 1; done",
    "for i in 0 1; do [ -f /tmp/gpu$i.lock ] && rm /tmp/gpu$i.lock; sleep 1; done",
    "set -C; date > /tmp/gpu-clocks.txt || true",
    "(set -C; true); date > /tmp/gpu.lock || true",
    "docker run --gpus all img sh -c 'python -m rocm_sdk path; llama-cli --list-devices'",
    "mkdir /tmp/gpu_busy_logs && pytest",
    "ln -s pins.txt requirements-gpu.lock && pytest",
    "until mkdir /tmp/db.lock; do sleep 1; done; rmdir /tmp/db.lock; CUDA_VISIBLE_DEVICES=$MINE t",
    f"for n in 1 2; do case $({FREE}) in *ERR*) sleep 3;; *) break;; esac; done",
    f"for g in 0 1; do [ $({FREE}) -gt 9 ] || echo low; done; CUDA_VISIBLE_DEVICES=$MINE pytest",
    "flock /tmp/gpu-results.lock python append.py",
    f"for t in a b; do pytest $t; [ $({FREE}) -gt 9 ] || exit 1; sleep 2; done",
    f"docker stop server; until [ $({FREE}) -gt 9 ]; do sleep 1; done",
    "fuser -k /dev/nvidia0; while fuser -s /dev/nvidia0; do sleep 1; done",
    f"n=$({FREE} | wc -l); CUDA_VISIBLE_DEVICES=$(seq -s, 0 $((n - 1))) pytest",
    f"python t.py --gpus $({FREE} | wc -l)",
]
QUERY = f"subprocess.check_output({FREE.split()})"
PYTHON = [
    (
        "picks",
        "import GPUtil, os\nos.environ['CUDA_VISIBLE_DEVICES'] = str(GPUtil.getAvailable()[0])",
    ),
    (
        "picks",
        f"def best():\n return {QUERY}\nsubprocess.run(cmd, env=dict(HIP_VISIBLE_DEVICES=best()))",
    ),
    ("polls", f"while int({QUERY}) < 9000:\n time.sleep(5)"),
    (
        "polls",
        "while True:\n m = nvmlDeviceGetMemoryInfo(h)\n if m.free > 9: break\n time.sleep(5)",
    ),
    ("lock", "with FileLock(f'/tmp/gpu{n}.lock'):\n run()"),
    (
        "lock",
        "def take():\n fcntl.flock(f, 2)\n return n\nos.environ['CUDA_VISIBLE_DEVICES'] = take()",
    ),
    ("picks", f"open(path, 'a').write('CUDA_VISIBLE_DEVICES=' + {QUERY})"),
    ("picks", f"open(path, 'a').write('A=1\\nCUDA_VISIBLE_DEVICES={{}}'.format({QUERY}))"),
    ("picks", f"os.system('docker run --gpus device=%s img' % {QUERY})"),
    ("picks", f"set_job_env('CUDA_VISIBLE_DEVICES', {QUERY})"),
    ("polls", f"while True:\n if {QUERY} < 9:\n  time.sleep(5)\n  continue\n break"),
    ("polls", f"ASK = {FREE!r}\ndef free():\n return run(ASK)\nwhile free() < 9:\n sleep(5)"),
    ("pins", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '7'"),
    ("acquire_gpus.sh", "import subprocess\nsubprocess.run(['bash', 'ci/acquire_gpus.sh', '2'])"),
]
HARMLESS_PYTHON = [
    '"""Set CUDA_VISIBLE_DEVICES=3, after nvidia-smi --query-gpu=memory.free."""',
    f"print({QUERY})",
    f"while not stop.is_set():\n samples.append({QUERY})\n time.sleep(1)",
    f"def unused():\n os.environ['CUDA_VISIBLE_DEVICES'] = {QUERY}",
    "with FileLock('/tmp/model.lock'):\n fetch()\nos.environ['CUDA_VISIBLE_DEVICES'] = str(rank)",
    "os.environ.setdefault('CUDA_VISIBLE_DEVICES', '0')",
    "CASES = [{'CUDA_VISIBLE_DEVICES': '1,2'}]",
    f"server.terminate()\nwhile int({QUERY}) < 9000:\n time.sleep(5)",
    f"while True:\n r = {QUERY}\n if r.returncode: break\n time.sleep(1)",
    f"print('CUDA_VISIBLE_DEVICES=' + {QUERY} + '!', flush=True)",
    f"os.getenv('CUDA_VISIBLE_DEVICES', {QUERY})",
]


def claim(job):
    (message,) = [each["message"] for each in job.findings if each["rule"] == "adhoc-allocator"]
    return message


@pytest.mark.parametrize(("how", "script"), SHELL)
def test_shell_that_takes_gpus(job, how, script):
    assert how in claim(job.script(script))


@pytest.mark.parametrize("script", HARMLESS_SHELL)
def test_shell_that_only_looks_like_it(job, script):
    assert job.script(script).rules == []
    assert job.listed["allocation"] == "none"


@pytest.mark.parametrize(("how", "code"), PYTHON)
def test_python_that_takes_gpus(job, how, code):
    job.write({"tools/run.py": code})
    assert how in claim(job.script("python -u tools/run.py"))


@pytest.mark.parametrize("code", HARMLESS_PYTHON)
def test_python_that_only_looks_like_it(job, code):
    job.write({"tools/run.py": code})
    assert job.script("python tools/run.py").rules == []


@pytest.mark.parametrize(
    "step",
    [
        "run: uv run python -m tools.run",
        "run: uv run tools/run.py",
        "run: ./tools/run.py",
        "run: coverage run --source src -m tools.run",
        "run: uv run -m tools.run",
        "run: eval $(python tools/say.py)",
        "run: python tools/say.py >> $GITHUB_ENV",
        "run: T=$(mktemp -d); cp -r tools $T; cd $T; python -m tools.run",
        "run: export CUDA_VISIBLE_DEVICES=$(python tools/choose.py)",
        "run: |\n    python - <<'END'\n    from tools.run import main\n    main()\n    END",
        "shell: python\n  run: |\n    from tools.run import main\n    main()",
    ],
)
def test_each_way_of_running_python(job, step):
    job.write(
        {
            "tools/run.py": "from load import best\ndef main():\n"
            " os.environ['CUDA_VISIBLE_DEVICES'] = best()\nmain()",
            "tools/load.py": f"def best():\n return {QUERY}",
            "tools/choose.py": "import load\nprint(load.best())",
            "tools/say.py": "import load\nprint(f'CUDA_VISIBLE_DEVICES={load.best()}')",
        }
    )
    assert "picks" in claim(job.steps(f"- {step}"))


def test_an_index_chosen_in_a_loop_reaches_a_later_step(job):
    job.steps(f"""
        - run: |
            for i in $IDS; do [ $({FREE} -i $i) -gt 9 ] && best=$i; done
            echo "BEST=$best" >> $GITHUB_ENV
        - run: CUDA_VISIBLE_DEVICES=$BEST pytest
    """)
    assert "picks" in claim(job)


@pytest.mark.parametrize(
    ("runner", "command", "is_found"),
    [
        ("board-farm", "pytest", False),
        ("board-farm", "nvidia-smi; pytest", True),
        ("board-farm", "CUDA_VISIBLE_DEVICES=$N pytest", True),
        ("a100-box", "pytest", True),
    ],
)
def test_a_locked_device_need_not_be_a_gpu(job, runner, command, is_found):
    job.script(f"exec 9>/tmp/device0.lock; flock 9; {command}", runner=runner)
    assert job.rules == ["adhoc-allocator"] * is_found


def test_a_pick_reaches_a_later_step_through_an_output(job):
    job.steps(f"""
        - id: choose
          run: echo "gpu=$({FREE} | head -1)" >> $GITHUB_OUTPUT
        - run: pytest
          env:
            CUDA_VISIBLE_DEVICES: ${{{{ steps.choose.outputs.gpu }}}}
    """)
    assert "picks" in claim(job)


@pytest.mark.parametrize(
    ("runner", "indices", "is_found"),
    [
        ("[self-hosted, gpu]", "0", True),
        ("Linux", "0", True),
        ("a100-box", "2,3", True),
        ("a100-box", "0,1", False),
        ("{group: aws-g6-12xlarge}", "2", False),
        ("[self-hosted, 2gpu]", "0,1", False),
        ("ubuntu-latest", "1", False),
    ],
)
def test_indices_are_harmless_on_a_machine_of_the_jobs_own(job, runner, indices, is_found):
    job.script("pytest", runner=runner, keys=f"env: {{CUDA_VISIBLE_DEVICES: '{indices}'}}")
    assert job.rules == ["adhoc-allocator"] * is_found


def queue_call(gpus, command):
    task = f'cd "$GITHUB_WORKSPACE" && CUDA_VISIBLE_DEVICES="$GPU_DEVICES" {command}'
    return f"python3 ci/gpu_task_queue.py --task {gpus} test '{task}'"


def test_the_finding_shows_the_chain_and_the_call_to_write(job):
    job.write(
        {"a.sh": '. "$(dirname "$0")/b.sh"\ntake', "b.sh": "take() {\n ci/acquire_gpus.sh 4\n}"}
    )
    (finding,) = job.script("echo start\nbash a.sh\npytest tests").findings
    assert (finding["line"], finding["column"]) == (8, 11)
    assert [(note["path"], note["line"]) for note in finding["related"]] == [
        ("a.sh", 2),
        ("b.sh", 2),
    ]
    assert finding["cure"].splitlines()[1] == queue_call(4, "COMMAND")


@pytest.mark.parametrize(
    ("script", "call"),
    [
        ("CUDA_VISIBLE_DEVICES=6,7 pytest tests", (2, "pytest tests")),
        ("./prepare\nexport CUDA_VISIBLE_DEVICES=6\npytest -x  # all", (1, "pytest -x")),
        ("export CUDA_VISIBLE_DEVICES=6\n./prepare\ntorchrun t.py", (1, "torchrun t.py")),
        ("CUDA_VISIBLE_DEVICES=6 pytest -k 'a or b'", (1, "COMMAND")),
        ("CUDA_VISIBLE_DEVICES=6 pytest \\\n tests", (1, "COMMAND")),
        ("CUDA_VISIBLE_DEVICES=6 pytest ${{ github.head_ref }}", (1, "COMMAND")),
        ("CUDA_VISIBLE_DEVICES=6 pytest " + "x" * 100, (1, "COMMAND")),
    ],
)
def test_the_suggested_call_quotes_a_pinned_command_if_it_safely_can(job, script, call):
    (finding,) = job.script(script).findings
    assert finding["cure"].splitlines()[1] == queue_call(*call)


def test_the_suggested_call_does_not_take_an_action_for_a_command(job):
    step = "{shell: bash, run: CUDA_VISIBLE_DEVICES=6 pytest}"
    job.write({"act/action.yml": f"runs: {{using: composite, steps: [{step}]}}"})
    (finding,) = job.steps("- uses: ./act").findings
    assert finding["cure"].endswith(queue_call(1, "COMMAND"))


def test_the_suggested_call_quotes_the_command_that_bypasses_the_queue(job):
    job.write({"labelcheck.toml": 'runners."*" = { gpus = 8, slots = 4 }'})
    (finding,) = job.script("./prepare\ntorchrun --nproc_per_node=4 bench.py").findings
    assert finding["rule"] == "queue-bypassed"
    assert finding["cure"].endswith(queue_call(4, "torchrun --nproc_per_node=4 bench.py"))


@pytest.mark.parametrize(
    ("steps", "is_found"),
    [
        ('- run: . "$HOME/conda/etc/profile.d/conda.sh"; torchrun t.py', True),
        ("- run: torchrun t.py\n- {run: echo hi, shell: pwsh}", True),
        ('- run: |\n    torchrun t.py\n    bash "$AFTER"', True),
        ('- run: |\n    bash "$SETUP"\n    torchrun t.py', False),
        ('- run: bash "$SETUP"\n- run: torchrun t.py', False),
    ],
)
def test_only_an_earlier_gap_may_be_an_allocator(job, steps, is_found):
    assert job.steps(steps).rules == ["queue-bypassed"] * is_found


@pytest.mark.parametrize(
    ("arguments", "is_found"),
    [
        ("--offload_optimizer=cpu", True),
        ("--offload-device cpu", True),
        ("--device cpu", False),
        ("--dist-backend=gloo", False),
        ("trainer.accelerator=cpu", False),
    ],
)
def test_only_a_device_or_a_backend_keeps_a_launcher_on_cpus(job, arguments, is_found):
    assert job.script(f"torchrun t.py {arguments}").rules == ["queue-bypassed"] * is_found


@pytest.mark.parametrize(
    ("flags", "is_found"),
    [
        ('--gpus "${GPUS:-all}"', True),
        ('--gpus "device=${IDS:-all}"', True),
        ("--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=${ALLOCATED:-all}", True),
        ("--gpus device=$(lookup ${SUITE:-all})", False),
        ("--gpus 1 -e SUITE=${SUITE:-all}", False),
    ],
)
def test_a_fallback_under_any_name(job, flags, is_found):
    job.script(f"docker run {flags} img pytest", runner="gpu-pod")
    assert job.hinted == ["all-gpus-exposed"] * is_found


WAIT = f"def wait():\n while int({QUERY}) < 9000:\n  time.sleep(5)\n"


@pytest.mark.parametrize(
    "dispatch",
    [
        "sub.add_parser('take')\nsub.add_parser('show')\nif args.verb == 'take':\n wait()",
        "sub.add_parser('take').set_defaults(act=wait)\nsub.add_parser('show')",
        "p = sub.add_parser('take')\np.set_defaults(act=wait)\np = sub.add_parser('show')",
    ],
)
@pytest.mark.parametrize(("verb", "is_found"), [("take", True), ("show", False), ("$VERB", True)])
def test_only_the_subcommand_that_is_called_counts(job, dispatch, verb, is_found):
    job.write({"tool.py": WAIT + "sub = parser.add_subparsers()\n" + dispatch})
    assert job.script(f"python tool.py {verb}").rules == ["adhoc-allocator"] * is_found


@pytest.mark.parametrize(("call", "is_found"), [("wait()", False), ("helper.wait()", True)])
def test_a_scripts_own_function_hides_a_helpers(job, call, is_found):
    job.write({"helper.py": WAIT, "tool.py": f"import helper\ndef wait():\n pass\n{call}"})
    assert job.script("python tool.py").rules == ["adhoc-allocator"] * is_found


@pytest.mark.parametrize(
    ("move", "is_found"),
    [
        ("cd /__w/app/app", True),
        ("cd /home/runner/work/app/app", True),
        ("cp -a . /scratch/src; cd /scratch/src", True),
        ('rsync -a "$GITHUB_WORKSPACE/" /scratch/src; cd /scratch/src', True),
        ("T=$(mktemp -d); cp -r ./* $T; cd $T", True),
        ("cd /__w/app/other", False),
        ("cp -r docs /scratch/src; cd /scratch/src", False),
    ],
)
def test_the_project_under_another_path(job, move, is_found):
    job.write({"t.sh": "CUDA_VISIBLE_DEVICES=3 pytest"})
    assert job.script(f"{move}\nbash t.sh").rules == ["adhoc-allocator"] * is_found


@pytest.mark.parametrize(
    ("step", "is_unknown"),
    [
        ("run: . /opt/site/pick-free-gpu.sh", True),
        ("run: gpu-lease true", True),
        ("uses: ./reserve", True),
        ("run: export CUDA_VISIBLE_DEVICES=$(python -m site_tools | tail -1)", True),
        ("run: export CUDA_VISIBLE_DEVICES=$(python /opt/best.py)", True),
        ("run: export ARCH=$(python /opt/best.py)", False),
        ("run: . /opt/site/select_gpu_arch.sh", False),
        ("uses: ./greet", False),
    ],
)
def test_a_tool_that_cannot_be_read_may_hand_out_gpus(job, step, is_unknown):
    action = "runs: {using: node20, main: index.js}\ndescription: "
    job.write({"reserve/action.yml": action + "Takes GPUs", "greet/action.yml": action + "Hello"})
    job.steps(f"- {step}\n- run: torchrun t.py")
    assert (job.listed["allocation"] == "unknown") is is_unknown
    assert job.rules == ["queue-bypassed"] * (not is_unknown)


@pytest.mark.parametrize(
    "command",
    [
        "python -c 'import torch; torch.ones(9).cuda()'",
        "python -c 'import runpy; runpy.run_module(NAME)'",
        "bash /opt/build_and_test.sh",
    ],
)
def test_what_is_more_than_a_chore(job, command):
    assert "queue-bypassed" in job.script(f"docker run --gpus all img {command}").rules
