"""The keys of a job file, which are also the options of a command line, and how each one's value is read."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from controlplane.jobspec.arrays import parse_array
from controlplane.jobspec.inputs import find_inputs
from controlplane.jobspec.paths import absolute, check_writable, inside_task
from controlplane.jobspec.reading import Context, Fields, Given, Misread, Options, Typed, at, sendable
from controlplane.model.errors import BadInput, suggest
from controlplane.model.jobs import Dependency, Input, Output, literal
from controlplane.model.units import parse_duration, parse_size
from controlplane.roster.criteria import parse_criterion

Parser = Callable[[Typed, Context], Any]

MAX_NAME = 256
MAX_ARGUMENT = 128 * 1024 - 1  # Linux's limit on one argument or variable
SPELLINGS = {"input": "inputs", "output": "outputs", "common_input": "common_inputs"}
# What other schedulers call a key. By its spelling, the nearest to `cpus` is `gpus`.
CALLED_ELSEWHERE = dict.fromkeys(("cpu", "cpus", "ncpus", "cores", "threads", "cpus_per_task"), "slots")
# In `to` and `outputs`, as `literal` leaves them. Any other `$` stays as it is.
_TASK_VARIABLE = re.compile(r"\$\$(\{)?(MUSTER_(?:JOB|TASK|INDEX))\b(?(1)\})")


def text(typed: Typed) -> str:
    with at(typed.place):
        if typed.value is None:
            raise BadInput("a value is missing or null; give one, in quotes if it is that word or empty")
        if not isinstance(typed.value, str):
            raise BadInput("one value is needed here, not a list or a mapping; quote it if it is text")
        if len(sendable(typed.value).encode()) > MAX_ARGUMENT:
            raise BadInput("a value may have 128K; put this in a file, and make that an input")
        return typed.value


def items(typed: Typed) -> list[Typed]:
    """A list of one may be written without its brackets."""
    return typed.value if isinstance(typed.value, list) else [typed]


def _one(parse: Callable[[str], Any]) -> Parser:
    return lambda typed, context: parse(text(typed))


def _many(parse: Callable[[str], Any], most: int = 10_000) -> Parser:
    def read(typed: Typed, context: Context) -> tuple[Any, ...]:
        if len(items(typed)) > most:
            raise BadInput(f"this list may have {most} entries; shorten it")
        values = []
        for item in items(typed):
            with at(item.place):
                values.append(parse(text(item)))
        return tuple(dict.fromkeys(values))

    return read


def whole(typed: str, low: int = 1, high: int = 10**9) -> int:
    if not re.fullmatch(r"\s*[+-]?[0-9]{1,16}\s*", typed) or not low <= int(typed) <= high:
        raise BadInput(f"{typed[:80]!r} will not do; give a whole number from {low} to {high}")
    return int(typed)


def flag(typed: str) -> bool:
    if (word := typed.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise BadInput(f"{typed[:80]!r} will not do; write true or false")
    return word in ("true", "yes", "on", "1")


def seconds(typed: str) -> float:
    if not 0 < (duration := parse_duration(typed)) <= 1e10:
        raise BadInput(f"{typed!r} will not do; give a duration above 0 and below 300 years, or leave it out")
    return duration


def size(typed: str) -> int:
    if (amount := parse_size(typed)) > 2**53:
        raise BadInput(f"{typed!r} is more memory than any node has; check its unit")
    return amount


def job_name(typed: str) -> str:
    if not 0 < len(typed) <= MAX_NAME:
        raise BadInput(f"a name needs 1 to {MAX_NAME} characters, not {len(typed)}; give another")
    return typed


def _dependency(typed: str) -> Dependency:
    if not re.fullmatch("[0-9]{1,15}", typed):
        raise BadInput(f"{typed[:80]!r} is not a job's id; give the number that `muster submit` printed")
    return Dependency(int(typed))


def _criterion(typed: str) -> str:
    parse_criterion(typed)
    return typed


def _command(typed: Typed, context: Context) -> tuple[str, ...]:
    if isinstance(typed.value, dict):
        raise BadInput("the command was read as a mapping; put it in quotes")
    words = tuple(map(text, items(typed)))
    if not words or not words[0].strip():
        raise BadInput("the command is empty; say what to run")
    return words if isinstance(typed.value, list) else ("sh", "-c", words[0])


def _inputs(typed: Typed, context: Context) -> dict[Input, str]:
    """Each with the place that first named it."""
    found: dict[Input, str] = {}
    for item in items(typed):
        with at(item.place):
            for match in find_inputs(text(item), item.folder, context):
                found.setdefault(match, item.place)
    return found


def _to(typed: Typed, context: Context) -> str:
    check_writable(folder := absolute(typed.folder, path := text(typed)))
    # Or it would make a folder named $HOME, which is dangerous to remove.
    if re.match(r"\$\$\{?[A-Za-z_]\w*\}?(/|$)", _template(path)):
        raise BadInput(
            f"{path.partition('/')[0]} is not expanded here; write the path out, or start it with ~"
        )
    return _template(str(folder))


def _template(path: str) -> str:
    return _TASK_VARIABLE.sub(r"${\2}", literal(path))


def _checkpoint(typed: str) -> str:
    if re.search(r"\$\{?MUSTER_", typed):
        raise BadInput(f"no variable is expanded in {typed[:80]!r}; write * in its place")
    return inside_task(typed)


def _env(typed: Typed, context: Context) -> dict[str, str]:
    if isinstance(typed.value, dict):
        pairs = [(name, text(item), item.place) for name, item in typed.value.items()]
    else:
        pairs = []
        for item in items(typed):
            name, equals, value = text(item).partition("=")
            if not equals:
                raise Misread(item.place, f"{name[:80]!r} has no value; write NAME=VALUE")
            pairs.append((name, value, item.place))
    for name, _, place in pairs:
        if not re.fullmatch(r"[^=\s\0]+", sendable(name)):
            raise Misread(place, f"{name[:80]!r} cannot be a variable's name; leave out spaces and =")
    return {name: value for name, value, _ in pairs}


JOB_KEYS: dict[str, Parser] = {
    "name": _one(job_name),
    "priority": _one(lambda typed: whole(typed, -(10**9))),
    "after": _many(_dependency),
    "dispatcher": _one(job_name),
    "clean_env": _one(flag),
}
STEP_KEYS: dict[str, Parser] = {
    "command": _command,
    "array": lambda typed, context: parse_array(",".join(map(text, items(typed)))),
    "files_per_task": _one(whole),
    "slots": _one(whole),
    "nodes": _one(whole),
    "ranks": _one(whole),
    "memory": _one(size),
    "gpus": _one(lambda typed: whole(typed, 0)),
    "time": _one(seconds),
    "require": _many(_criterion, most=64),
    "inputs": _inputs,
    "common_inputs": _inputs,
    "outputs": _many(lambda typed: Output(_template(inside_task(typed)))),
    "to": _to,
    "in_place": lambda typed, context: context.folder if flag(text(typed)) else None,
    "env": _env,
    "retries": _one(lambda typed: whole(typed, 0)),
    "stall_after": _one(seconds),
    "checkpoint": _many(_checkpoint),
    "checkpoint_gap": _one(seconds),
    "checkpoint_settle": _one(seconds),
}
KEYS = JOB_KEYS | STEP_KEYS


def spelt_alike(typed: Mapping[str, Typed], known: Mapping[str, object]) -> Options:
    """The same, with each key in its one spelling."""
    found: Options = {}
    for written, value in typed.items():
        key = written.lower().replace("-", "_")
        key = SPELLINGS.get(key, key)
        if key not in known:
            remedy = suggest(CALLED_ELSEWHERE.get(key, key[:80]), known)
            raise Misread(value.place, f"there is no key {written[:80]!r}; {remedy}")
        if key in found:
            raise Misread(value.place, f"{key} is already given at {found[key].place}; keep one")
        found[key] = value
    return found


def typed_options(options: Mapping[str, object], folder: Path) -> Options:
    singular = {key: spelling for spelling, key in SPELLINGS.items()}

    def typed(value: object, place: str) -> Typed:
        if isinstance(value, range) and value and value.step > 0:
            return Typed(f"{value[0]}-{value[-1]}:{value.step}", place, folder)
        if isinstance(value, list | tuple | range | Iterator):
            return Typed([typed(item, place) for item in value], place, folder)
        if isinstance(value, Mapping):
            return Typed({str(key): typed(item, place) for key, item in value.items()}, place, folder)
        return Typed(None if value is None else str(value), place, folder)

    places = {key: "--" + singular.get(key, key).replace("_", "-") for key in options} | {
        "command": "the command"
    }
    return spelt_alike({key: typed(value, places[key]) for key, value in options.items()}, KEYS)


def read_keys(typed: Options, context: Context) -> Fields:
    fields = {}
    for key, value in typed.items():
        with at(value.place):
            fields[key] = Given(KEYS[key](value, context), value.place)
    return fields


def overlay(lower: Fields, upper: Fields) -> Fields:
    """`upper` wins, key by key. Within `env` it wins variable by variable."""
    if "env" in lower and "env" in upper:
        return lower | upper | {"env": Given(lower["env"].value | upper["env"].value, upper["env"].place)}
    return lower | upper
