"""The shipped image's labels and base. The expected values follow BuildKit's frontend."""

import pytest

from labelcheck.errors import InputError
from labelcheck.files.text import decode
from labelcheck.formats.build import Build
from labelcheck.formats.dockerfile.parser import parse_dockerfile
from labelcheck.formats.dockerfile.stages import BuildStages


def shipped(text, **build):
    dockerfile = parse_dockerfile(decode("Dockerfile", text.encode()))
    return BuildStages(dockerfile, Build("Dockerfile", **build), lambda name: ()).shipped()


def value(text, **build):
    label = shipped(text, **build).labels.get("k")
    return label and label.value


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("$V", "a.b.c"),
        ('"x $V"', "x a.b.c"),
        ("'$V'", "$V"),
        (r"\$V", "$V"),
        (r'"\q\"\\"', '\\q"\\'),
        (r"a\ b", "a b"),
        ("$", "$"),
        ("$NONE", ""),
        ("${EMPTY:-d}/${EMPTY-d}/${NONE-d}", "d//d"),
        ("${EMPTY:+d}/${EMPTY+d}/${NONE+d}", "/d/"),
        ("${NONE:-${V:+'x}'}}", "x}"),
        ("${V:?needed}", "a.b.c"),
        ("${V#*.}/${V##*.}/${V%.*}/${V%%.*}", "b.c/c/a.b/a"),
        ("${V#?}/${V%x}/${V##*}", ".b.c/a.b.c/"),
        ("${V/./-},${V//./-},${V/.*/!},${V//?/x}", "a-b.c,a-b-c,a!,xxxxx"),
        ("$1x", "x"),
    ],
)
def test_words(word, expected):
    assert value(f"FROM x\nARG V=a.b.c EMPTY=\nLABEL k={word}\n") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ARG V=1\nFROM x\nLABEL k=$V", ""),
        ("ARG V=1\nFROM x\nARG V\nLABEL k=$V", "1"),
        ("FROM x AS a\nARG V=1\nFROM a\nLABEL k=$V", "1"),
        ("FROM x\nENV V=1\nARG V=2\nLABEL k=$V", "2"),
        ("FROM x AS a\nENV V=1\nARG V=2\nFROM a\nLABEL k=$V", "1"),
        ("FROM x\nLABEL\\\n k=1", "1"),
        ("FROM x\n\\\nLA\\\nBEL k=1", "1"),
        ("# escape=`\nFROM x\nLABEL k=C:\\\nUSER a", "C:\\"),
        ("FROM x\nRUN <<A\nA\n# escape=`\nLABEL j=0 \\\n k=1", "1"),
        ("FROM x\nENV V=1\nENV V=2 W=$V\nLABEL k=$W$V", "12"),
        ("FROM x\nARG TARGETARCH\nLABEL k=$TARGETARCH", "amd64"),
        ("FROM x AS First\nLABEL k=1\nFROM first", "1"),
        ("FROM x AS a\nLABEL k=1\nFROM x\nCOPY --from=a / /", None),
        ("FROM x AS a\nLABEL k=1\nFROM a AS a\nFROM a", "1"),
        ("FROM x\nONBUILD LABEL k=1", None),
        ("FROM x AS a\nONBUILD LABEL k=$V\nENV V=1\nFROM a", "1"),
        ("FROM x AS a\nONBUILD LABEL k=1\nFROM a AS b\nLABEL k=2\nFROM b", "2"),
        ("FROM x\nLABEL k two words", "two words"),
        ("\ufeffFROM x\r\nLABEL j=0 \\ \r\n\r\n# note\r\n k=1\r\n", "1"),
        ("FROM x\nLABEL k=tr\\\nue", "true"),
        ("FROM x\nLABEL k=1 \\", "1"),
        ("FROM x\nRUN echo \\\\\nLABEL k=1", "1"),
        ("# syntax=a/b\n# escape=`\nFROM x\nLABEL j=0 `\n k=C:\\d", "C:\\d"),
        ("# note\n# escape=`\nFROM x\nLABEL j=0 \\\n k=1", "1"),
        ("FROM x\nLABEL k=1\nRUN <<A cat && <<-'B' cat\nLABEL k=2\nA\n\tFROM y\n\tB\n", "1"),
        ("FROM x\nRUN cat << END\nLABEL k=2\nEND\n", None),
        ('FROM x\nRUN echo "<<EOF" $((1<<2))\nLABEL k=1', "1"),
        ('FROM x\nRUN ["cat", " <<EOF "]\nLABEL k=1', "1"),
        ("FROM x AS unused\nLABEL k=${V:?}\nFROM x\nLABEL k=1", "1"),
    ],
)
def test_files(text, expected):
    assert value(text) == expected


def test_arguments_and_target():
    text = "ARG B=x\nFROM $B AS a\nARG V=1\nLABEL k=$V$UNDECLARED\nFROM y\n"
    stage = shipped(text, target="A", args=(("B", "z"), ("V", "2"), ("UNDECLARED", "3")))
    assert (stage.base, stage.labels["k"].value) == ("z", "2")


def test_a_label_keeps_the_place_of_its_key():
    span = shipped('FROM x\n  LABEL a="é" \\\n# c\n\t b=1  k=2\n').labels["k"].span
    assert span[1:] == (4, 8, 9)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "no FROM"),
        ("LABEL k=1\nFROM x", 1, "before any FROM"),
        ("FROM x y", 1, "FROM takes"),
        ("FROM x AS 1st", 1, "stage name"),
        ("FROM x\nLABLE k=1", 2, "did you mean `LABEL`"),
        ("FROM x\nLABEL k", 2, "needs a value"),
        ("FROM x\nLABEL k=1 \\\n  # fine\n  j=2 # not fine", 4, "a line of its own"),
        ("FROM x\nLABEL k='1", 2, "no closing '"),
        ("FROM x\nLABEL k=${V", 2, "no closing }"),
        ("FROM x\nLABEL k=${V:=1}", 2, "unsupported modifier"),
        ("FROM x\nLABEL k=${V:?say why}", 2, "name=value"),
        ("FROM x\nRUN <<EOF\ntrue\n", 2, "no closing line"),
        ("FROM x\nONBUILD FROM y", 2, "not allowed"),
        ("# escape=x\nFROM x", 1, "escape character"),
        ("FROM x AS a\nCOPY --from=b / /\nFROM a AS b", 3, "depends on itself"),
        ("FROM x\rLABEL k=1\r", 1, "CR alone"),
        pytest.param("FROM x\nENV V=x\n" + "ENV V=$V$V\n" * 40, 23, "limit of 1 MB", id="doubling"),
    ],
)
def test_refusals(text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        shipped(text)
    assert caught.value.span.line == line
