"""A small project with Celery workers."""

APP = 'from celery import Celery\napp = Celery("shop")\n'
RULES = "queue-not-consumed,route-matches-no-task,cuda-before-fork"


def service(flags="", *settings, name="painter", command="celery -A shop.tasks worker"):
    lines = ("image: acme/shop", *([f"command: {command} {flags}"] if command else []), *settings)
    return f"  {name}:\n" + "".join(f"    {line}\n" for line in lines)


def compose(*services):
    return "services:\n" + "".join(services)


def shop(code, *services):
    return {"shop/tasks.py": code, "compose.yaml": compose(*services)}


def outcome(project):
    """Each finding of the rules about Celery as its message, and each hint as "hint: message"."""
    document = project.json("check", "--select", RULES)
    hints = (f"hint: {each['message']}" for each in document["hints"])
    return [*(each["message"] for each in document["findings"]), *hints]


def queues(project):
    """The queues of each workload, by its name."""
    return {each["name"]: each["queues"] for each in project.json("workloads")["workloads"]}
