"""What the analysis of Celery loads, and what it repeats."""

import subprocess
import sys
from pathlib import Path

from labelcheck.engine.store import UnitStore
from labelcheck.engine.units import Units
from labelcheck.files.disk import DiskTree
from labelcheck.project import Project
from tests.routing.shop import APP, compose, service, shop


def test_a_project_without_celery_imports_nothing_about_it(project):
    built = service(command="python serve.py").replace("image: acme/shop", "build: .")
    project.write({"Dockerfile": "FROM python:3.12\nCOPY . .\n", "compose.yaml": compose(built)})
    code = "import sys; from labelcheck.cli.app import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "check"], capture_output=True, text=True)
    assert "labelcheck.workloads.joining" in done.stdout
    assert "labelcheck.routing" not in done.stdout


def test_an_edit_repeats_only_the_units_that_read_the_file(project):
    routed = f"{APP}from shop.names import QUEUE\n@app.task(queue=QUEUE)\ndef paint(): ...\n"
    project.write(shop(routed, service()) | {"shop/names.py": "QUEUE = 'gpu'", "other.py": ""})
    store = UnitStore()

    def analyse():
        opened = Project.of_tree(DiskTree(Path.cwd()), store=store)
        assert opened.workloads.items
        assert not opened.shipment.images
        before = Units.analysed
        return [each.queue for each in opened.routing.unconsumed], Units.analysed - before

    assert analyse()[0] == ["gpu"]
    assert analyse() == (["gpu"], 0)
    project.write({"other.py": "import os"})
    assert analyse() == (["gpu"], 1)
    project.write({"shop/names.py": "QUEUE = 'io'"})
    assert analyse()[0] == ["io"]
