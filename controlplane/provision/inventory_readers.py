"""The readers from which those of the inventory's variables are built.

A reader takes the value as Ansible gives it and returns it in its one plain form, or raises `Wrong`.
Ansible's values are subclasses of the built-in types, and INI may give text where YAML gives a number.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface
from typing import Any

from controlplane.model.errors import BadInput, suggest

Reader = Callable[[Any], Any]

_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Wrong(Exception):
    """Its arguments are all the faults of one value, each written as `cause; remedy`."""


def faults(reader: Reader, value: object) -> list[str]:
    try:
        reader(value)
    except (Wrong, BadInput) as error:
        return list(error.args)
    return []


def each(items: Iterable[tuple[str, Reader, object]], more: Iterable[str] = ()) -> list[Any]:
    """Read the parts of a value, going on past the first fault."""
    values, found = [], list(more)
    for place, reader, value in items:
        try:
            values.append(reader(value))
        except (Wrong, BadInput) as error:
            found += [f"{place}: {fault}" if place else fault for fault in error.args]
    if found:
        raise Wrong(*found)
    return values


def text(value: object) -> str:
    if value is None:
        raise Wrong("it has no value; give it one, or remove it")
    if isinstance(value, Mapping | list | tuple):
        raise Wrong("it was read as a list or a mapping; write one value, in quotes")
    if not isinstance(value, str):
        kind = (
            "a boolean"
            if isinstance(value, bool)
            else "a number"
            if isinstance(value, int | float)
            else "a date"
        )
        raise Wrong(f"it was read as {kind} ({value}); quote it")
    return "".join(value).strip()


def matching(pattern: str, what: str, remedy: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, typed := text(value)):
            raise Wrong(f"{typed[:80]!r} is not {what}; {remedy}")
        return typed

    return read


def whole(low: int, high: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if not re.fullmatch("[0-9]{1,10}", typed := str(value).strip()) or not low <= int(typed) <= high:
            raise Wrong(f"{typed[:80]!r} will not do; give a whole number from {low} to {high}")
        return int(typed)

    return read


def flag(value: object) -> bool:
    if (typed := str(value).lower()) not in _TRUE + _FALSE:
        raise Wrong(f"{typed[:80]!r} is not a boolean; write true or false")
    return typed in _TRUE


def list_of(reader: Reader) -> Callable[[object], list[Any]]:
    def read(value: object) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise Wrong("it is not a list; write it as [first, second]")
        return each(("", reader, item) for item in value)

    return read


def mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise Wrong("it is not a mapping; write it as {key: value}")
    return value


def record(readers: Mapping[str, Reader], value: object, needed: Iterable[str] = ()) -> dict[str, Any]:
    given = mapping(value)
    strays = [f"there is no key {key}; {suggest(str(key), readers)}" for key in given if key not in readers]
    missing = [f"it has no {key}; add one" for key in needed if key not in given]
    keys = [key for key in readers if key in given]
    return dict(
        zip(keys, each(((key, readers[key], given[key]) for key in keys), strays + missing), strict=True)
    )


def one_of(choices: Iterable[str], what: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (choice := text(value).lower()) not in choices:
            raise Wrong(f"{choice[:80]!r} is not {what}; {suggest(choice, choices)}")
        return choice

    return read


def network(value: object) -> IPv4Network | IPv6Network:
    typed = text(value)
    try:
        given = ip_interface(typed)
    except ValueError:
        raise Wrong(f"{typed!r} is not a network; write it as in 192.0.2.0/24") from None
    if "/" not in typed:
        raise Wrong(f"{typed} has no prefix length; write it as in 192.0.2.0/24")
    if given.ip != given.network.network_address:
        raise Wrong(f"{typed} is an address within a network; did you mean {given.network}?")
    return given.network


def address(value: object) -> str:
    try:
        return str(ip_address(text(value)))
    except ValueError:
        raise Wrong(f"{text(value)!r} is not an address; write it as in 192.0.2.11") from None


def plain(value: Any) -> Any:
    """Without Ansible's subclasses, which msgspec does not take for the built-in types."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return "".join(value)
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)


plain_name = matching(
    r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", "a plain name", "use letters, digits, '.', '-' and '_'"
)
path = matching(r"/[^\x00\n]*", "an absolute path", "start it with /")
line = matching(r"[^\x00-\x1f]{0,1024}", "one short line", "use up to 1024 characters, with no line break")
host = matching(r"\w[\w.:-]*|::[\w.:]+", "a host", "give its name or address")
interface = matching(r"\w[\w.-]{0,14}", "an interface's name", "copy it from `ip link`")
