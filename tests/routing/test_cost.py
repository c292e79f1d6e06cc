"""What the analysis of Celery loads, and what it repeats."""

import subprocess
import sys

from tests.routing.shop import compose, service


def test_a_project_without_celery_imports_nothing_about_it(project):
    built = service(command="python serve.py").replace("image: acme/shop", "build: .")
    project.write({"Dockerfile": "FROM python:3.12\nCOPY . .\n", "compose.yaml": compose(built)})
    code = "import sys; from labelcheck.cli.app import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "check"], capture_output=True, text=True)
    assert "labelcheck.workloads.joining" in done.stdout
    assert "labelcheck.routing" not in done.stdout
