"""Reads an image's configuration, and the same fields from `docker image inspect`.

A field of the wrong type raises TypeError or AttributeError, and a missing one KeyError.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.errors import InputError
from labelcheck.files.text import decode
from labelcheck.images.from_archive.model import BuiltImage, ImageDescription, ImageFiles, Layer
from labelcheck.images.from_archive.reading.streams import Damaged
from labelcheck.images.from_archive.reading.tar import inside
from labelcheck.masking import mask, mask_data, remember_arguments, remember_secrets

_VALUE_START = re.compile(r"\S")


class Configuration(NamedTuple):
    """An image's configuration, with its secrets not yet masked."""

    platform: str
    labels: Mapping[str, str]
    variables: Mapping[str, str]
    entry_point: tuple[str, ...]
    command: tuple[str, ...]
    workdir: str
    user: str
    history: tuple[tuple[str, bool], ...]  # each instruction, and whether it made a layer
    diff_ids: tuple[str, ...] | None


def texts(values: Any) -> tuple[str, ...]:
    """Return a JSON list of strings, for which null may stand."""
    if not isinstance(values, list | tuple | None):
        raise TypeError
    return tuple(value.encode("utf-8", "backslashreplace").decode() for value in values or ())


def configuration(document: Any) -> Configuration:
    settings = document.get("config") or {}
    platform = texts([document.get(key) or "" for key in ("os", "architecture", "variant")])
    steps = document.get("history") or ()
    instructions = texts([step.get("created_by") or "" for step in steps])
    return Configuration(
        platform="/".join(filter(None, platform)) if all(platform[:2]) else "",
        labels=_labels(settings),
        variables=dict(each.partition("=")[::2] for each in texts(settings.get("Env"))),
        entry_point=texts(settings.get("Entrypoint")),
        command=texts(settings.get("Cmd")),
        workdir=inside(*texts([settings.get("WorkingDir") or "/"])),
        user=texts([settings.get("User") or ""])[0],
        history=tuple(
            zip(instructions, (not each.get("empty_layer") for each in steps), strict=True)
        ),
        diff_ids=texts(document["rootfs"].get("diff_ids")) if "rootfs" in document else None,
    )


def built_image(names: tuple[str, ...], parsed: Configuration, files: ImageFiles) -> BuiltImage:
    """Return an image with its secrets masked. They are remembered for the files' texts, too."""
    remember_arguments([*parsed.variables.items(), *parsed.labels.items()])
    instructions = [text[: limits.INSTRUCTION_CHARS] for text, _ in parsed.history]
    remember_secrets(
        "", "\n".join([*instructions, json.dumps(parsed.entry_point + parsed.command)])
    )
    history = tuple(map(mask, instructions))
    diff_ids = parsed.diff_ids or ()
    makers: list[int | None] = [at for at, (_, is_layer) in enumerate(parsed.history) if is_layer]
    if len(makers) != len(diff_ids):  # the history is optional, and some tools leave it stale
        makers = [None] * len(diff_ids)
    return BuiltImage(
        names,
        mask_data(dict(parsed.labels)),
        files,
        layers=tuple(map(Layer, diff_ids, makers)),
        variables=mask_data(dict(parsed.variables)),
        entry_point=tuple(map(mask, parsed.entry_point)),
        command=tuple(map(mask, parsed.command)),
        workdir=parsed.workdir,
        platform=parsed.platform,
        history=history,
        user=parsed.user,
    )


def inspected_images(name: str, data: bytes) -> list[ImageDescription]:
    """Return the images in the output of `docker image inspect`, or of podman's or buildah's."""
    return [_inspected(entry) for entry in _json_values(name, data)]


def _json_values(name: str, data: bytes) -> Iterator[Any]:
    """Yield the items of one array, or several values in a row as `--format '{{json .}}'` gives."""
    source = decode(name, data)
    text, at = source.text.rstrip(), 0
    if not text:
        raise Damaged("it is empty; expected the output of `docker image inspect`, or an archive")
    while start := _VALUE_START.search(text, at):
        try:
            value, at = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError as error:
            place, cause = getattr(error, "pos", at), getattr(error, "msg", error)
            raise InputError(source.span(place), f"neither an archive nor JSON: {cause}") from None
        yield from value if isinstance(value, list) else [value]


def _inspected(entry: Any) -> ImageDescription:
    if "OCIv1" in entry:  # buildah inspect
        return ImageDescription(texts([entry["FromImage"]]), _labels(entry["OCIv1"].get("config")))
    names = texts(entry["RepoTags"] or entry.get("RepoDigests"))
    return ImageDescription(names, _labels(entry["Config"]))


def _labels(settings: Any) -> dict[str, str]:
    labels = (settings or {}).get("Labels") or {}
    return dict(zip(texts(list(labels)), texts(list(labels.values())), strict=True))
