"""Finds the actions (`{{ ... }}`) of a template, and takes the randomness out of them."""

import re

from labelcheck.data import load_data

_QUOTED = r'"(?>[^"\\\n]++|\\.)*+"|`[^`]*+`|/\*(?>[^*]++|\*(?!/))*+(?:\*/)?'
# One that is never closed runs to the end, so that no text is searched twice.
ACTION = re.compile(rf"\{{\{{(?>{_QUOTED}|[^}}]|\}}(?!\}}))*+(?:\}}\}})?")
_TOKEN = re.compile(rf"{_QUOTED}|[.$]?\w++|[()|]|\s-\}}\}}|\}}\}}")
_STAND_INS: dict[str, str] = load_data("helm")["stand_ins"]
_PIPED_INTO: dict[str, str] = load_data("helm")["piped_into"]
_MAY_VARY = re.compile(rf"\b(?:{'|'.join(_STAND_INS | _PIPED_INTO)})\b")


def repeatable(template: str) -> str:
    """Return a template that renders the same at every run. Its lines keep their numbers."""
    return ACTION.sub(_repeatable_action, template) if _MAY_VARY.search(template) else template


def _repeatable_action(action: re.Match[str]) -> str:
    pending = [""]  # for each open parenthesis, what its present command is to be piped into

    def replaced(token: re.Match[str]) -> str:
        text = token[0]
        if text == "(":
            pending.append("")
        elif text in _PIPED_INTO:
            pending[-1] = _PIPED_INTO[text]
        elif text in ("|", ")") or text.endswith("}}"):
            following, pending[-1] = pending[-1], ""
            if text == ")" and len(pending) > 1:
                pending.pop()
            if following:
                return f" | {following} {text}"
        return _STAND_INS.get(text, text)

    return _TOKEN.sub(replaced, action[0]) if _MAY_VARY.search(action[0]) else action[0]
