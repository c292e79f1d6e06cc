"""Opens what the user names as an image, and reads it.

A source is an archive, `-` for one on standard input, an OCI layout or a folder. `:TAG` after an
archive or a layout picks one of its images. Each function raises LabelcheckError for a bad source.
"""

import os
import sqlite3
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from tempfile import gettempdir
from typing import IO

from labelcheck import limits
from labelcheck.errors import LabelcheckError
from labelcheck.images.from_archive.model import BuiltImage, ImageDescription
from labelcheck.images.from_archive.reading import manifests, tar
from labelcheck.images.from_archive.reading.blobs import (
    ArchiveBlobs,
    Blobs,
    FolderBlobs,
    StreamedBlobs,
)
from labelcheck.images.from_archive.reading.cache import LayerCache
from labelcheck.images.from_archive.reading.compressed import compression_of, decompressed
from labelcheck.images.from_archive.reading.configuration import built_image, inspected_images
from labelcheck.images.from_archive.reading.folders import read_folder
from labelcheck.images.from_archive.reading.manifests import Listed
from labelcheck.images.from_archive.reading.meter import Meter, Progress
from labelcheck.images.from_archive.reading.stacking import StackedFiles
from labelcheck.images.from_archive.reading.streams import (
    PIECE_BYTES,
    Damaged,
    Extent,
    Stream,
    watched,
)
from labelcheck.images.from_archive.reading.threads import ahead, short_turns

_NO_IMAGE = "not an image: expected an archive from `docker save`, or an OCI archive"


def read_image(
    source: str,
    platform: str | None = None,
    use_cache: bool = True,
    progress: Progress | None = None,
) -> BuiltImage:
    """Return the one image that a source names. If it could mean several, the error lists them."""
    with _opened(source, use_cache, progress) as opened:
        if opened.is_plain_folder:
            return read_folder(opened.path, opened.meter)
        blobs = opened.blobs()
        if isinstance(blobs, Stream):
            raise Damaged(_no_image(blobs.peek(tar.BLOCK)))
        listed = opened.listed(blobs, platform)
        images = manifests.for_platform(listed, platform)
        if not images:
            platforms = manifests.choices_among(each.configuration.platform for each in listed)
            wanted = platform or manifests.DEFAULT_PLATFORM
            raise Damaged(f"it has no image for {wanted}; give --platform one of {platforms}")
        if len(images) > 1:
            cure = f"choose one as {opened.path}:NAME, from {manifests.choices(images)}"
            raise Damaged(f"it holds {len(images)} images; {cure}")
        if images[0].lacks_content:
            raise Damaged("the image's layers are kept elsewhere, or are not listed")
        return _built(blobs, images)[0]


def read_images(
    source: str,
    platform: str | None = None,
    use_cache: bool = True,
    progress: Progress | None = None,
) -> list[BuiltImage | ImageDescription]:
    """Return all the images of an archive, a layout or the output of `docker image inspect`.

    An image whose files are not there, or that is for another platform, is only described.
    """
    with _opened(source, use_cache, progress) as opened:
        blobs = opened.blobs()
        if isinstance(blobs, Stream):
            data = blobs.read(limits.TABLE_BYTES + 1)
            if len(data) > limits.TABLE_BYTES:
                raise Damaged(f"larger than the limit of {limits.TABLE_BYTES // limits.MB} MB")
            with _as_description():
                return [*inspected_images(opened.name, data)]
        listed = opened.listed(blobs, platform)
        chosen = manifests.for_platform(listed, platform)
        whole = [image for image in chosen if not image.lacks_content]
        blobs.require(layer.name for image in chosen for layer in image.layers)
        others = (image for image in listed if image not in whole)
        described = (ImageDescription(each.names, each.configuration.labels) for each in others)
        return [*_built(blobs, whole), *described]


def _built(blobs: Blobs, images: list[Listed]) -> list[BuiltImage]:
    summaries = blobs.summaries([layer for image in images for layer in image.layers])
    return [
        built_image(
            each.names, each.configuration, StackedFiles(map(summaries.__getitem__, each.layers))
        )
        for each in images
    ]


def _no_image(head: bytes) -> str:
    if head.lstrip()[:1] in (b"{", b"["):
        return f"{_NO_IMAGE}, and this is JSON, which does not hold an image's files"
    return _NO_IMAGE if head else f"it is empty, and so {_NO_IMAGE}"


class _Source:
    def __init__(self, source: str, cache: LayerCache, meter: Meter, stack: ExitStack) -> None:
        self.path, self._tag = _split(source)
        self.name = "standard input" if self.path == "-" else self.path
        self.meter = meter
        self._cache = cache
        self._stack = stack

    @property
    def is_plain_folder(self) -> bool:
        """Whether it is a folder of files, and not of an image's blobs."""
        marks = [["oci-layout"], ["index.json", "blobs"], ["manifest.json", "repositories"]]
        is_layout = any(
            all(os.path.lexists(f"{self.path}/{name}") for name in each) for each in marks
        )
        return self.path != "-" and os.path.isdir(self.path) and not is_layout and not self._tag

    def listed(self, blobs: Blobs, platform: str | None) -> list[Listed]:
        with _as_description():
            images = manifests.list_images(blobs, platform)
        return manifests.with_tag(images, self._tag) if self._tag else images

    def blobs(self) -> Blobs | Stream:
        """Return the source's members, or its bytes if it is no archive."""
        if self.path != "-" and os.path.isdir(self.path):
            return FolderBlobs(self.path, self._cache, self.meter)
        file = self._file()
        if whole := _extent(file):
            if tar.is_tar(whole.read(0, tar.BLOCK)):
                return ArchiveBlobs(whole, self._cache, self.meter)
            self.meter.total = whole.size
        read = partial(file.read, PIECE_BYTES)
        stream = Stream(watched(iter(read, b""), self.meter.read))
        if name := compression_of(stream):
            plain = watched(decompressed(stream.rest(), name), self.meter.unpacked)
            stream = Stream(self._stack.enter_context(ahead(plain)))
        is_archive = tar.is_tar(stream.peek(tar.BLOCK))
        return StreamedBlobs(stream, self._cache, self.meter) if is_archive else stream

    def _file(self) -> IO[bytes]:
        if self.path != "-":
            mode = os.stat(self.path).st_mode
            if not stat.S_ISREG(mode):
                raise Damaged("it is not a regular file; pipe it to `-`")
            return self._stack.enter_context(open(self.path, "rb", buffering=0))
        if sys.stdin is None or sys.stdin.isatty():
            raise Damaged("nothing is piped to it")
        # A thread that waits in a buffered file would keep Python from shutting down.
        file: IO[bytes] = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        with suppress(OSError, ImportError, AttributeError):
            import fcntl

            # A larger pipe takes fewer turns to empty. Only Linux allows one.
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, 2 * PIECE_BYTES)
        return file


def _split(source: str) -> tuple[str, str]:
    """Return the path and the tag of `PATH` or `PATH:TAG`. Either may contain a colon."""
    ends = [len(source), *(at for at in reversed(range(len(source))) if source[at] == ":")]
    for end in ends:
        if source[:end] == "-" or os.path.exists(source[:end]):
            return source[:end], source[end + 1 :]
    is_named_as_file = "." in os.path.basename(source) or os.path.isdir(os.path.dirname(source))
    is_reference = (":" in source or not is_named_as_file) and not source.startswith((".", "/"))
    advice = f"; for an image in Docker, pipe `docker save {source}` to `-`" if is_reference else ""
    raise LabelcheckError(f"{source} does not exist{advice}")


def _extent(file: IO[bytes]) -> Extent | None:
    """Return the rest of a regular file."""
    with suppress(OSError):
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return Extent(file.fileno(), file.tell(), status.st_size - file.tell())
    return None


@contextmanager
def _as_description() -> Iterator[None]:
    """Turn the errors that JSON of the wrong shape causes into a fault of the source."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        is_missing = isinstance(error, KeyError)
        cause = f"the field {error} is missing" if is_missing else "a field is malformed"
        raise Damaged(f"not the description of an image: {cause}") from None


@contextmanager
def _opened(source: str, use_cache: bool, progress: Progress | None) -> Iterator[_Source]:
    cache, stack = LayerCache(use_cache), ExitStack()
    opened = _Source(source, cache, Meter(progress), stack)
    with suppress(OSError):
        gettempdir()  # its first call tries a named file, which a later signal could leave behind
    try:
        with short_turns(), stack:
            yield opened
    except Damaged as error:
        raise LabelcheckError(f"{opened.name}: {error}") from None
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LabelcheckError(f"{opened.name}: cannot be read: {cause}") from None
    finally:
        cache.trim()
