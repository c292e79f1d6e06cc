"""Concurrency groups and `max-parallel`: what holds a job back before it asks for a runner."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from labelcheck.simulate.queue.model import Gate, SimJob

_Action = Callable[[int], None]  # takes a job's position, and must not call the gates at once


@dataclass(slots=True, eq=False)
class _Party:
    """The jobs that hold one place at a gate together: a workflow's run, or a single job."""

    gate: Gate
    members: dict[int, None] = field(default_factory=dict)  # the unfinished jobs, in order
    held_back: list[int] = field(default_factory=list)
    has_asked: bool = False


class Gates:
    def __init__(self, jobs: Sequence[SimJob], retry: _Action, cancel: _Action) -> None:
        self._retry, self._cancel = retry, cancel
        self._inside: dict[str, list[_Party]] = defaultdict(list)
        self._pending: dict[str, deque[_Party]] = defaultdict(deque)
        self._parties: dict[int, list[_Party]] = defaultdict(list)  # by job
        known: dict[tuple[str, int, str | int], _Party] = {}
        for position, job in enumerate(jobs):
            for gate in job.gates:
                key = gate.name, job.run, job.workflow if gate.is_for_workflow else position
                party = known.setdefault(key, _Party(gate))
                party.members[position] = None
                self._parties[position].append(party)

    def let_through(self, position: int) -> bool:
        """Say whether a job passes all of its gates. If not, it is later retried or cancelled."""
        for party in self._parties.get(position, ()):
            if not party.has_asked:
                self._ask(party)
            if party not in self._inside[party.gate.name]:
                party.held_back.append(position)
                return False
        return True

    def leave(self, position: int) -> None:
        for party in self._parties.get(position, ()):
            del party.members[position]
            if not party.members and party in (inside := self._inside[party.gate.name]):
                inside.remove(party)
                self._open(party.gate.name)

    def _ask(self, party: _Party) -> None:
        party.has_asked = True
        gate, pending = party.gate, self._pending[party.gate.name]
        if gate.policy != "wait":
            superseded = [*pending, *(self._inside[gate.name] if gate.policy == "cancel" else ())]
            pending.clear()
            for other in superseded:
                for member in other.members:
                    self._cancel(member)
        pending.append(party)
        self._open(gate.name)

    def _open(self, name: str) -> None:
        inside, pending = self._inside[name], self._pending[name]
        while pending and len(inside) < pending[0].gate.places:
            party = pending.popleft()
            if party.members:
                inside.append(party)
                for position in party.held_back:
                    self._retry(position)
