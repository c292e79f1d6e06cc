"""Turns a file's bytes into text: by its byte order mark, else as UTF-8, else as Windows-1252."""

import codecs

from labelcheck.errors import InputError
from labelcheck.masking import remember_secrets
from labelcheck.source import Source

# Latin-1 takes the five bytes that Windows-1252 leaves undefined.
_UNMARKED = ["utf-8", "windows-1252", "latin-1"]
# These hold no text to decode, which the library would log as a failure.
_EMPTY_FILES = {b"": "utf-8"} | {
    "\ufeff".encode(name): name
    for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
}


class NotText(InputError):
    """A file is binary, or is UTF-16 with no byte order mark."""


def decode(name: str, data: bytes) -> Source:
    """Return the text, from which `Source.encode` gives the same bytes back. Raises NotText."""
    from bs4.dammit import UnicodeDammit  # slow to load, and a cached run decodes nothing

    if data in _EMPTY_FILES:
        return Source(name, "", _EMPTY_FILES[data], bom=data)
    decoded = UnicodeDammit(data, user_encodings=_UNMARKED)
    encoding = codecs.lookup(decoded.original_encoding or "").name
    bom = data[: len(data) - len(decoded.markup)]
    source = Source(name, decoded.unicode_markup or "", encoding, bom)
    if "\0" in source.text:
        cause = "it holds a NUL byte, as UTF-16 with no byte order mark does; save it as UTF-8"
        at = source.text.index("\0")
        raise NotText(source.span(at, at + 1), f"not text: {cause}")
    source.secrets = remember_secrets(name, source.text)
    return source
