"""Lists the images that an archive or a layout holds, and chooses among them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import clipped
from labelcheck.images.from_archive.reading.blobs import Blobs, LayerBlob, digest_in
from labelcheck.images.from_archive.reading.configuration import Configuration, configuration, texts
from labelcheck.images.from_archive.reading.streams import Damaged

DEFAULT_PLATFORM = "linux/amd64"
_NAME_ANNOTATIONS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_IMAGE_CONFIGURATIONS = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)
_ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}
_DEFAULT_VARIANTS = {"arm64": "v8", "amd64": "v1"}
_INDEX_DEPTH = 8
_LISTED_CHOICES = 20
_SHORT_ID = 12


class Listed(NamedTuple):
    """An image whose layers have not been read yet."""

    names: tuple[str, ...]
    id: str  # the digest of its configuration, in hexadecimal
    configuration: Configuration
    layers: tuple[LayerBlob, ...]
    lacks_content: (
        bool  # it says that some layers are kept elsewhere, or does not say what they are
    )
    group: int  # the same for all the platforms of one image

    @property
    def title(self) -> str:
        return clipped(self.names[0]) if self.names else self.id[:_SHORT_ID]


def list_images(blobs: Blobs, platform: str | None) -> list[Listed]:
    """Return every image, for every platform."""
    lister = _Lister(blobs)
    has_index = blobs.has("index.json")
    if not has_index and not blobs.has("manifest.json"):
        raise Damaged("not a whole image archive: it has neither manifest.json nor index.json")
    images = list(lister.saved()) if blobs.has("manifest.json") else []
    # Docker's own list has only one platform of each image.
    wanted = platform or DEFAULT_PLATFORM
    if has_index and not any(_is_for(image, wanted) for image in images):
        indexed = list(lister.indexed())
        if not images or any(_is_for(image, wanted) for image in indexed):
            images = indexed
    if not images:
        raise Damaged("it holds no image")
    merged: dict[str, Listed] = {}
    for image in images:
        first = merged.setdefault(image.id, image)
        merged[image.id] = first._replace(names=tuple(dict.fromkeys(first.names + image.names)))
    return list(merged.values())


def with_tag(images: list[Listed], tag: str) -> list[Listed]:
    """Return the images with a name, or else with a name that ends so, or else with an id."""
    latest = f"{tag}:latest"
    endings = (f"/{tag}", f":{tag}", f"/{latest}")
    found = (
        [each for each in images if tag in each.names or latest in each.names]
        or [each for each in images if any(name.endswith(endings) for name in each.names)]
        or [each for each in images if len(tag) >= _SHORT_ID and each.id.startswith(tag)]
    )
    if not found:
        raise Damaged(f"it has no image named {clipped(tag)}; it has {choices(images)}")
    # Of several names, the one that was asked for comes first.
    return [each._replace(names=tuple(sorted(each.names, key=tag.__ne__))) for each in found]


def for_platform(images: list[Listed], platform: str | None) -> list[Listed]:
    """Return the images for a platform: by default, linux/amd64 or an image's only one."""
    wanted = platform or DEFAULT_PLATFORM
    found = [each for each in images if _is_for(each, wanted)]
    if platform is None:
        found += [
            each
            for each in images
            if not _is_for(each, wanted) and sum(each.group == other.group for other in images) == 1
        ]
    exact = {each.group for each in found if _parts(each.configuration.platform) == _parts(wanted)}
    return [
        each
        for each in found
        if each.group not in exact or _parts(each.configuration.platform) == _parts(wanted)
    ]


def choices(images: Iterable[Listed]) -> str:
    return choices_among(image.title for image in images)


def choices_among(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(map(clipped, names)))
    more = len(distinct) - _LISTED_CHOICES
    return ", ".join(distinct[:_LISTED_CHOICES]) + (f" and {more} more" if more > 0 else "")


def _parts(platform: str) -> list[str]:
    """Return a platform's system, its architecture, and any variant other than the usual one."""
    parts = [_ARCHITECTURES.get(part, part) for part in platform.lower().split("/")]
    system, architecture, *variant = parts if len(parts) > 1 else ["linux", *parts]
    is_usual = variant == [_DEFAULT_VARIANTS.get(architecture)]
    return [system, architecture, *([] if is_usual else variant)]


def _is_for(image: Listed, platform: str) -> bool:
    wanted = _parts(platform)
    return _parts(image.configuration.platform or DEFAULT_PLATFORM)[: len(wanted)] == wanted


class _Lister:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._documents = 0
        self._room = limits.ARCHIVE_JSON_BYTES
        self._configurations: dict[str, tuple[str, Configuration]] = {}

    def saved(self) -> Iterator[Listed]:
        """Yield the images of `docker save`'s own list."""
        for group, entry in enumerate(self._json("manifest.json")[1]):
            names = texts(entry.get("Layers"))
            layers = [
                LayerBlob(name, "", digest_in(name) if name.startswith("blobs/") else "")
                for name in names
            ]
            sources = (entry.get("LayerSources") or {}).values()
            is_foreign = any(source.get("urls") for source in sources)
            yield self._image(entry.get("RepoTags"), entry["Config"], layers, is_foreign, group)

    def indexed(self) -> Iterator[Listed]:
        """Yield the images of an OCI index."""
        groups: dict[object, int] = {}
        for number, descriptor in enumerate(self._json("index.json")[1]["manifests"] or ()):
            annotations = descriptor.get("annotations") or {}
            names = texts([annotations[key] for key in _NAME_ANNOTATIONS if key in annotations][:1])
            is_one_platform = names or descriptor.get("platform")
            group = groups.setdefault(names if is_one_platform else number, number)
            if not _is_attestation(descriptor):
                yield from self._described(descriptor, names, group, _INDEX_DEPTH)

    def _described(
        self, descriptor: Any, names: tuple[str, ...], group: int, depth: int
    ) -> Iterator[Listed]:
        if not depth:
            raise Damaged(f"its indexes are nested more than {_INDEX_DEPTH} deep")
        manifest = self._json(_blob(descriptor))[1]
        if "manifests" in manifest:
            # An index also lists platforms that were not saved.
            children = [each for each in manifest["manifests"] if not _is_attestation(each)]
            saved = [child for child in children if self._is_saved(child)]
            for child in saved or children[:1]:
                yield from self._described(child, names, group, depth - 1)
        elif _is_image(manifest):
            listed = manifest.get("layers") or ()
            layers = [LayerBlob(_blob(each), "", each["digest"], _size(each)) for each in listed]
            is_foreign = any(each.get("urls") for each in listed)
            yield self._image(names, _blob(manifest["config"]), layers, is_foreign, group)

    def _is_saved(self, descriptor: Any) -> bool:
        if not self._blobs.has(_blob(descriptor)):
            return False
        manifest = self._json(_blob(descriptor))[1]
        return "config" not in manifest or self._blobs.has(_blob(manifest["config"]))

    def _image(
        self, names: Any, config: str, layers: list[LayerBlob], is_foreign: bool, group: int
    ) -> Listed:
        if config not in self._configurations:
            digest, document = self._json(config)
            self._configurations[config] = digest, configuration(document)
        digest, parsed = self._configurations[config]
        if len(layers) > limits.IMAGE_LAYERS or group >= limits.ARCHIVE_IMAGES:
            limit = f"{limits.IMAGE_LAYERS:,} layers, or of {limits.ARCHIVE_IMAGES:,} images"
            raise Damaged(f"past the limit of {limit}")
        if parsed.diff_ids is None:
            return Listed(texts(names), digest, parsed, tuple(layers), True, group)
        if len(parsed.diff_ids) != len(layers):
            counts = f"{len(layers)} layers, and its configuration {len(parsed.diff_ids)}"
            raise Damaged(f"a damaged archive: a manifest lists {counts}")
        pairs = zip(layers, parsed.diff_ids, strict=True)
        whole = tuple(layer._replace(diff_id=diff_id) for layer, diff_id in pairs)
        lacks_content = is_foreign and not all(self._blobs.has(each.name) for each in whole)
        return Listed(
            texts(names), digest, parsed, () if lacks_content else whole, lacks_content, group
        )

    def _json(self, name: str) -> tuple[str, Any]:
        """Return a document's digest and value, once it matches any digest in its name."""
        data = self._blobs.document(name)
        self._documents += 1
        self._room -= len(data)
        if self._room < 0 or self._documents > limits.ARCHIVE_MEMBERS:
            size = limits.ARCHIVE_JSON_BYTES // limits.MB
            raise Damaged(
                f"past the limit of {size} MB of JSON, or {limits.ARCHIVE_MEMBERS:,} files"
            )
        digest = sha256(data).hexdigest()
        if digest_in(name) not in ("", f"sha256:{digest}"):
            raise Damaged(f"a damaged archive: {name} does not match its digest")
        try:
            return digest, json.loads(data)
        except ValueError as error:
            raise Damaged(f"a damaged archive: {name} is not JSON: {error}") from None


def _blob(descriptor: Any) -> str:
    name = "blobs/" + descriptor["digest"].replace(":", "/")
    if name != "blobs/" + digest_in(name).replace(":", "/"):
        raise Damaged(f"{clipped(descriptor['digest'])} is not a sha256 digest")
    return str(name)


def _size(descriptor: Mapping[str, Any]) -> int | None:
    size = descriptor.get("size")
    return size if isinstance(size, int) and size > 0 else None


def _is_attestation(descriptor: Any) -> bool:
    return bool((descriptor.get("platform") or {}).get("os") == "unknown")


def _is_image(manifest: Any) -> bool:
    """Return whether a manifest is an image's, and not that of a signature or another artifact."""
    kind = manifest["config"].get("mediaType")
    kinds = [layer.get("mediaType") or "tar" for layer in manifest.get("layers") or ()]
    return kind in (None, *_IMAGE_CONFIGURATIONS) and all("tar" in each for each in kinds)
