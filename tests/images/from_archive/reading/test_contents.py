"""What is kept of the files' contents."""

import json
from hashlib import sha256

import pytest

from labelcheck import limits
from tests.images.from_archive.building import elf

SITE = "usr/lib/python3.12/site-packages"


@pytest.mark.parametrize(
    ("path", "text", "is_kept"),
    [
        ("etc/ld.so.conf.d/cuda.conf", "/usr/local/cuda/lib64\n", True),
        ("usr/bin/start", "#!/bin/sh\n", True),
        ("app/main.py", "import torch\n", True),
        ("app/notes.txt", "words", False),
        ("usr/lib/python3.12/ctypes/__init__.py", "class CDLL: ...\n", False),
        ("root/.cache/uv/archive-v0/x/a.py", "import b\n", False),
        (f"{SITE}/torch/nn.py", "import b\n", False),
        (f"{SITE}/torch/__init__.py", "ctypes.CDLL(path)\n", True),
        (f"{SITE}/torch/version.py", "cuda = '12.4'\n", True),
        (f"{SITE}/a.pth", "/app\n", True),
        (f"{SITE}/a-1.dist-info/RECORD", "a/__init__.py,sha256=x,1\n", False),
        ("opt/conda/etc/conda/activate.d/a.sh", "export A=b\n", True),
    ],
)
def test_which_texts_are_kept(stacked, path, text, is_kept):
    file = stacked({path: text}).entry(f"/{path}")
    assert (file.text, file.is_text_dropped) == (text if is_kept else None, False)


def test_long_files_are_cut_to_what_matters(stacked):
    record = {"name": "a", "files": ["lib/liba.so.1", "a.h"], "paths_data": [{"_path": "a.h"}]}
    files = stacked(
        {
            f"{SITE}/a-1.dist-info/METADATA": "Name: a\r\nVersion: 1\r\n\r\nA long story",
            f"{SITE}/a-1.dist-info/RECORD": "a/b.py,sha256=x,1\na/c.so,sha256=y,2\n",
            "opt/conda/conda-meta/a-1-0.json": json.dumps(record),
            "opt/conda/conda-meta/b-1-0.json": "[",
            "etc/ld.so.cache": b"glibc-ld.so.cache1.1\1\0\0/lib/liba.so.1\0libb.so\0/lib/libb.so\0",
        }
    )
    assert [each.text for each in files.find("*") if each.text] == [
        "/lib/liba.so.1\n/lib/libb.so\n",
        '{"name": "a", "files": ["lib/liba.so.1"]}',
        "{}",
        "Name: a\nVersion: 1\n",
        "a/c.so,sha256=y,2\n",
    ]


def test_a_text_past_its_budget_says_so_and_spares_other_kinds(stacked, monkeypatch):
    monkeypatch.setattr(limits, "LAYER_TEXT_BYTES", 10)
    files = stacked({"a.py": "a = 1234", "b.py": "b = 1234", "c.sh": "true"})
    found = [(each.text, each.is_text_dropped) for each in files.find("*")]
    assert found == [("a = 1234", False), (None, True), ("true", False)]


def test_files_that_distributions_share_are_hashed(stacked):
    files = stacked({f"{SITE}/onnxruntime/capi/a.so": elf(), f"{SITE}/other/a.so": elf()})
    assert [each.sha256 for each in files.binaries()] == [sha256(elf()).hexdigest(), ""]
