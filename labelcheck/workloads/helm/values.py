"""What a rendering's values files say about GPUs."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from labelcheck.findings import Note
from labelcheck.knowledge.workloads import search
from labelcheck.reasons import Assumed, Assumption, Why
from labelcheck.source import Span
from labelcheck.workloads.helm.charts import Rendering
from labelcheck.workloads.helm.outline import Entry, Outline
from labelcheck.workloads.model import Workload


class ChartValues:
    def __init__(self, rendering: Rendering, outlines: Sequence[Outline]) -> None:
        self.rendering = rendering
        self.outlines = outlines  # of the defaults, if there are any, and of each file on top
        self.overrides = outlines[len(outlines) - len(rendering.values) :]

    @property
    def overrides_turn_on_gpus(self) -> bool:
        return any(map(_turns_on_gpus, _settings(self.overrides)))

    def applied_to(self, workload: Workload) -> Workload:
        """Return the workload with its values files, and with any doubt that they leave."""
        paths = [each.source.path for each in self.outlines]
        files = map(Span.of_file, paths)
        notes = tuple(Note(each, "the chart is rendered with this file") for each in files)
        workload = workload._replace(values=notes, if_incomplete=self._open_setting)
        return workload.exempted(Why.REQUEST_IN_COMMENT if self._has_commented_request else None)

    @cached_property
    def _may_be_overridden(self) -> bool:
        """Whether it is left to whoever installs the chart to ask for GPUs."""
        is_on = any(map(_turns_on_gpus, _settings(self.outlines)))
        return not (self.rendering.is_configured or is_on)

    @cached_property
    def _has_commented_request(self) -> bool:
        outlines = self.outlines if self._may_be_overridden else self.overrides
        lines = (line for each in outlines for line in each.source.lines() if "#" in line)
        return any(search("values", "commented", line) for line in lines)

    @cached_property
    def _open_setting(self) -> Assumption | None:
        found = next(filter(_is_left_open, _settings(self.outlines)), None)
        if not (found and self._may_be_overridden):
            return None
        name, chart = ".".join(found.route), self.rendering.chart or "."
        return Assumption(Assumed.VALUES_COMPLETE, name, found.place, setting=chart)


def _settings(outlines: Iterable[Outline]) -> list[Entry]:
    """Return the keys that have nothing below them. A later file's replaces an earlier one's."""
    found = {entry.route: entry for outline in outlines for entry in outline.entries}
    return [entry for entry in found.values() if not entry.children]


def _turns_on_gpus(entry: Entry) -> bool:
    return bool(search("values", "on", f"{'.'.join(entry.route)}={entry.value}"))


def _is_left_open(entry: Entry) -> bool:
    setting = f"{'.'.join(entry.route)}={entry.value}"
    return bool(search("values", "open", setting)) and not search("values", "tuning", setting)
