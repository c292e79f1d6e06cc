"""Reads the images of `check --images`, and gives them to the project."""

from collections.abc import Iterable

from labelcheck.cli.progress import progress_of
from labelcheck.images.from_archive.model import BuiltImage, ImageDescription
from labelcheck.images.from_archive.reading.sources import read_images
from labelcheck.project import Project
from labelcheck.workers.archives import Archive


def add_built_images(project: Project, sources: Iterable[str], use_cache: bool) -> None:
    """Give a project every image's labels, and the contents of those that have any."""
    described, archives = [], []
    for source in dict.fromkeys(sources):
        with progress_of(source) as progress:
            images = read_images(source, None, use_cache, progress)
        name = "<stdin>" if source == "-" else source
        described += [ImageDescription(each.names, each.labels) for each in images]
        archives += [Archive(name, each) for each in images if isinstance(each, BuiltImage)]
    project.built_images = described
    if archives:
        project.use_archives(archives)
