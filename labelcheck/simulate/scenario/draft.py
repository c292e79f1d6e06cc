"""A scenario made from the project. It runs from the very text that `--write-scenario` saves."""

import io
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from labelcheck.masking import mask, mask_data
from labelcheck.source import Source
from labelcheck.unknowns import show

_WIDTH = 120


class ScenarioDraft(NamedTuple):
    data: dict[str, Any]
    assumptions: Sequence[str]

    def source(self, name: str) -> Source:
        """The assumptions as comments, and then the data."""
        from ruamel.yaml import YAML

        yaml = YAML(typ="safe")
        yaml.width = _WIDTH
        yaml.representer.sort_base_mapping_type_on_output = False
        text = io.StringIO()
        text.writelines(map(_comment, self.assumptions))
        yaml.dump(_writable(self.data), text)
        return Source(name, text.getvalue())


def _comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else "?" for char in mask(show(text))) + "\n"


def _writable(data: dict[str, Any]) -> Any:
    """A copy with no shared parts, which would become anchors, and no undecodable bytes."""
    return json.loads(json.dumps(mask_data(data), ensure_ascii=False).encode(errors="replace"))
