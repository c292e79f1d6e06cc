"""Finds the jobs of one run that compete for a concurrency group or for a host's slots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from labelcheck.ci.model import Leg
from labelcheck.ci.runs.conditions import hold_together
from labelcheck.ci.runs.entrants import SIBLING, Entrant, Hold, Level
from labelcheck.ci.runs.model import Collision, Crowd
from labelcheck.findings import Note
from labelcheck.formats.actions.expressions.values import as_text
from labelcheck.grouping import grouped
from labelcheck.limits import Budget
from labelcheck.reasons import Assumed, Assumption

_SHOWN = 4  # of the parts of a collision


class _Claim(NamedTuple):
    hold: Hold
    part: Entrant


class _Concurrent(NamedTuple):
    """Entrants that can run at the same time."""

    members: list[Entrant]
    assumption: Assumption | None


def _divergence(one: Entrant, other: Entrant) -> tuple[int, Level, Level] | None:
    """Return the depth and the jobs at which two routes differ; None if one contains the other."""
    for depth, (first, second) in enumerate(zip(one.levels, other.levels, strict=False)):
        if first.stop[:3] != second.stop[:3]:
            return depth, first, second
    return None


def _may_run_with(entrant: Entrant, members: Sequence[Entrant]) -> bool:
    """Return whether `needs`, `max-parallel` and outer groups let the jobs run at once."""
    siblings: dict[int, set[int]] = {}  # the other legs of its own matrices, by depth
    for member in members:
        divergence = _divergence(entrant, member)
        if divergence is None:
            return False
        depth, own, other = divergence
        if own.stop.job in other.ancestors or other.stop.job in own.ancestors:
            return False
        if own.stop.job == other.stop.job:
            siblings.setdefault(depth, set()).add(other.stop.position)
            if len(siblings[depth]) >= own.max_parallel:
                return False
        if any(
            a.name == b.name and a.holder != b.holder for a in entrant.holds for b in member.holds
        ):
            return False
    return True


def _concurrent_sets(
    entrants: Sequence[Entrant], size: int, budget: Budget
) -> Iterator[_Concurrent]:
    """Yield up to `size` entrants that run together, starting from each job in turn.

    The sets that are certain to run together come before those that only may.
    """
    anchors = grouped(entrants, lambda each: tuple(job for job, _ in each.address))
    for accepted in ((True,), (True, None)):
        for anchor, *_ in anchors.values():
            members = [anchor]
            for entrant in entrants:
                if len(members) == size:
                    break
                budget.spend(len(members))
                conditions = [each.conditions for each in (*members, entrant)]
                if (
                    _may_run_with(entrant, members)
                    and hold_together(conditions, budget) in accepted
                ):
                    members.append(entrant)
            yield _Concurrent(members, _overlap_assumption(members, budget))


def _overlap_assumption(members: Sequence[Entrant], budget: Budget) -> Assumption | None:
    for level in (level for member in members for level in member.levels):
        if level.stop.position == SIBLING:
            return Assumption(Assumed.SEVERAL_LEGS, level.stop.job, level.span)
    if not hold_together((member.conditions for member in members), budget):
        return Assumption(Assumed.RUN_TOGETHER)
    return next(filter(None, (member.leg.if_gpu for member in members)), None)


def _places(members: Iterable[Entrant], remark: str) -> tuple[Note, ...]:
    """Return a note for each job on the members' routes."""
    levels = (level for member in members for level in member.levels)
    return tuple(
        dict.fromkeys(Note(each.span, f"job `{each.stop.job}` {remark}") for each in levels)
    )


def _name(entrant: Entrant) -> str:
    return " / ".join([*(stop.job for stop in entrant.leg.route[:-1]), entrant.leg.name])


def collisions(entrants: Sequence[Entrant], budget: Budget) -> Iterator[Collision]:
    """Yield a collision for each group that several parts of the run claim at once."""
    by_name: dict[str, dict[object, _Claim]] = defaultdict(dict)
    for entrant in entrants:
        for hold, part in entrant.claimants():
            by_name[hold.name].setdefault(hold.holder, _Claim(hold, part))
    for claims in (list(each.values()) for each in by_name.values() if len(each) > 1):
        yield from list(_deadlocks(claims)) or _collision(claims, budget)


def _deadlocks(claims: Sequence[_Claim]) -> Iterator[Collision]:
    """Yield the claims that are made inside a part which holds the group already."""
    for claim, *_ in grouped(claims, lambda claim: claim.hold.span).values():
        hold, part = claim
        if outer := next((each for each in part.holds if each.name == hold.name), None):
            places = (Note(outer.span, "this holds the group first"), *part.leg.callers)
            difference = _difference(claim, claims)
            yield Collision(
                "deadlocks", hold.span, (_name(part),), places, difference, part.leg.if_gpu
            )


def _collision(claims: Sequence[_Claim], budget: Budget) -> Iterator[Collision]:
    held = {id(part): hold for hold, part in claims}
    for members, assumption in _concurrent_sets([part for _, part in claims], _SHOWN, budget):
        holds = [held[id(member)] for member in members]
        cancelling = [hold for hold in holds if hold.cancels]
        # Without `cancel-in-progress`, one part runs and one waits. A third replaces that one.
        replaces = len(members) > 2 and not any(hold.keeps_waiting for hold in holds)
        if not (cancelling or replaces):
            cancelling = [hold for hold in holds if hold.cancels is None]
            assumption = assumption or Assumption(Assumed.GROUP_CANCELS)
        if len(members) > 1 and (cancelling or replaces):
            span = holds[1].span
            others = dict.fromkeys(hold.span for hold in holds if hold.span != span)
            yield Collision(
                "cancels" if cancelling else "replaces",
                span,
                tuple(map(_name, members)),
                (
                    *(Note(each, "the same group") for each in others),
                    *_places(members, "claims it"),
                ),
                _difference(_Claim(holds[1], members[1]), claims),
                assumption,
            )
            return


def _difference(claim: _Claim, claims: Sequence[_Claim]) -> str:
    """Return what a claim's group can name so that it is unique; empty if nothing does."""
    hold = claim.hold
    alike = [part for other, part in claims if other.span == hold.span]
    if len(alike) == 1:
        return claim.part.levels[-1].stop.job
    _, is_workflow = hold.holder
    callers = {each.address if is_workflow else each.address[:-1]: each for each in alike}
    parts = [] if len(callers) == len(alike) else ["strategy.job-index"]
    if len(callers) > 1:
        calls = [each.levels[len(at) - 1].inputs for at, each in callers.items()]
        counts = {key: len({as_text(call.get(key)) for call in calls}) for key in calls[0]}
        unique = [key for key, count in counts.items() if count == len(calls)]
        keys = unique[:1] or [key for key, count in counts.items() if count > 1]
        if not keys:
            return ""
        parts = [*(f"inputs.{key}" for key in keys), *parts]
    return "-".join(f"${{{{ {part} }}}}" for part in parts)


def _waits_for_gpus(leg: Leg) -> bool:
    """Return whether a leg waits in its slot for a known number of a shared host's GPUs."""
    runner, calls = leg.runner, leg.trace.queue_calls
    waits = any(not call.remote for call in calls) or any(
        claim.kind == "allocator" for claim in leg.claims
    )
    is_host_known = runner.gpus and runner.host and runner.is_fixed and len(leg.selectors) == 1
    fits = 0 < (leg.gpus_needed or 0) <= (runner.gpus or 0)
    return bool(waits and runner.shared and runner.slots != 1 and is_host_known and fits)


def crowds(entrants: Sequence[Entrant], budget: Budget) -> Iterator[Crowd]:
    """Yield a crowd for each host on which the run can hold every slot, with too few GPUs."""
    waiting = [
        entrant
        for entrant in entrants
        if _waits_for_gpus(entrant.leg) and all(position >= 0 for _, position in entrant.address)
    ]
    waiting.sort(key=lambda entrant: -(entrant.leg.gpus_needed or 0))
    for host, own in grouped(waiting, lambda entrant: entrant.leg.runner.host or "").items():
        gpus, slots = own[0].leg.runner.gpus or 0, own[0].leg.runner.slots
        for members, assumption in _concurrent_sets(own, slots or len(own), budget):
            needs = tuple(sorted((member.leg.gpus_needed or 0 for member in members), reverse=True))
            if len(members) < (slots or 2) or sum(needs) <= gpus:
                continue
            if slots is None:
                assumption = Assumption(Assumed.FEW_SLOTS, str(len(members)), setting=host)
            first = members[0]
            divergences = filter(None, (_divergence(first, other) for other in members))
            depths = {depth if a.stop.job == b.stop.job else -1 for depth, a, b in divergences}
            fitting = sum(total <= gpus for total in accumulate(needs))
            is_one_matrix = len(depths) == 1 and min(depths) >= 0
            span = first.levels[max(0, min(depths))].span
            places = tuple(note for note in _places(members, "takes a slot") if note.span != span)
            yield Crowd(
                span, host, gpus, needs, places, fitting if is_one_matrix else None, assumption
            )
            break
