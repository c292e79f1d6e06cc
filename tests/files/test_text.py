"""Every promised encoding is read, and written back byte for byte."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelcheck.errors import InputError
from labelcheck.files.text import decode

WESTERN = [
    "é",
    "größe",
    "€5",
    "“x” … y",
    "naïve ÀÉÎ",
    "\u00a0",
    "µm ±2°",
    "Müller",
    "charset=latin-1",
]
OTHER = [
    "🚀",
    "✅ ok ❌",
    "日本語のコメント",
    "привет",
    "─" * 60,
    "╔══╗█▓░",
    "e\u0301",
    "\x1b[31mé",
]
FRAMES = ["# {}\nFROM debian\n", "name\tqueue\r\n{}\tcpu\r\n", "exclude = ['workers/{}']"]
UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def read_back(data):
    source = decode("file", data)
    assert source.encode() == data
    return source.text


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("padding", ["", "\n"])  # only an even number of bytes can be UTF-16
def test_short_files(frame, padding):
    for word in WESTERN + OTHER:
        text = frame.format(word) + padding
        assert read_back(text.encode()) == text
        for encoding in UNICODE:
            assert read_back(f"\ufeff{text}".encode(encoding)) == text
    for word in WESTERN:
        text = frame.format(word) + padding
        assert read_back(text.encode("cp1252")) == text


def test_windows_1252_is_never_taken_for_anything_else():
    letters = bytes(range(0xC0, 0x100)).decode("cp1252")
    for letter in letters:
        for text in (f"{letter}", f"a{letter}", f"pycuda  # f{letter}r\n", f"A=1\n# f{letter}r\n"):
            assert read_back(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("text", ["#" * 79 + "\na: 1\n", "é = 1\n"])
def test_wide_text_with_no_mark_is_refused_with_its_cause(text, encoding):
    with pytest.raises(InputError, match=r"^file:1: .*UTF-16 with no byte order mark"):
        decode("file", text.encode(encoding))


@pytest.mark.parametrize("data", [b"", b"a", b"\n", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_next_to_nothing(data, caplog):
    assert read_back(data) == data.decode("ascii", "ignore")
    assert not caplog.records


def test_a_comment_in_another_code_page_leaves_the_rest_readable():
    assert read_back("FROM debian\n# 学習、推論\nUSER a\n".encode("shift_jis")).endswith("USER a\n")


@settings(derandomize=True, max_examples=200)
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"])), st.sampled_from(UNICODE))
def test_any_comment_in_unicode(comment, encoding):
    text = f"FROM debian:12\nRUN apt-get update && apt-get install -y curl\n# {comment}\n"
    assert read_back(text.encode()) == read_back(f"\ufeff{text}".encode(encoding)) == text


@settings(derandomize=True, max_examples=300)
@given(st.sampled_from([b"", *("\ufeff".encode(name) for name in UNICODE)]), st.binary())
def test_any_bytes_are_refused_or_written_back(mark, body):
    try:
        read_back(mark + body)
    except InputError as error:
        assert error.cause.startswith("not text")


@pytest.mark.parametrize(
    "data", [b"FROM debian\nUSER a\0\n", "FROM debian\n".encode("utf-16")[:-1]]
)
def test_what_is_not_text(data):
    with pytest.raises(InputError, match="not text"):
        decode("file", data)
