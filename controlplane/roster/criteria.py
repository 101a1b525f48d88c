"""Criteria that select nodes: globs on text, bounds on numbers."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from controlplane.model.errors import BadInput
from controlplane.model.nodes import LABEL_NAME, Node
from controlplane.model.units import parse_size

TEXT_KEYS = ("name", "sysname", "release", "version", "machine", "image", "comment")
NUMBER_KEYS = ("cpus", "mhz", "memory", "gpus")
BUILT_IN_KEYS = TEXT_KEYS + NUMBER_KEYS
MAX_LENGTH = 1024

_CRITERION = re.compile(rf"\s*({LABEL_NAME})\s*(!=|>=|<=|==?)\s*(.*?)\s*", re.DOTALL)
_NUMBER = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]+)?")


class Criterion(NamedTuple):
    key: str
    operator: str
    text: str
    number: float | None

    def __str__(self) -> str:
        return f"{self.key}{self.operator}{self.text}"

    def holds(self, node: Node) -> bool:
        value = value_of(node, self.key)
        if self.operator in ("=", "!="):
            return (value is not None and self._equals(value)) == (self.operator == "=")
        if value is None or self.number is None or not _NUMBER.fullmatch(value):
            return False
        return float(value) >= self.number if self.operator == ">=" else float(value) <= self.number

    def _equals(self, value: str) -> bool:
        if self.key in NUMBER_KEYS and self.number is not None:
            return float(value) == self.number
        globs = self.text.split("|") if self.key == "name" else [self.text]
        return any(fnmatchcase(value.casefold(), glob.casefold()) for glob in globs)


def value_of(node: Node, key: str) -> str | None:
    if key == "name":
        return node.name
    if key == "comment":
        return node.profile.comment
    if key in BUILT_IN_KEYS:
        fact = getattr(node.profile.facts, key)
        return None if fact is None else str(fact)
    return next((value for label, value in node.profile.labels.items() if label.lower() == key), None)


@lru_cache(maxsize=1024)
def parse_criterion(text: str) -> Criterion:
    if len(text) > MAX_LENGTH or not (match := _CRITERION.fullmatch(text)):
        raise BadInput(
            f"{text[:80]!r} is not a criterion; write KEY=GLOB, KEY!=GLOB, KEY>=NUMBER or KEY<=NUMBER, "
            "in quotes if a shell reads it"
        )
    key, operator, wanted = match[1].lower(), match[2].replace("==", "="), match[3]
    number = float(wanted) if _NUMBER.fullmatch(wanted) else None
    is_glob = bool(set(wanted) & set("*?["))
    if key == "memory" and not is_glob:
        # `muster nodes --json` gives bytes, but a small bare number was meant as something else.
        number = number if number and number >= 2**24 else parse_size(wanted)
    if operator in (">=", "<="):
        if key in TEXT_KEYS:
            raise BadInput(f"in {text!r}, {key} is text; match it with = and a glob")
        if number is None:
            raise BadInput(f"in {text!r}, {operator} needs a number")
    if key in NUMBER_KEYS and number is None and not is_glob:
        raise BadInput(f"in {text!r}, {key} is a number; write it as in {key}=4 or {key}>=4")
    return Criterion(key, operator, wanted, number)
