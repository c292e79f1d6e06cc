"""The help of the rules about Celery."""

from tests.routing.shop import APP, service, shop
from tests.rules.help.harness import HelpCase, assert_help_works, over

ROUTED = f'{APP}app.conf.task_routes = {{"shop.tasks.paint": "gpu"}}\n'
TASK = "@app.task\ndef paint(): ...\n"
RENAMED = TASK.replace("task", 'task(name="paint_canvas")')
LOAD = "torch.zeros(1).cuda()\n"
HOOK = "from celery.signals import worker_process_init\n@worker_process_init.connect\n"


def add_flags(at):
    return lambda advice: advice.replace(" worker", f" worker {advice.quoted[at]}")


CASES = [
    HelpCase("queue-not-consumed", shop(ROUTED + TASK, service()), add_flags(1)),
    HelpCase(
        "queue-not-consumed",
        shop(ROUTED + TASK, service("-Q celery,gpu -X gpu")),
        lambda advice: advice.says("take `gpu` out of the `-X`").replace(" -X gpu", ""),
    ),
    HelpCase(
        "queue-not-consumed",
        shop(ROUTED + TASK, service()) | {"Dockerfile": "FROM python:3.12-slim\nCOPY . .\n"},
        lambda advice: advice.says("add a worker").append(
            service("-Q gpu", name="other").replace("image: acme/shop", "build: .")
        ),
    ),
    HelpCase(
        "route-matches-no-task",
        shop(ROUTED + RENAMED, service("-Q gpu", "gpus: all"), service(name="clerk")),
        lambda advice: advice.replace("shop.tasks.paint", advice.quoted[0]),
    ),
    HelpCase(
        "cuda-before-fork",
        shop(f"import torch\n{APP}{LOAD}", service("", "gpus: all")),
        add_flags(0),
    ),
    HelpCase(
        "cuda-before-fork",
        shop(f"import torch\n{APP}{LOAD}", service("", "gpus: all")),
        lambda advice: advice.says("in `worker_process_init`").replace(
            LOAD, f"{HOOK}def load(**_): {LOAD}", "shop/tasks.py"
        ),
    ),
]


@over(CASES)
def test_the_help_mends_the_fault(project, case):
    assert_help_works(project, case)
