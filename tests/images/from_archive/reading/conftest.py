import io
import sys
from itertools import count

import pytest

from labelcheck.images.from_archive.reading.sources import read_image
from tests.images.from_archive.building import COMPRESSORS, Image, oci, tar, write_folder


class Trickle(io.RawIOBase):
    """A pipe that delivers its bytes in awkward amounts."""

    def __init__(self, data):
        self.rest = io.BytesIO(data)
        self.sizes = iter([1, 2, 300, 701])

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.rest.readinto(memoryview(buffer)[: next(self.sizes, 50_001)])


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Gives an image's members, or an archive's bytes, as a source of the form that is named."""
    numbers = count()

    def make(members, form="file"):
        path = tmp_path / f"image{next(numbers)}"
        if form == "folder":
            return write_folder(path, members)
        data = members if isinstance(members, bytes) else tar(members)
        if form == "pipe":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Trickle(data))))
            return "-"
        path.write_bytes(COMPRESSORS.get(form, bytes)(data))
        return str(path)

    return make


@pytest.fixture
def stacked(source):
    """Gives the file system of an image with these layers."""
    return lambda *layers: read_image(source(oci(Image(*layers)))).files
