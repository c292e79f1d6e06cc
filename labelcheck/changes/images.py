"""Finds the images whose verdict a change alters, or that it makes out of date."""

import posixpath
from collections.abc import Iterable, Iterator

from labelcheck.changes.routing import alternatives, worker_names
from labelcheck.changes.sides import Change, Sides
from labelcheck.grouping import grouped
from labelcheck.images.index import ImageIndex
from labelcheck.images.model import Image
from labelcheck.workers.discovery import with_bases


def image_changes(sides: Sides) -> Iterator[Change]:
    images = ([each.image for each in side.shipment.images] for side in (sides.old, sides.new))
    before, after = (grouped(each, lambda image: image.build.dockerfile) for each in images)
    names = worker_names(sides.new.fleet.workers)
    for old_path, old in before.items():
        path = sides.moved(old_path)
        if new := after.get(path):
            was, now = (alternatives(image.facts.verdict for image in each) for each in (old, new))
            if was != now:
                yield Change("verdict-changed", path, names.get(path, path), was, now)
            if cause := _rebuild_cause(sides, old, new):
                yield Change("rebuild", path, names.get(path, path), after=cause)


def _rebuild_cause(sides: Sides, old: list[Image], new: list[Image]) -> str | None:
    """Return the first changed file that goes into a Dockerfile's images, ignoring comments."""
    before, after = sides.old.images, sides.new.images
    old_path, path = old[0].build.dockerfile, new[0].build.dockerfile
    folders = (posixpath.dirname(old_path) + "/", posixpath.dirname(path) + "/")

    def moved(text: str) -> str:
        return text.replace(*folders) if folders[0] != "/" else text

    if tuple(map(moved, before.instructions(old_path))) != after.instructions(path):
        return path
    recipes = {_recipe(image) for image in old}
    if fresh := next((image for image in new if _recipe(image) not in recipes), None):
        return (fresh.build.origin or fresh.stage.span).path
    old_bases = {sides.moved(base): base for base in with_bases(before.sources, [old_path])}
    bases = with_bases(after.sources, [path])
    for base in sorted((old_bases.keys() | bases) - {path}):
        is_kept = base in old_bases and base in bases
        if not is_kept or _versions(before, old_bases[base]).isdisjoint(_versions(after, base)):
            return base
    copied = {sides.renames.get(each) or moved(each): each for each in _inputs(before, old)}
    now = _inputs(after, new)
    for each in sorted(copied.keys() | now):
        is_kept = each in copied and each in now
        is_same = is_kept and (each == path or sides.files.is_same(copied[each], each))
        if not (is_same or sides.files.is_unseen(each)):
            return each
    return None


def _recipe(image: Image) -> object:
    build = image.build
    return build.target, build.args, build.labels, build.platform, image.base


def _versions(index: ImageIndex, path: str) -> set[object]:
    """Return what identifies each build of a base: its instructions, target and arguments."""
    return {(index.instructions(path), each.target, each.args) for each in index.builds(path)}


def _inputs(index: ImageIndex, images: Iterable[Image]) -> set[str]:
    return {path for image in images for path in index.copied_files(image.build)}
