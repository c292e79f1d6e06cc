"""Compares what labelcheck says of generated projects with what real Celery does with them."""

import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

import celery
import celery.signals
import pytest
from celery.app.defaults import _TO_OLD_KEY
from celery.bin.celery import celery as celery_command

from labelcheck.data import load_data
from labelcheck.project import Project
from labelcheck.routing.code import ProjectCode
from labelcheck.routing.decisions import forking_pool, routed_queue
from labelcheck.unknowns import is_known

TABLE = load_data("celery")
QUEUES = ("gpu", "cpu", "io", "celery")
TORCH = """import sys
class cuda:
    def init(): sys.record("cuda")
"""


def ask(root, cases, starts=False):
    """Write each case's files, and yield the case, labelcheck's worker and Celery's answer."""
    questions = []
    for number, (files, words, variables) in enumerate(cases):
        folder = root / str(number)
        service = {"image": "a", "command": ["celery", *words], "environment": variables}
        compose = json.dumps({"services": {"a": service | {"gpus": "all"}}})
        for name, text in {**files, "compose.yaml": compose}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        questions.append(
            {"folder": str(folder), "words": words, "variables": variables, "starts": starts}
        )
    (root / "torch.py").write_text(TORCH)
    program = [sys.executable, "-P", Path(__file__).with_name("real_celery.py")]
    done = subprocess.run(
        program, input=json.dumps(questions), text=True, capture_output=True, check=True,
        env={"PYTHONPATH": str(root), "PYTHONDONTWRITEBYTECODE": "1"},
    )  # fmt: skip
    for case, question, answer in zip(cases, questions, json.loads(done.stdout), strict=True):
        assert "error" not in answer, f"{answer['error']}\n{case}"
        yield case, Project.load(Path(question["folder"])), answer


def routes(draw):
    keys = [
        *map(repr, ("shop.tasks.a", "shop.tasks.b", "shop.more.c", "tasks.a", "own", "shop.own")),
        *map(repr, ("shop.tasks.*", "shop.*", "*.c", "*", "shop.tasks.?", "shop.*.[ab]")),
        *(f"re.compile({each!r})" for each in (r"shop\.t", "tasks", r"(own|shop\.more)")),
    ]

    def entries():
        for key in draw.sample(keys, draw.randint(1, 4)):
            queue = draw.choice(QUEUES)
            yield key, draw.choice([repr(queue), f"{{'queue': {queue!r}}}", "{'priority': 3}"])

    def table():
        return "{" + ", ".join(f"{key}: {value}" for key, value in entries()) + "}"

    pairs = ", ".join(f"({key}, {value})" for key, value in entries())
    return draw.choice([table(), table(), f"[{table()}, {table()}]", f"([{pairs}],)"])


def configured(draw):
    """Return the files of an app whose settings are given in one of the usual ways."""
    declared = draw.sample(QUEUES, 2)
    choices = {
        "task_routes": routes(draw),
        "task_default_queue": repr(draw.choice(QUEUES)),
        "task_queues": draw.choice(
            [
                f"[Queue(name, routing_key=name) for name in {declared}]",
                f"(Queue({declared[0]!r}), Queue(name={declared[1]!r}))",
                repr({name: {} for name in declared}),
            ]
        ),
        "worker_pool": repr(draw.choice(["solo", "threads", "prefork"])),
    }
    settings = {name: value for name, value in choices.items() if draw.random() < 0.6}
    settings[draw.choice(["imports", "include"])] = "['shop.tasks']"
    spelling, namespace = draw.choice(
        [
            (str, ""),
            (str, ""),
            (TABLE["settings"].get, ""),
            (lambda name: f"CELERY_{name.upper()}", ", namespace='CELERY'"),
        ]
    )
    lines = [f"{spelling(name)} = {value}" for name, value in settings.items()]
    head, app = "import re\nfrom kombu import Queue\n", "app = Celery('shop')\n"
    ways = [
        f"{app}app.config_from_object('shop.conf'{namespace})",
        f"from . import conf\n{app}app.config_from_object(conf{namespace})",
        f"class Conf:\n    {'; '.join(lines)}\n{app}app.config_from_object(Conf{namespace})",
        f"app = Celery('shop', config_source='shop.conf'{namespace})",
        f"{app}app.conf.update({', '.join(lines)})",
        f"{app}options = dict({', '.join(lines)})\napp.conf.update(**options)",
        app + "\n".join(f"app.conf.{line}" for line in lines),
        f"def new():\n    {app}    app.conf.update({', '.join(lines)})\n    return app\napp=new()",
    ]
    way = draw.choice(ways[:4] if namespace else ways)
    files = {"shop/celery.py": f"{head}from celery import Celery\n{way}\n"}
    return files | (
        {"shop/conf.py": head + "\n".join(lines)} if way in ways[:2] + ways[3:4] else {}
    )


def tasks(draw, functions, names):
    text = "from celery import Task, shared_task\nfrom shop.celery import app\n"
    text += "class Heavy(Task):\n    queue = 'heavy'\n"
    for function in functions:
        options = [f"name={names.pop()}"] * (draw.random() < 0.5)
        options += draw.choice([[], [], [], ["queue='io'"], ["base=Heavy"]])
        maker = draw.choice(["app.task", "shared_task"])
        text += (
            f"@{maker}{f'({chr(44).join(options)})' if options else ''}\ndef {function}(): ...\n"
        )
    return text


def command(draw):
    words = [*draw.choice([["-A", "shop"], ["--app=shop.celery"], ["-A", "shop.celery:app"]])]
    words += ["worker"]
    variables = {}
    for _ in range(draw.randint(0, 4)):
        some = draw.choice([",", ",", ", "]).join(draw.sample(QUEUES, draw.randint(1, 2)))
        pool = draw.choice(["solo", "threads", "prefork"])
        words += draw.choice(
            [
                *(["-Q", some], [f"-Q{some}"], [f"--queues={some}"], ["-EQ", some], ["-X", some]),
                *(["-P", pool], [f"--pool={pool}"], ["-c", "1"], ["-Ofair"], ["--without-mingle"]),
            ]
        )
    for name, value in (("QUEUES", "io,gpu"), ("POOL", "solo"), ("EXCLUDE_QUEUES", "gpu")):
        if draw.random() < 0.2:
            variables[f"CELERY_WORKER_{name}"] = value
    return words, variables


def generated(seed):
    draw = random.Random(seed)
    names = draw.sample(["'own'", "'shop.own'", "'tasks.a'", "f'{__name__}.z'"], 4)
    files = configured(draw) | {
        "shop/__init__.py": "",
        "shop/tasks.py": "from . import more\n" + tasks(draw, "ab", names),
        "shop/more/__init__.py": tasks(draw, "c", names),
    }
    return files, *command(draw)


def test_queues_pools_names_and_routes_agree_with_celery(tmp_path):
    for case, project, real in ask(tmp_path, list(map(generated, range(120)))):
        [worker] = project.routing.workers
        shown = f"{shlex.join(case[1])} {case[2]}\n" + "\n".join(case[0].values())
        assert worker.app, shown
        assert sorted(worker.names) == real["queues"], shown
        assert bool(forking_pool(worker.command, worker.app)) == real["forks"], shown
        found = {}
        code = ProjectCode(project.compose.files, project.units.run)
        for task, _, _ in code.tasks(worker.command, worker.app):
            queue = task.queue or routed_queue(worker.app, task.name.text)[0]
            assert is_known(queue.text) and not queue.is_doubtful, shown
            found[task.function] = [task.name.text, queue.text]
        assert found == real["tasks"], shown


START = "torch.cuda.init()"
PLACEMENTS = [
    START,
    f"def load(): {START}\nload()",
    f"def load(): {START}",
    f"if __name__ == '__main__': {START}",
    f"class Model:\n    weights = {START}",
    f"@app.task\ndef a(): {START}",
    f"class Base(Task):\n    def __init__(self): {START}\n@app.task(base=Base)\ndef a(): ...",
    f"class B(Task):\n    @property\n    def m(self): {START}\n@app.task(base=B)\ndef a(): ...",
    f"class A(Task):\n    name = 'a'\n    def __init__(self): {START}\napp.register_task(A())",
    f"def load(**_): {START}\nsignals.worker_init.connect(load)",
    f"def load(**_): {START}\nsignals.worker_process_init.connect(load)",
    f"import multiprocessing\nmultiprocessing.set_start_method('spawn', force=True)\n{START}",
    f"async def load(): {START}\nload().close()",
    f"def load():\n    {START}\n    yield\nload()",
    "from shop.models import unused",
    "def a():\n    import shop.models",
    "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import shop.models",
    "app.conf.imports = ['shop.models']",
    "app.autodiscover_tasks(['shop'], related_name='models')",
    *(
        f"@signals.{name}.connect\ndef load(**_): {START}"
        for name in celery.signals.__all__
        if name.startswith(("worker_", "celeryd_", "import_")) or "setup" in name
        if name != "worker_ready"  # The comparison itself ends there.
    ),
]


def test_cuda_starts_before_the_fork_exactly_where_it_does_in_celery(tmp_path):
    head = "import torch\nfrom celery import Celery, Task, signals\napp = Celery('shop')\n"
    models = f"import torch\nunused = {START}\n"
    words = ["-A", "shop.tasks", "worker", "-c", "1", "--without-mingle", "--without-gossip"]
    cases = [({"shop/tasks.py": head + e, "shop/models.py": models}, words, {}) for e in PLACEMENTS]
    ours, theirs = {}, {}
    for text, (_, project, real) in zip(PLACEMENTS, ask(tmp_path, cases, starts=True), strict=True):
        start = project.routing.workers[0].cuda_start
        ours[text] = bool(start and not start.is_doubtful)
        theirs[text] = "cuda" in real["events"][: real["events"].index("fork")]
    assert ours == theirs
    assert set(theirs.values()) == {True, False}


def test_the_flags_without_a_value_are_those_of_celery():
    options = (*celery_command.params, *celery_command.commands["worker"].params)
    flags = {flag: each.is_flag for each in options for flag in each.opts}
    assert {flag for flag, is_bare in flags.items() if is_bare} <= set(
        TABLE["command"]["bare"].split()
    )
    assert not any(flags.get(each) is False for each in TABLE["command"]["bare"].split())


@pytest.mark.parametrize("setting", sorted(TABLE["settings"].keys() & _TO_OLD_KEY.keys()))
def test_each_old_name_of_a_setting_is_that_of_celery(setting):
    assert TABLE["settings"][setting] == _TO_OLD_KEY[setting]
