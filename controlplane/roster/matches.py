"""Answers to criteria already asked, kept current as nodes change."""

from collections import OrderedDict
from collections.abc import Mapping, Set

from controlplane.model.nodes import Node
from controlplane.roster.criteria import Criterion

Criteria = frozenset[Criterion]


class Matches:
    def __init__(self, nodes: Mapping[str, Node], capacity: int = 1024) -> None:
        self._nodes = nodes
        self._capacity = capacity
        self._answers: OrderedDict[Criteria, set[str]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._answers)

    def of(self, criteria: Criteria) -> Set[str]:
        if criteria not in self._answers:
            self._answers[criteria] = {name for name in self._nodes if self._meets(name, criteria)}
            if len(self._answers) > self._capacity:
                self._answers.popitem(last=False)
        self._answers.move_to_end(criteria)
        return self._answers[criteria]

    def refresh(self, name: str) -> None:
        """The node has come, changed or gone."""
        for criteria, names in self._answers.items():
            if name in self._nodes and self._meets(name, criteria):
                names.add(name)
            else:
                names.discard(name)

    def _meets(self, name: str, criteria: Criteria) -> bool:
        return all(criterion.holds(self._nodes[name]) for criterion in criteria)
