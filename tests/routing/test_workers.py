"""Finding the Celery workers that a container starts, and their queues."""

import pytest

from tests.routing.shop import APP, compose, outcome, queues, service, shop

DOCKERFILE = "FROM python:3.12\nWORKDIR /app\nRUN pip install celery\nCOPY . .\n"
ROUTED = f'{APP}app.conf.task_routes = {{"shop.tasks.paint": "gpu"}}\n@app.task\ndef paint(): ...\n'
GIVEN = "sys.argv if 'worker' in sys.argv else ['worker'] + sys.argv[1:]"
WORKER = "celery -A shop.tasks worker"


def built(command, *settings, name="painter"):
    return service("", *settings, name=name, command=command).replace(
        "image: acme/shop", "build: ."
    )


def write(project, *services, **files):
    named = {name.replace("_", "."): text for name, text in files.items()}
    return project.write({**shop(ROUTED, *services), "Dockerfile": DOCKERFILE, **named})


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (f"{WORKER} -Q gpu", {}),
        ("python -m celery --app=shop.tasks worker --queues=gpu", {}),
        ("celery worker -A shop.tasks -Q gpu", {}),
        (f"uv run {WORKER} -Qgpu", {}),
        (f"watchmedo auto-restart -d . -- {WORKER} -Q gpu", {}),
        (f"sh -c 'sleep 5 && exec {WORKER} -Q gpu'", {}),
        ("bash start.sh gpu", {"start_sh": f'exec {WORKER} -Q "$1"\n'}),
        ("supervisord -c s.conf", {"s_conf": f"[program:a]\ncommand={WORKER} -Q gpu ; note\n"}),
        (
            "python run.py",
            {"run_py": "from shop.tasks import app\napp.worker_main(['worker', '-Qgpu'])"},
        ),
        (
            "python run.py -Q gpu",
            {"run_py": f"import sys, other\nother.app.worker_main({GIVEN})"},
        ),
        (
            "python run.py -Q gpu",
            {"run_py": "import sys, other\nother.app.worker_main(['worker'] + sys.argv[1:])"},
        ),
        (
            "python run.py -Q gpu",
            {"run_py": f"import subprocess, sys\nsubprocess.run({WORKER.split()} + sys.argv[1:])"},
        ),
        ("python run.py", {"run_py": f"import os\nos.system('{WORKER} -Q gpu')"}),
    ],
)
def test_a_worker_is_found_however_it_is_started(project, command, files):
    write(project, built(command), **files)
    assert queues(project) == {"painter": ["gpu"]}
    assert outcome(project) == []


def test_a_default_command_and_its_variable_give_the_queues(project):
    write(project, built("", "environment: {QUEUE: io}"))
    project.write({"Dockerfile": f"{DOCKERFILE}CMD {WORKER} -Q $QUEUE\n"})
    assert queues(project) == {"painter": ["io"]}


def test_an_app_is_found_in_a_package_without_an_init_file(project):
    code = f"{APP}app.conf.task_default_queue = 'io'\n"
    project.write({"shop/celery.py": code})
    project.write({"compose.yaml": compose(service(command="celery -A shop worker"))})
    assert queues(project) == {"painter": ["io"]}


@pytest.mark.parametrize(
    ("other", "files", "why"),
    [
        (service("-Q $QUEUES", name="other"), {}, "do not settle the queues in its command"),
        (service(name="other", command="celery -A plugin worker"), {}, "`plugin` was not found"),
        (service(name="gpu-worker", command=""), {}, "named like a worker"),
        (built("supervisord", name="other"), {}, "`supervisord` may start"),
        (
            built("python run.py", name="other"),
            {"run_py": "from celery.bin import worker\nworker.main()"},
            "`python run.py` may start",
        ),
        (
            service(name="other", command="celery -A late worker"),
            {"late_py": f"{APP}def later(sender): ...\napp.on_configure.connect(later)"},
            "do not settle the queues in its app's settings",
        ),
    ],
)
def test_a_worker_with_unknown_queues_is_named_and_silences_the_rule(project, other, files, why):
    write(project, service(), other, **files)
    assert outcome(project) == []
    listing = project.run("workloads")
    assert why in " ".join((listing.out + listing.err).split())


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("python run.py", {"run_py": "from celery.bin import worker\nworker.main()"}),
        ("supervisord -c s.conf", {"s_conf": f'[program:a]\ncommand="{WORKER}"\n'}),
        ("supervisord -c s.conf", {"s_conf": "[include]\nfiles = *.ini\n"}),
    ],
)
def test_a_lone_program_that_is_not_followed_is_named(project, command, files):
    write(project, built(command), **files)
    listing = project.run("workloads")
    assert "may start a Celery worker" in " ".join((listing.out + listing.err).split())


@pytest.mark.parametrize("command", ["uvicorn api:app", "rq worker", "celery -A shop.tasks flower"])
def test_a_container_that_runs_something_else_is_no_worker(project, command):
    write(project, service(), built(command, name="other-worker"))
    assert len(outcome(project)) == 1


def test_a_kubernetes_worker_takes_its_queues_from_its_variables(project):
    project.write(
        {
            "shop/tasks.py": ROUTED,
            "deploy/painter.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata: {name: painter}
spec:
  template:
    spec:
      containers:
        - name: painter
          image: acme/shop
          command: [celery]
          args: [-A, shop.tasks, worker, -Q, $(QUEUES)]
          env: [{name: QUEUES, value: "io,cpu"}]
""",
        }
    )
    assert list(queues(project).values()) == [["cpu", "io"]]
    assert outcome(project) == [
        "no Celery worker here takes the queue `gpu`, to which task `shop.tasks.paint` goes"
    ]


SHARED = "from celery import shared_task\n@shared_task\ndef paint(): ...\n"
ROUTES = "app.conf.task_routes = {'*.paint': 'gpu'}\n"
DJANGO = """import os
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
"""
SETTINGS = """import os, sys
sys.path.append(os.path.join(os.path.dirname(os.path.dirname(__file__)), "apps"))
INSTALLED_APPS = ["art.apps.ArtConfig"]
CELERY_TASK_ROUTES = {"art.tasks.paint": {"queue": "gpu"}}
"""


@pytest.mark.parametrize(
    ("code", "files", "name"),
    [
        (DJANGO, {"shop/settings.py": SETTINGS, "apps/art/tasks.py": SHARED}, "art.tasks.paint"),
        (f"{ROUTES}app.autodiscover_tasks(['art'])", {"art/__init__.py": SHARED}, "art.paint"),
        (f"{ROUTES}import art", {"lib/art.py": SHARED}, "art.paint"),
        (
            f"{ROUTES}import plugins\nplugins.load_all()",
            {"art.py": "from shop.tasks import app\n@app.task\ndef paint(): ..."},
            "art.paint",
        ),
    ],
)
def test_a_task_is_found_and_named_however_it_is_imported(project, code, files, name):
    write(project, built(WORKER, "environment: {PYTHONPATH: /app/lib}"))
    project.write({"shop/tasks.py": APP + code, **files})
    assert outcome(project) == [
        f"no Celery worker here takes the queue `gpu`, to which task `{name}` goes"
    ]


def test_a_command_that_an_entry_script_passes_on_is_shown_where_it_is_written(project):
    write(project, built(WORKER, "entrypoint: [sh, entry.sh]"), entry_sh='exec "$@"\n')
    [finding] = project.json("check", "--select", "queue-not-consumed")["findings"]
    assert [each["path"] for each in finding["related"]] == ["shop/tasks.py", "compose.yaml"]
