"""Finds the actions (`{{ ... }}`) of a template, and takes the randomness out of them."""

import re

from labelcheck.data import load_data

_QUOTED = r'"(?>[^"\\\n]++|\\.)*+"|`[^`]*+`|/\*(?>[^*]++|\*(?!/))*+(?:\*/)?'
# One that is never closed runs to the end, so that no text is searched twice.
ACTION = re.compile(rf"\{{\{{(?>{_QUOTED}|[^}}]|\}}(?!\}}))*+(?:\}}\}})?")
_TOKEN = re.compile(rf"{_QUOTED}|[.$]?\w++|[()|]|\s-\}}\}}|\}}\}}")
_STAND_INS: dict[str, str] = load_data("helm")["stand_ins"]
_MAY_VARY = re.compile(rf"\b(?:keys|{'|'.join(_STAND_INS)})\b")


def repeatable(template: str) -> str:
    """Return a template that renders the same at every run. Its lines keep their numbers."""
    return ACTION.sub(_repeatable_action, template) if _MAY_VARY.search(template) else template


def _repeatable_action(action: re.Match[str]) -> str:
    unsorted = [False]  # for each open parenthesis, whether its present command is `keys`

    def replaced(token: re.Match[str]) -> str:
        text = token[0]
        if text == "(":
            unsorted.append(False)
        elif text == "keys":
            unsorted[-1] = True
        elif text in ("|", ")") or text.endswith("}}"):
            was_keys, unsorted[-1] = unsorted[-1], False
            if text == ")" and len(unsorted) > 1:
                unsorted.pop()
            if was_keys:
                return f" | sortAlpha {text}"
        return _STAND_INS.get(text, text)

    return _TOKEN.sub(replaced, action[0]) if _MAY_VARY.search(action[0]) else action[0]
