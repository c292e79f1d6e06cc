"""Tells a misspelling of the routing label from a different label."""

from labelcheck.errors import nearest


def is_misspelling(key: str, wanted: str) -> bool:
    # `isCPUWorker` and `isMLWorker` are close to `isGPUWorker`, but mean something else.
    is_on_topic = key.lower().count("gpu") == wanted.lower().count("gpu")
    return key != wanted and is_on_topic and nearest(key, [wanted], 0.85) is not None
