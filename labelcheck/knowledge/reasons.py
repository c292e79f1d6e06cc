"""Puts a typed reason or assumption into words."""

import json

from labelcheck.data import load_data
from labelcheck.reasons import Assumed, Assumption, Reason


def words_for(reason: Reason) -> str:
    """Return a clause that states the reason, without its place."""
    template: str = load_data("reasons")[reason.why]
    return template.replace("{}", reason.subject)


def placed_words_for(reason: Reason) -> str:
    """Return a clause that states the reason, followed by its place in parentheses."""
    return f"{words_for(reason)} ({reason.span})"


def no_unseen_gpu_use(sign: Reason | None) -> Assumption | None:
    """Return what a `cpu` verdict assumes if the image has no framework, but this sign of a GPU.

    Such a verdict rests only on what was not found.
    """
    return sign and Assumption(Assumed.NO_UNSEEN_GPU_USE, words_for(sign), sign.span)


def what_is_assumed(assumption: Assumption) -> str:
    """Return the sentence that a hint gives as `assumes`."""
    return _filled(assumption, "assumes")


def how_to_settle(assumption: Assumption) -> str:
    """Return the advice that turns a hint into a finding, or into nothing."""
    return f"to settle what this assumes, {_filled(assumption, 'settle')}"


def _filled(assumption: Assumption, field: str) -> str:
    template: str = load_data("assumptions")[assumption.kind][field]
    setting = json.dumps(assumption.setting, ensure_ascii=False)
    pieces = (piece.replace("{setting}", setting) for piece in template.split("{subject}"))
    return assumption.subject.join(pieces)
