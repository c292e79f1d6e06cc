"""When the rules about Celery give a finding, a hint, or nothing."""

import pytest

from tests.routing.shop import APP, compose, outcome, service, shop

TASK = "@app.task\ndef paint(): ...\n"
OTHER = "@app.task\ndef frame(): ...\ndef order(): frame.delay()\n"
ROUTE = 'app.conf.task_routes = {"shop.tasks.paint": "gpu"}\n'
BROKER = "  broker:\n    image: redis:7\n"


def certainty(project):
    return ["hint" if each.startswith("hint") else "finding" for each in outcome(project)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (ROUTE + TASK, ["finding"]),
        (TASK.replace("task", "task(queue='gpu')"), ["finding"]),
        (f"{TASK}def a(): paint.apply_async(queue='gpu')", ["finding"]),
        (f"{TASK}def a(): paint.s().set(queue='gpu').delay()", ["finding"]),
        (f"{TASK}def a(queue): paint.apply_async(queue=queue)", []),
        (f"{ROUTE}{TASK}def a(): paint.apply_async(queue='celery')", []),
        (f"{ROUTE}{TASK}app.conf.task_always_eager = True", []),
        (f"{ROUTE}{TASK}def a(): app.control.add_consumer('gpu')", []),
        (f"{TASK}app.conf.task_routes = [lambda *a, **k: None, {{'*': 'gpu'}}]", []),
        ("import os\n" + ROUTE.replace('"gpu"', 'os.getenv("Q", "gpu")') + TASK, ["hint"]),
        (f"{TASK}def a(use_gpu):\n  if use_gpu: paint.apply_async(queue='gpu')", ["hint"]),
        (f"{ROUTE}{TASK}{OTHER}# paint.delay()", ["hint"]),
        (f"{ROUTE}{TASK}{OTHER}HANDLERS = {{'oil': paint}}", ["finding"]),
        (f"{ROUTE}{TASK}{OTHER}NAME = 'shop.tasks.paint'", ["finding"]),
    ],
)
def test_work_for_a_queue_that_no_worker_takes(project, code, expected):
    assert certainty(project.write(shop(APP + code, service()))) == expected


def test_the_default_queue_needs_a_worker_only_if_a_task_is_sent_there(project):
    assert certainty(project.write(shop(APP + TASK, service("-Q gpu")))) == []
    assert certainty(project.write(shop(APP + OTHER, service("-Q gpu")))) == ["finding"]


@pytest.mark.parametrize(
    ("name", "command", "expected"),
    [
        ("api", "uvicorn shop.api:app", ["hint"]),
        ("clock", "celery -A shop.tasks beat", ["finding"]),
    ],
)
def test_an_unsent_task_is_a_hint_if_the_project_builds_the_client(
    project, name, command, expected
):
    files = shop(APP + ROUTE + TASK, service(), service(name=name, command=command))
    files["compose.yaml"] = files["compose.yaml"].replace("image: acme/shop", "build: .")
    files["Dockerfile"] = "FROM python:3.12\nWORKDIR /app\nCOPY . .\n"
    assert certainty(project.write(files)) == expected


def test_a_schedule_sends_its_tasks_only_where_beat_runs(project):
    code = APP + TASK + "app.conf.beat_schedule = {1: {'task': 'shop.tasks.paint', 'schedule': 5}}"
    assert certainty(project.write(shop(code, service("-Q gpu")))) == []
    assert certainty(project.write(shop(code, service("-Q gpu -B")))) == ["finding"]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("compose.gpu.yaml", compose(service("-Q gpu", name="other")), []),
        ("remote/compose.yaml", compose(service("-Q gpu", name="other")), []),
        ("prod/compose.yaml", compose(service("-Q gpu,celery"), BROKER), ["finding"]),
        ("compose.override.yml_example", f"# {service('-Q gpu')}", ["hint"]),
        ("README.md", "On the GPU host, run `celery -A shop.tasks worker -Q gpu`.", ["hint"]),
    ],
)
def test_a_worker_elsewhere_counts_if_it_may_share_the_broker(project, path, text, expected):
    project.write(shop(APP + ROUTE + TASK, service(), BROKER) | {path: text})
    assert certainty(project) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("torch.zeros(1).cuda()", "error"),
        ("torch.zeros(1).to('cuda' if torch.cuda.is_available() else 'cpu')", "error"),
        ("try:\n  torch.cuda.init()\nexcept RuntimeError:\n  pass", "error"),
        ("transformers.AutoModel.from_pretrained('a', device_map='auto')", "error"),
        ("HAS_GPU = torch.cuda.is_available()", "warning"),
        ("whisper.load_model('base')", "warning"),
        ("transformers.pipeline('ner', device=0)", "warning"),
        ("transformers.pipeline('ner')", "hint"),
        ("whisper.load_model('base', device=other.pick())", "hint"),
        ("torch.zeros(1).to(os.getenv('DEVICE', 'cuda'))", "hint"),
        ("if other.ready(): torch.cuda.init()", "hint"),
        ("from surya.detection import Predictor", "hint"),
        ("whisper.load_model('base', 'cpu')", None),
        ("transformers.pipeline('ner', device=-1)", None),
        ("DEVICE = torch.device('cuda')", None),
        ("COUNT = torch.cuda.device_count()", None),
        ("def a(): import surya", None),
        ("os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'\ntorch.cuda.is_available()", None),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''\nwhisper.load_model('base')", None),
    ],
)
def test_what_starts_cuda(project, code, expected):
    code = f"import os, other, torch, transformers, whisper\n{APP}{code}\n"
    project.write(shop(code, service("", "gpus: all")))
    document = project.json("check", "--select", "cuda-before-fork")
    found = [each["severity"] for each in document["findings"]] + ["hint"] * len(document["hints"])
    assert found == ([expected] if expected else [])


@pytest.mark.parametrize(
    "worker",
    [
        service(),
        service("-P threads", "gpus: all"),
        service("", "gpus: all", "environment: {CELERY_WORKER_POOL: solo}"),
        service("", "gpus: all", "environment: {CUDA_VISIBLE_DEVICES: '-1'}"),
    ],
)
def test_cuda_may_start_early_without_a_gpu_or_a_fork(project, worker):
    assert outcome(project.write(shop(f"import torch\n{APP}torch.cuda.init()", worker))) == []


def test_a_gpu_image_is_judged_by_its_default_command_unless_a_workload_runs_it(project):
    dockerfile = "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\nWORKDIR /app\nCOPY . .\n"
    project.write(
        {
            "Dockerfile": f"{dockerfile}CMD celery -A shop.tasks worker\n",
            "shop/tasks.py": f"import torch\n{APP}{ROUTE}{TASK}torch.cuda.init()",
        }
    )
    assert outcome(project) == [
        "image `Dockerfile` starts CUDA with `torch.cuda.init()` before its pool forks"
    ]
    solo = service("-P solo -Q gpu", "gpus: all").replace("image: acme/shop", "build: .")
    assert outcome(project.write({"compose.yaml": compose(solo)})) == []


@pytest.mark.parametrize(
    ("key", "decorator", "expected"),
    [
        ("shop.tasks.paint", "task(name='oil')", ["finding"]),
        ("shop.tasks.*", "task(name='oil')", ["finding"]),
        ("tasks.paint", "task", ["finding"]),
        ("shop.tasks.paint", "task", []),
        ("oil", "task(name='oil')", []),
        ("shop.tasks.paint", "task(name='oil', queue='gpu')", []),
        ("shop.tasks.removed", "task", []),
    ],
)
def test_a_route_that_misses_its_task(project, key, decorator, expected):
    code = APP + ROUTE.replace("shop.tasks.paint", key) + TASK.replace("task", decorator)
    project.write(shop(code, service("-Q gpu", "gpus: all"), service(name="clerk")))
    assert certainty(project) == expected


def test_an_inline_ignore_covers_a_route(project):
    route = f"# labelcheck: ignore[route-matches-no-task]\n{ROUTE}"
    code = APP + route + TASK.replace("task", "task(name='oil')")
    project.write(shop(code, service("-Q gpu", "gpus: all"), service(name="clerk")))
    assert outcome(project) == []


def test_an_app_that_does_not_parse_is_a_blind_spot(project):
    project.write(shop(f"{APP}def (", service()))
    [spot] = project.json("check")["blind_spots"]
    assert (spot["path"], spot["line"]) == ("shop/tasks.py", 3)


@pytest.mark.parametrize(
    ("other", "paths"),
    [
        (compose(service("-Q io", name="other")), ["compose.yaml"]),
        (compose(service("-Q io", name="other"), "  broker:\n    init: true\n"), ["compose.yaml"]),
        (compose(service("-Q io"), BROKER), ["compose.prod.yaml", "compose.yaml"]),
    ],
)
def test_a_queue_is_reported_once_for_each_place_that_needs_a_change(project, other, paths):
    project.write(shop(APP + ROUTE + TASK, service(), BROKER) | {"compose.prod.yaml": other})
    found = project.json("check", "--select", "queue-not-consumed")["findings"]
    assert [each["path"] for each in found] == paths


def test_a_worker_that_only_starts_containers_needs_no_gpu(project):
    def rules(*settings):
        worker = service("-Q gpu", *settings, name="gpu-worker")
        dockerfile = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\nRUN pip install celery docker\n"
        project.write(shop(APP, worker.replace("image: acme/shop", "build: .")))
        document = project.write({"Dockerfile": dockerfile}).json("check")
        return [each["rule"] for each in (*document["findings"], *document["hints"])]

    assert rules() == ["gpu-not-requested"]
    assert rules("volumes: [/var/run/docker.sock:/var/run/docker.sock]") == []


def test_a_dispatcher_must_take_the_queues_of_the_labelled_workers(project):
    dispatcher = service("-Q cpu", "volumes: [/var/run/docker.sock:/var/run/docker.sock]")
    labelled = 'FROM nvidia/cuda:12.4.1-base-ubuntu22.04\nLABEL isGPUWorker="true"\n'
    project.write(shop(APP, dispatcher) | {"workers/oil/Dockerfile": labelled})
    assert outcome(project) == [
        "no Celery worker here takes the queue `gpu`, to which worker `oil` goes"
    ]


@pytest.mark.parametrize(
    ("flags", "taker", "expected"),
    [
        ("-f compose.yaml \\\n  -f ./compose.demo.yaml", "other", ["hint"]),
        ("-f compose.yaml -f compose.demo.yaml", "demo", ["finding"]),
        ("-f compose.demo.yaml", "other", ["finding"]),
    ],
)
def test_a_whole_file_may_keep_the_workers_of_the_one_before_it(project, flags, taker, expected):
    files = shop(APP + ROUTE + TASK, service("-Q gpu", name=taker), BROKER)
    files["compose.demo.yaml"] = compose(service(name="demo"), BROKER)
    files["deploy.sh"] = f"docker compose {flags} up\n"
    assert certainty(project.write(files)) == expected


@pytest.mark.parametrize(("module", "expected"), [("walls", ["hint"]), ("tasks", ["finding"])])
def test_a_use_of_a_namesake_is_no_use_of_a_task(project, module, expected):
    files = shop(APP + ROUTE + TASK + OTHER, service())
    files["shop/walls.py"] = "from celery import shared_task\n@shared_task\ndef paint(): ...\n"
    files["shop/api.py"] = f"from shop.{module} import paint\nHANDLERS = [paint]\n"
    assert certainty(project.write(files)) == expected
