"""Puts a typed reason into words."""

from labelcheck.data import load_data
from labelcheck.reasons import Reason


def words_for(reason: Reason) -> str:
    """Return a clause that states the reason, without its place."""
    template: str = load_data("reasons")[reason.why]
    return template.replace("{}", reason.subject)


def placed_words_for(reason: Reason) -> str:
    """Return a clause that states the reason, followed by its place in parentheses."""
    return f"{words_for(reason)} ({reason.span})"
