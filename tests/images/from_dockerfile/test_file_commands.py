"""What cp, mv, ln, rm, rsync, find and redirections do to packages and to lists of them."""

import pytest


@pytest.mark.parametrize(
    ("commands", "folder", "verdict"),
    [
        ("cp -r /a /new", "/new/lib", "gpu"),
        ("cp -r /a /out", "/out/a/lib", "gpu"),
        ("cp -a /a/. /out", "/out/lib", "gpu"),
        ("cp -rT /a /out", "/out/lib", "gpu"),
        ("cp -r -t /out /a/docs /a/lib", "/out/lib", "gpu"),
        ("cp -r --parents /a/lib /out", "/out/a/lib", "gpu"),
        ("cp -r /a/docs /out", "/out", "cpu"),
        ("cp -r /a/lib /out", "/a", "gpu"),
        ("mv /a/lib /out", "/a", "cpu"),
        ("mv /a/lib /new/", "/new", "gpu"),
        ("rsync -a /a /out", "/out/a/lib", "gpu"),
        ("rsync -a /a/ /out", "/out/lib", "gpu"),
        ("rsync -a --exclude lib /a/ /out", "/out", "cpu"),
        ("rsync -a --delete /a/docs/ /a/lib", "/a", "cpu"),
        ("ln -s /a/lib /out/link", "/out", "cpu"),
        ("ln -s ../a /out/link && cp -r /out/link/lib /new", "/new", "gpu"),
        ("ln -s /a/lib /link && rm -rf /link", "/a", "gpu"),
        ("ln -s /a/lib /link && rm -rf /link/", "/a", "cpu"),
        ("ln -s /a/lib /link && ln -sfn /a/docs /link && cp -rL /link /new", "/new", "cpu"),
        ("rm -rf /a/lib", "/a", "cpu"),
        ("rm -rf /a/lib/cupy*", "/a", "cpu"),
        ("rm -f /a/lib || true", "/a", "gpu"),
        ("find /a -name '*.pyc' -delete", "/a", "gpu"),
        ("find /a -type d -empty -delete", "/a", "gpu"),
    ],
)
def test_moving_packages(verdict_of_copy, commands, folder, verdict):
    assert verdict_of_copy(commands, folder) == verdict


@pytest.mark.parametrize(
    ("commands", "listed", "verdict"),
    [
        ("echo cupy-cuda12x >> r.txt", "numpy\n", "gpu"),
        ("echo numpy >> r.txt", "cupy-cuda12x\n", "gpu"),
        ("echo numpy > r.txt", "cupy-cuda12x\n", "cpu"),
        ("sed /cupy/d r.txt", "cupy-cuda12x\n", "gpu"),
        ("sed -i s/numpy/scipy/ r.txt", "numpy\n", "cpu"),
    ],
)
def test_changing_a_list(assess, commands, listed, verdict):
    dockerfile = f"FROM python:3.12-slim\nCOPY r.txt .\nRUN {commands} && pip install -r r.txt"
    assert assess(dockerfile, {"r.txt": listed}).verdict == verdict


@pytest.mark.parametrize(("flag", "verdict"), [("", "cpu"), ("-r", "gpu")])
def test_cp_omits_folders_unless_it_is_recursive(verdict_of_copy, flag, verdict):
    assert verdict_of_copy(f"cp {flag} /a/* /out/ || true", "/out") == verdict
    packages = "python -m venv /v && /v/bin/pip install cupy-cuda12x"
    copy = f"cp {flag} /v/lib/python3.12/site-packages/* /out/ || true"
    assert verdict_of_copy(f"{packages} && {copy}", "/out") == verdict
