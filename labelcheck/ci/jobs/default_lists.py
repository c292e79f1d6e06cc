"""Decides whether a job computes with a list of GPUs under `env`, or only has it as a default."""

from collections.abc import Mapping

from labelcheck.analysis.facts import WatchedValue
from labelcheck.ci.gpus.state import ENV_FILE, Effects
from labelcheck.ci.gpus.trace import Claim
from labelcheck.knowledge.tools import pattern


class DefaultLists:
    """The pins under a workflow's or a job's `env`, and what its steps do with them."""

    def __init__(self) -> None:
        self.pins: dict[str, list[Claim]] = {}  # by variable
        self._replaced: set[str] = set()  # for at least one step
        self._exported: set[str] = set()  # for all later steps
        self._used: set[str] = set()

    def note_step(self, effects: Effects, own_env: Mapping[str, str]) -> None:
        """Record which of the lists a step replaces, and which it computes with."""
        if not self.pins:
            return
        self._exported.update(effects.written[ENV_FILE])
        assigned = (fact.name for fact in effects.facts if isinstance(fact, WatchedValue))
        replaced = {*self._exported, *own_env, *assigned}
        self._replaced |= replaced
        programs = (event.chain[-1].message for event in effects.trace.all("program"))
        if effects.trace.work or any(map(pattern("programs", "computing").search, programs)):
            self._used |= self.pins.keys() - replaced

    @property
    def unused(self) -> list[Claim]:
        """The pins that are replaced, and under which nothing computes."""
        names = self._replaced - self._used
        return [claim for name, claims in self.pins.items() if name in names for claim in claims]
