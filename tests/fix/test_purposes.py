"""A label or a row outranks all that says what an image is meant for, and would hide its fault."""

import pytest

DOCKERFILE = "FROM python:3.12\nRUN pip install tensorflow-cpu\n"
WITNESSES = {
    "it is configured for a GPU": {
        "labelcheck.toml": '[[builds]]\ndockerfile = "workers/a/Dockerfile"\nhardware = "gpu"\n'
    },
    "service `a` asks for a GPU for it": {
        "compose.yaml": "services:\n  a:\n    build: workers/a\n    gpus: all\n",
        "labelcheck.toml": 'workers = ["workers/*"]\n',
    },
    "it is tagged a:cuda": {"build.sh": "docker build -t a:cuda workers/a\n"},
}


@pytest.mark.parametrize("why", WITNESSES)
def test_what_is_meant_for_a_gpu_is_not_sent_to_the_cpu_unasked(project, why):
    project.write({"workers/a/Dockerfile": DOCKERFILE, **WITNESSES[why]})
    [fix] = project.json("fix")["fixes"]
    assert (fix["applied"], why in fix["withheld"]) == (False, True)
    [skipped] = project.json("manifest", "sync")["skipped"]
    assert why in skipped["reason"]
    project.run("fix", "--unsafe")
    assert [row["queue"] for row in project.json("manifest", "sync", "--all")["added"]] == ["cpu"]
