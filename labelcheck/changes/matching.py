"""Pairs the findings of two revisions, across moved lines and renamed files."""

from collections import defaultdict
from collections.abc import Sequence

from labelcheck.changes.sides import Sides
from labelcheck.findings import Finding
from labelcheck.formats.baseline import entry_for


def unmatched(
    before: Sequence[Finding], after: Sequence[Finding], sides: Sides
) -> tuple[list[Finding], list[Finding]]:
    """Those that are only before, and those that are only after.

    A finding is the same one while it keeps its message or the text of its line.
    """
    old = {each: entry_for(each, sides.old.source) for each in before}
    new = {each: entry_for(each, sides.new.source) for each in after}
    for by_text, by_message in ((True, True), (False, True), (True, False)):
        waiting: dict[object, list[Finding]] = defaultdict(list)
        for each, entry in reversed(old.items()):
            path = sides.moved(entry.path)
            waiting[each.rule, path, entry.text * by_text, each.message * by_message].append(each)
        for each, entry in list(new.items()):
            if found := waiting[
                each.rule, entry.path, entry.text * by_text, each.message * by_message
            ]:
                del old[found.pop()], new[each]
    return list(old), list(new)
