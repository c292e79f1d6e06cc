"""A scenario made from the project. It runs from the same text that `--write-scenario` saves."""

import io
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from labelcheck import limits
from labelcheck.masking import mask, mask_data
from labelcheck.source import Source
from labelcheck.unknowns import show

_WIDTH = 120


class ScenarioDraft(NamedTuple):
    data: dict[str, Any]
    assumptions: Sequence[str]

    def source(self, name: str) -> Source:
        """Return the scenario as YAML, with the assumptions as comments at the top."""
        from ruamel.yaml import YAML  # slow to import, and a scenario file does not need it

        yaml = YAML(typ="safe")
        yaml.width = _WIDTH
        yaml.representer.sort_base_mapping_type_on_output = False
        text = io.StringIO()
        text.writelines(map(_comment, self.assumptions))
        yaml.dump(_writable(self.data), text)
        return Source(name, text.getvalue())


def clip(name: str) -> str:
    """Cut a name to the length that a scenario allows."""
    return name[: limits.SCENARIO_NAME_CHARS]


def _comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else "?" for char in mask(show(text))) + "\n"


def _writable(data: dict[str, Any]) -> Any:
    """Return a masked copy with no undecodable bytes, and no shared parts to become anchors."""
    return json.loads(json.dumps(mask_data(data), ensure_ascii=False).encode(errors="replace"))
