"""What a local cluster consists of, and how the options of `muster local start` change that."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput, suggest
from controlplane.model.nodes import NODE_NAME
from controlplane.model.settings import HeadSettings, NannySettings
from controlplane.roster.hours import parse_hours

FORMAT = 1
MAX_NODES = 200
MAX_WORKERS_FILE = 2**20
DEFAULT_NODES, DEFAULT_SLOTS = 3, 4
# The cluster's own wiring.
FIXED = {"state", "identity", "socket", "host", "port", "head_host", "head_port"}


class Plan(Struct):
    """Settings are as they were typed."""

    format: int = FORMAT
    head: dict[str, Any] = {}
    nannies: dict[str, Any] = {}
    nodes: dict[str, dict[str, Any]] = {}  # each one's own


class Worker(Struct):
    worker_id: int | str
    slots: Annotated[int, Meta(ge=1)]
    port: int = 0
    labels: dict[str, str | int] = {}
    comment: str = ""
    hours: str = ""
    gpus: list[str] | None = None


class Workers(Struct):
    workers: Annotated[list[Worker], Meta(min_length=1, max_length=MAX_NODES)]


def revise(
    plan: Plan | None, nodes: int | None, slots: int | None, config: Path | None, settings: Sequence[str]
) -> Plan:
    if config and (nodes, slots) != (None, None):
        raise BadInput("--config gives the nodes and their slots; leave out --nodes and --slots")
    nodes = DEFAULT_NODES if plan is None and nodes is None else nodes
    plan = plan or Plan()
    if config:
        plan.nodes = _read_workers(config)
    elif nodes is not None:
        usual = next(iter(plan.nodes.values()), {"slots": DEFAULT_SLOTS})["slots"]
        plan.nodes = {
            f"n{number}": plan.nodes.get(f"n{number}", {"slots": usual}) for number in range(1, nodes + 1)
        }
    if slots:
        plan.nodes = {name: own | {"slots": slots} for name, own in plan.nodes.items()}
    for setting in settings:
        _set(plan, setting)
    return plan


def _set(plan: Plan, setting: str) -> None:
    typed, equals, value = sendable(setting).partition("=")
    key = typed.strip().lower().replace("-", "_")
    head, nanny = (set(kind.__struct_fields__) - FIXED for kind in (HeadSettings, NannySettings))
    if not equals:
        raise BadInput(f"--set: {setting!r} is not KEY=VALUE")
    if key not in head | nanny - {"slots"}:
        raise BadInput(
            f"--set: a local cluster has no setting {key!r}; {suggest(key, head | nanny - {'slots'})}"
        )
    try:
        (plan.head if key in head else plan.nannies)[key] = (
            msgspec.json.decode(value) if value[:1] in ("[", "{") else value
        )
    except msgspec.DecodeError as error:
        raise BadInput(f"--set {key}: {error}") from None


def _read_workers(path: Path) -> dict[str, dict[str, Any]]:
    try:
        if path.stat().st_size > MAX_WORKERS_FILE:
            raise BadInput("a workers file may have 1M")
        nodes = {}
        for worker in msgspec.json.decode(path.read_text("utf-8-sig"), type=Workers, strict=False).workers:
            name = f"n{worker.worker_id}"
            if name in nodes or not re.fullmatch(NODE_NAME, name):
                raise BadInput(
                    f"worker_id {worker.worker_id!r} is used twice, or cannot be part of a node's name"
                )
            parse_hours(worker.hours)
            own = msgspec.structs.asdict(worker) | {
                "labels": {key: str(value) for key, value in worker.labels.items()}
            }
            nodes[name] = {key: value for key, value in own.items() if value and key != "worker_id"}
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}; check the path and its permissions") from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        example = '{"workers": [{"worker_id": 1, "slots": 4}]}'
        raise BadInput(f"{path}: {error}; write JSON in UTF-8, as in {example}") from None
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    return nodes
