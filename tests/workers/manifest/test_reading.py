import pytest

from labelcheck.errors import InputError
from labelcheck.files.text import decode
from labelcheck.workers.manifest.layout import Clues
from labelcheck.workers.manifest.rows import parse_manifest

PLAIN = "name\tqueue\nseg\tgpu\ncafé\tcpu\n"


def rows(content):
    data = content if isinstance(content, bytes) else content.encode()
    return parse_manifest(
        decode("workers.tsv", data), Clues({"seg", "two words"}.__contains__, queues={})
    ).rows


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        f"\ufeff{PLAIN}".encode("utf-16-be"),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n")),
        *(PLAIN.replace("\t", mark) for mark in (",", ";", " , ", " ", "    ", "|", "\u00a0\t")),
        "Fleet, by queue\t\n\n Queue \tWORKER\nGPU\tseg\n\t\n cpu \tcafé",
        "# name\tqueue\nseg\tgpu\n# small ones\ncafé\tcpu\n",
        "# name and queue of each worker\nseg\tgpu\ncafé\tcpu\n",
        "sep=;\nname;queue\nseg;gpu\ncafé;cpu\n",
        "Fleet\n\ngpu\tseg\t4000\ncpu\tcafé\t2000\n",
        '"name","note","queue"\n"seg","a, ""b""\nc","gpu"\n"café","","cpu"\n',
        '"# fleet, 2026",\nname,queue\nseg,gpu\nname,queue\ncafé,cpu\n',
        "name  note        queue\nseg   finds cells gpu\ncafé              cpu\n".replace(
            "s g", "s  g"
        ),
        "name\t\t\tqueue\nseg\t\t\t\tgpu\ncafé\tcpu\n",
        "name\tqueue\nseg\t\tgpu\ncafé    cpu\n",
        "| name | queue |\n|---|---|\n| seg | gpu |\n| café | cpu |\n",
        "```\nname,queue,gpus\n,,(count)\nBig ones,,\nseg,\uff47pu,1\ncafé,cpu,\nTotal,,1\n```\n",
        "Default queue:\tcpu\nname\tqueue\tcpu\nGPU workers\nseg\tgpu\t4\ncafé\tcpu\t2\n",
        "name\tqueue\tpath\nAll GPU workers\nseg\tgpu\t-\ncafé cpu\n",
        "name\tqueue\nAll gpu workers\nseg and others\nseg GPU\ncafé\tcpu\n",
        "name\tqueue\nseg\tgpu\ncafé\tcpu\nTotal\t2\nLast updated\t2024\n",
        "Fleet\tv2\nseg\tgpu\ncafé\tcpu\nTotal\t2\n",
        "name\t\tqueue\taccelerator\tgpus\nseg\t\tgpu\t\t8\ncafé\t\tcpu\n",
        "\tname\tqueue\t\t\n\tseg\tgpu\t\t\n\tcafé\tcpu\t\t\n",
    ],
)
def test_the_same_however_it_was_saved(content):
    assert [(row.name, row.queue, row.faults) for row in rows(content)] == [
        ("seg", "gpu", ()),
        ("café", "cpu", ()),
    ]


def test_columns_are_recognised_without_a_header():
    [row] = rows("acme/seg:1\tworkers\\seg\\Dockerfile\tgpu\tseg\n")
    assert (row.name, row.dockerfile, row.image) == ("seg", "workers/seg/Dockerfile", "acme/seg:1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a `queue` column"),
        ("name\tqeue\na\tb\n", "did you mean `queue`"),
        ("queue\towner\ngpu\tx\n", "one of `name`"),
        ("seg\tann\tgpu\ncrop\tbob\tcpu\n", "ambiguous which of columns 1 and 2 is the name"),
        ("name\tqueue\tQueue\na\tcpu\tgpu\n", "a second `queue` column"),
    ],
)
def test_unusable_manifests(content, cause):
    with pytest.raises(InputError, match=cause):
        rows(content)


@pytest.mark.parametrize(
    ("separator", "memory", "multiplier", "expected"),
    [
        ("\t", "4000", "1.5", (4000, 1.5)),
        (";", "4000", "1,5", (4000, 1.5)),
        ("\t", "4,000", "1.5", (4000, 1.5)),
        (",", '"4,000"', "2", (4000, 2)),
        (";", "4 000", "2,00", (4000, 2)),
        (";", "4.000,0", "1,5", (4000, 1.5)),
        ("\t", "1,024,000", "1.125", (1024000, 1.125)),
        ("\t", "4000 MB", "\uff12", (4000, 2)),
        ("\t", "4.0E+03", "-", (4000, None)),
    ],
)
def test_numbers(separator, memory, multiplier, expected):
    lines = (("name", "queue", "memory_mb", "memory_multiplier"), ("a", "cpu", memory, multiplier))
    [row] = rows("\n".join(map(separator.join, lines)))
    assert ((row.memory_mb, row.memory_multiplier), row.faults) == (expected, ())


@pytest.mark.parametrize(
    ("column", "text", "words"),
    [
        ("memory_mb", "4,000", "ambiguous: write 4000 or 4"),
        ("memory_mb", "-1", "must be more than 0"),
        ("memory_mb", "inf", "not a finite number"),
        ("memory_mb", "1e999", "not a finite number"),
        ("memory_mb", "NaN", "not a finite number"),
        ("gpus", "1,5", "must be a whole number"),
        ("retries", "-2", "must be at least 0"),
        ("env_version", "latest", "not a version"),
    ],
)
def test_a_bad_number_names_its_cell(column, text, words):
    [row] = rows(f"name\tqueue\tmemory_multiplier\t{column}\na\tcpu\t1,5\t{text}\n")
    [fault] = row.faults
    assert (row.name, row.queue, fault.span[1:3]) == ("a", "cpu", (2, 11))
    assert f"`{column}`" in fault.message and words in fault.message


def test_a_hash_may_head_a_column_of_numbers():
    assert [row.gpus for row in rows("#  name  queue  gpus\n1  a     gpu    8\n")] == [8]


@pytest.mark.parametrize("line", ["two words\tgup", "two words"])
def test_a_worker_is_never_taken_for_a_title(line):
    [row] = rows(f"name\tqueue\n{line}\n")
    assert (row.name, row.queue, len(row.faults)) == ("two words", None, 1)


@pytest.mark.parametrize(
    ("columns", "cells", "blamed"),
    [
        ("memory_mb", "4,000", "memory_mb"),
        ("memory_multiplier,memory_max_mb", "1,5,8000", "memory_max_mb"),
        ("memory_mb,note", "4,000,big", "memory_mb"),
    ],
)
def test_a_comma_in_a_number_is_not_guessed_at(columns, cells, blamed):
    [row] = rows(f"name,queue,{columns}\nseg,gpu,{cells}\n")
    [fault] = row.faults
    assert f"`{blamed}` is ambiguous" in fault.message
    assert (row.queue, *row.memory) == ("gpu", None, None, None, None)


def test_a_comma_in_a_note_is_harmless():
    [row] = rows("name,queue,memory_mb,retries,note\nseg,gpu,4000,2,slow, but right\n")
    assert (row.memory_mb, row.retries, row.faults) == (4000, 2, ())


def test_an_accelerator_that_the_first_row_leaves_off():
    assert rows("crop\tcpu\nseg\tgpu\tGPU_1xH100\n")[1].accelerator == "GPU_1xH100"
