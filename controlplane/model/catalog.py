"""Catalog entries, and the queries that select them."""

import re
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from controlplane.model.errors import BadInput
from controlplane.model.jobs import Copy, Input

KEY = r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"
MAX_QUERY = 4096
_NUMBER = r"[+-]?[0-9]+(?:\.[0-9]+)?"
_CONDITION = re.compile(rf"\s*({KEY})\s*(!=|!~|\[\]|>=|<=|==|=|~|>|<)(.*)", re.DOTALL)
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    ">=": float.__ge__,
    "<=": float.__le__,
    ">": float.__gt__,
    "<": float.__lt__,
}


class Entry(Struct, frozen=True):
    name: Annotated[str, Meta(pattern=r"\A[^\x00-\x1f?][^\x00-\x1f]{0,1023}\Z")]
    copies: Annotated[tuple[Copy, ...], Meta(min_length=1, max_length=10_000)]
    metadata: Annotated[
        dict[Annotated[str, Meta(pattern=rf"\A{KEY}\Z")], Annotated[str, Meta(max_length=1024)]],
        Meta(max_length=100),
    ] = {}
    owner: str = ""

    @property
    def filename(self) -> str:
        return self.copies[0].path.rpartition("/")[2]

    def value(self, key: str) -> str | None:
        """The key is in lower case."""
        if key in BUILT_IN_KEYS:
            return str(getattr(self, key))
        return next((value for name, value in self.metadata.items() if name.lower() == key), None)

    def as_input(self, exists: Callable[[str], bool]) -> Input:
        """A copy that the submitter should see, and that is gone, counts only where there is no other."""
        on_nodes = tuple(copy for copy in self.copies if copy.node)
        paths = [copy.path for copy in self.copies if not copy.node]
        return Input(self.filename, next(filter(exists, paths), None if on_nodes else paths[0]), on_nodes)


BUILT_IN_KEYS = ("name", "filename", "owner")


class Condition(Struct, frozen=True):
    key: str
    operator: str
    alternatives: tuple[str, ...]

    def holds(self, entry: Entry) -> bool:
        value = entry.value(self.key)
        found = value is not None and any(self._fits(value, wanted) for wanted in self.alternatives)
        return found != self.operator.startswith("!")

    def _fits(self, value: str, wanted: str) -> bool:
        if self.operator.endswith("="):
            if self.operator not in _ORDERS:
                return value == wanted
        elif self.operator.endswith("~"):
            return wanted in value
        if not re.fullmatch(_NUMBER, value):
            return False
        if self.operator == "[]":
            low, high = _bounds(wanted)
            return low <= float(value) <= high
        return _ORDERS[self.operator](float(value), float(wanted))


def parse_query(query: str) -> tuple[Condition, ...]:
    """Conditions such as `year=2024||2025,kind!=test,filename~run,run[]1-4`, all of which must hold."""
    if len(query) > MAX_QUERY:
        raise BadInput(f"a catalog query may have {MAX_QUERY} characters; this one has {len(query)}")
    return tuple(_parse_condition(text) for text in query.split(",") if text.strip())


def _parse_condition(text: str) -> Condition:
    if not (match := _CONDITION.fullmatch(text)):
        raise BadInput(f"{text!r} is not a catalog condition; write KEY=VALUE, KEY~PART or KEY[]LOW-HIGH")
    key, operator = match[1].lower(), match[2]
    alternatives = tuple(value.strip() for value in match[3].split("||"))
    for value in alternatives:
        if operator == "[]":
            _bounds(value)
        elif operator in _ORDERS and not re.fullmatch(_NUMBER, value):
            raise BadInput(f"in {text!r}, {operator} needs a number")
    return Condition(key, operator, alternatives)


def _bounds(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(rf"({_NUMBER})\s*-\s*({_NUMBER})", text)):
        raise BadInput(f"{text!r} is not a range of numbers; write it as in run[]1-4")
    if float(match[1]) > float(match[2]):
        raise BadInput(f"the range {text!r} runs backwards; put the lower number first")
    return float(match[1]), float(match[2])
