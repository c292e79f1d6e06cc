"""tox keeps a visible list from its commands, unless its configuration passes it."""

import pytest

from labelcheck.project import Project

WORKFLOW = ".github/workflows/ci.yml"
SHARED = "runners.gpu-host = { gpus = 4, slots = 4 }"
TESTS = "[testenv]\ncommands = pytest tests\n"
TOML = '[env_run_base]\ncommands = [["pytest", "tests"]]\n'
PASSING = f"{TESTS}passenv = CUDA_VISIBLE_DEVICES\n"

# Each is a file, its text, and whether `tox -e py-cuda` runs without CUDA_VISIBLE_DEVICES.
CONFIGURATIONS = [
    ("tox.ini", TESTS, True),
    ("tox.ini", PASSING, False),
    ("tox.ini", f"{TESTS}PassEnv = CUDA_VISIBLE_DEVICES", False),
    ("tox.ini", f"{TESTS}pass_env = HOME, cuda_*", False),
    ("tox.ini", f"{TESTS}passenv =\n  HOME\n  # CUDA_VISIBLE_DEVICES\n  CUDA_HOME", True),
    ("tox.ini", f"{TESTS}passenv = *", False),
    ("tox.ini", f"{TESTS}pass_env = *\ndisallow_pass_env = *_DEVICE*", True),
    ("tox.ini", f"{TESTS}setenv = CUDA_VISIBLE_DEVICES = {{env:CUDA_VISIBLE_DEVICES:}}", False),
    ("tox.ini", f"{PASSING}[testenv:py-cuda]\ndeps =", False),
    ("tox.ini", f"{PASSING}[testenv:py-{{cuda,rocm}}]\npassenv = HOME", True),
    ("tox.ini", f"{PASSING}[testenv:py-cuda]\npassenv =\n  HOME\n  {{[testenv]passenv}}", False),
    ("tox.ini", f"{TESTS}[gpu]\npassenv = CUDA_*\n[testenv:py-cuda]\nbase = gpu,testenv", False),
    ("tox.ini", f"{TESTS}passenv =\n  py-{{cuda,rocm}}: CUDA_VISIBLE_DEVICES", False),
    ("tox.ini", f"{TESTS}passenv =\n  cuda: HOME\n  !cuda: CUDA_VISIBLE_DEVICES", True),
    ("setup.cfg", f"[tox:tox]\nenvlist = py-cuda\n{TESTS}", True),
    ("pyproject.toml", f'[tool.tox]\nlegacy_tox_ini = """\n{TESTS}"""', True),
    ("pyproject.toml", f'[tool.tox]\nlegacy_tox_ini = """\n{PASSING}"""', False),
    ("pyproject.toml", '[tool.tox.env.py-cuda]\ncommands = [["pytest"]]', True),
    ("tox.toml", f'{TOML}[env.py-cuda]\npass_env = ["HOME"]', True),
    ("tox.toml", f'{TOML}pass_env = ["CUDA_*"]\n[env.py-cuda]\ndeps = []', False),
]


def check(project, script, files, config=SHARED, keys=""):
    job = f"    runs-on: gpu-host\n    {keys}\n    steps:\n      - run: |\n          {script}\n"
    project.write({WORKFLOW: f"on: push\njobs:\n  test:\n{job}", "labelcheck.toml": config} | files)
    return project.json("check")


def dropped(document, kind="findings"):
    return [each for each in document[kind] if each["rule"] == "gpus-not-passed"]


@pytest.mark.parametrize(("path", "text", "is_dropped"), CONFIGURATIONS)
def test_what_a_configuration_passes(project, path, text, is_dropped):
    assert len(dropped(check(project, "tox -e py-cuda", {path: text}))) == is_dropped


@pytest.mark.parametrize(
    ("script", "is_dropped"),
    [
        ("python3 -m tox run -e lint,gpu -- -k fast", True),
        ("uvx --with tox-uv tox -egpu", True),
        ("TOXENV=gpu tox", True),
        ("cd ci && tox -c .. -e gpu", True),
        ("tox", True),
        ("tox -e lint", False),
        ("tox -e test-cpu", False),
        ("tox -e sound", False),
        ('tox -e "$SUITE"', False),
        ("tox -e gpu --notest", False),
        ("tox list", False),
        ("tox -e gpu -x testenv.pass_env+=CUDA_VISIBLE_DEVICES", False),
        ("TOX_TESTENV_PASSENV='CUDA_*' tox -e gpu", False),
        ("CUDA_VISIBLE_DEVICES= tox -e gpu", False),
        ("docker run --gpus 1 -v $PWD:/src -w /src image tox -e gpu", False),
    ],
)
def test_which_environments_a_call_runs(project, script, is_dropped):
    others = "[testenv:lint]\ncommands = ruff check tests\n[testenv:sound]\npassenv = HIP_*\n"
    files = {"tox.ini": f"[tox]\nenvlist = lint, gpu\n{TESTS}{others}", "ci/README": ""}
    assert len(dropped(check(project, script, files))) == is_dropped


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"setup.cfg": TESTS},
        {"tox.ini": TESTS, "toxfile.py": ""},
        {"tox.ini": f"{TESTS}setenv = file|.env"},
        {"tox.ini": f"{TESTS}passenv = {{env:PASSED}}"},
        {"tox.toml": f'{TOML}pass_env = [{{ replace = "ref", of = ["a", "b"] }}]'},
    ],
)
def test_a_configuration_that_is_not_settled_is_not_reported(project, files):
    document = check(project, "tox -e gpu", files)
    assert document["findings"] + document["hints"] == []


def test_a_configuration_that_does_not_parse_leaves_the_job_unjudged(project):
    assert not dropped(check(project, "tox -e gpu", {"tox.toml": "[env"}))
    [job] = Project.load(project.root).workflows.jobs
    assert (job.is_judged, job.why_unjudged.span.path) == (False, "tox.toml")


def test_references_in_a_circle_and_an_exploding_name_end(project):
    text = f"{TESTS}passenv = {{[testenv]passenv}}\n[testenv:{'{a,b}' * 60}]\ndeps = x"
    assert dropped(check(project, "tox -e gpu", {"tox.ini": text}))


def test_the_finding_points_at_the_list_and_its_help_cures_it(project):
    text = f"{TESTS}passenv = HOME"
    (finding,) = dropped(check(project, "tox -e gpu", {"tox.ini": text}))
    assert finding["severity"] == "warning"
    assert [(note["path"], note["line"]) for note in finding["related"]] == [("tox.ini", 3)]
    assert "add `CUDA_VISIBLE_DEVICES` to `pass_env`" in project.run("check").out
    assert not dropped(check(project, "tox -e gpu", {"tox.ini": f"{text}, CUDA_VISIBLE_DEVICES"}))


def test_a_grant_of_the_queue_is_lost_even_if_another_list_is_passed(project):
    task = "python3 ci/gpu_task_queue.py --task 2 a 'CUDA_VISIBLE_DEVICES=$GPU_DEVICES tox -e gpu'"
    files = {"tox.ini": f"{TESTS}passenv = HIP_*", "ci/gpu_task_queue.py": ""}
    assert [each["severity"] for each in dropped(check(project, task, files))] == ["error"]


@pytest.mark.parametrize(
    ("entry", "hints"), [("gpus = 4", 1), ("shared = false", 0), ("gpus = 0", 0)]
)
def test_it_is_a_hint_until_the_host_is_declared_shared(project, entry, hints):
    document = check(project, "tox -e gpu", {"tox.ini": TESTS}, f"runners.gpu-host.{entry}")
    assert (len(dropped(document)), len(dropped(document, "hints"))) == (0, hints)


@pytest.mark.parametrize(
    ("options", "rules"),
    [
        ("--gpus all", {"all-gpus-exposed"}),
        ("--device /dev/kfd --device /dev/dri", {"all-gpus-exposed"}),
        ("--gpus all -e CUDA_VISIBLE_DEVICES", set()),
        ("--gpus all --env-file /etc/isolation", set()),
        ("--init", {"container-without-gpu"}),
    ],
)
def test_a_jobs_own_container_gets_all_gpus_or_none(project, options, rules):
    config = "runners.gpu-host = { gpus = 4, slots = 4, gpus_by_default = false }"
    keys = f"container: {{image: acme/dev, options: {options}}}"
    document = check(project, "nvidia-smi; tox -e gpu", {"tox.ini": PASSING}, config, keys)
    assert {each["rule"] for each in document["findings"]} - {"queue-bypassed"} == rules
