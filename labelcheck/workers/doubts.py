"""Finds the labels that cast doubt on a worker's `cpu` verdict."""

from collections.abc import Iterator

from labelcheck.data import load_data
from labelcheck.errors import clipped, nearest
from labelcheck.knowledge.signs import gpu_word
from labelcheck.reasons import Reason, Why
from labelcheck.workers.model import WorkerImage, is_misspelling


def label_doubts(image: WorkerImage) -> Iterator[Reason]:
    """Yield the labels, in any stage and under any key, by which the author may ask for a GPU."""
    for key, (value, span) in (*image.image.labels.items(), *image.image.written_labels):
        is_about_gpus = key == image.key or is_misspelling(key, image.key) or gpu_word(key)
        if gpu_word(value) or (is_about_gpus and not _says_cpu(value, image)):
            yield Reason(Why.LABEL_MAY_ASK_FOR_GPU, clipped(key), span)


def _says_cpu(value: str, image: WorkerImage) -> bool:
    if queue := image.vocabulary.recognise(value):
        return queue == "cpu"
    is_misspelt = nearest(value, [image.vocabulary.word_for("cpu")], 0.75) is not None
    return is_misspelt or value.strip().lower() in load_data("signs")["off"]
