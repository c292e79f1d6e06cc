"""Results that stand for as long as the inputs that were really read stay the same."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Summaries(Generic[T]):
    def __init__(self) -> None:
        # By key, then by the names that were read, then by their values.
        self._kept: dict[Hashable, dict[tuple[str, ...], dict[Hashable, T]]] = defaultdict(dict)

    def find(
        self, key: Hashable, value_of: Callable[[str], Hashable]
    ) -> tuple[T, tuple[str, ...]] | None:
        """A result, and the names that it depends on."""
        for names, results in self._kept[key].items():
            if (result := results.get(tuple(map(value_of, names)))) is not None:
                return result, names
        return None

    def keep(
        self, key: Hashable, value_of: Callable[[str], Hashable], read: Iterable[str], result: T
    ) -> None:
        names = tuple(sorted(read))
        self._kept[key].setdefault(names, {})[tuple(map(value_of, names))] = result
