"""From a task to the files that its directory starts with."""

import math
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from controlplane.dispatch import orders
from controlplane.dispatch.portable.globs import as_regex
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job
from controlplane.model.orders import Order
from controlplane.model.settings import HeadSettings
from controlplane.scheduler.work import LiveTask

TASK_SCRIPT = Path(__file__).with_name("task.sh").read_text()
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"

# No user's text holds a NUL, so a pair of them can mark a variable of task.sh inside it.
HERE, NODE, NODES = "\0here\0", "\0node\0", "\0nodes\0"
# A shell cannot export other names, or has its own ideas about them.
_EXPORTABLE = re.compile(r"(?!BASH|(E?UID|PPID|SHELLOPTS|OPTIND|IFS|RANDOM|SECONDS|LINENO)\Z)[A-Z][A-Z0-9_]*")


def check(job: Job, dispatcher: str) -> None:
    """Refuses what task.sh cannot do."""
    for step in job.steps:
        nannies_only = {
            "checkpoint": step.checkpoint or step.checkpoint_gap,
            "stall_after": step.stall_after,
        } | {
            f"the input {item.name}, which only nodes hold": True
            for item in step.all_inputs()
            if item.path is None
        }
        for option, used in nannies_only.items():
            if used:
                raise BadInput(
                    f"the {dispatcher} dispatcher cannot honour {option}; "
                    "leave it out, or use --dispatcher nanny"
                )


def order_of(task: LiveTask, settings: HeadSettings) -> Order:
    if task.attempt.nodes:
        return orders.order(task, settings)
    # Another engine will place it, so its nodes and its GPUs are known only as it starts.
    unplaced = replace(task.attempt, nodes=(NODE, NODES))
    record = replace(task.record, attempts=[*task.record.attempts[:-1], unplaced])
    order = orders.order(LiveTask(task.step, record), settings)
    if task.step.spec.gpus and "CUDA_VISIBLE_DEVICES" not in task.step.spec.env:
        del order.env["CUDA_VISIBLE_DEVICES"]
    return order


def limit(task: LiveTask) -> str:
    return _hundredths(task.step.record.time or 0)


def bundles(order: Order, upstream: str) -> list[str]:
    needed = [item.bundle for item in order.inputs if not order.in_place] + [upstream]
    return [digest for digest in dict.fromkeys(needed) if digest]


def files(order: Order, upstream: str) -> dict[str, str]:
    listed = [order.env[f"MUSTER_INPUT_{number}"] for number in range(order.listed)]
    return {
        "task.sh": TASK_SCRIPT,
        "order": _render(order, upstream),
        "needs": "".join(f"{digest}\n" for digest in bundles(order, upstream)),
        "own/inputs": "".join(f"{name}\n" for name in listed),
        "own/script": order.script,
        "outputs": "",
        "proceed": "",
        # It becomes the ending. Begun now, it has its block when the task has filled the disk.
        "said": "format=1\0",
    }


def _render(order: Order, upstream: str) -> str:
    inputs = () if order.in_place else order.inputs
    stage = [
        _call("link", item.path or "", item.name)
        if item.fingerprint
        else _call("bring", item.bundle, item.name)
        for item in inputs
    ]
    stage += [_call("overlay", upstream)] if upstream else []
    links = [_call("check", item.path or "", item.fingerprint) for item in inputs if item.fingerprint]
    wanted = [
        _call("want", pattern, _from_dot(pattern), as_regex(pattern), _flag(optional))
        for pattern, optional in ((wanted.pattern, wanted.optional) for wanted in order.outputs or ())
    ]
    if order.in_place or order.outputs is None:
        wanted = ["want_all"]
    return "\n".join(
        [
            f"attempt={_word(order.attempt)} mask={order.umask:03o} grace={_hundredths(order.kill_grace)}",
            f"kilobytes={math.ceil(order.memory / 1024)} append={_flag(order.append)}",
            _function("stage", stage),
            _function("check_links", links),
            _function("choose_outputs", wanted),
            _function("launch", _launch(order)),
        ]
    )


def _launch(order: Order) -> list[str]:
    """No value of a variable is ever an argument of a program, where other users could see it."""
    user, folder = order.user.name, order.in_place or f"{HERE}/work"
    env = {"PATH": DEFAULT_PATH, "USER": user, "LOGNAME": user} | order.env
    env |= {"PWD": folder, "MUSTER_RUN": order.attempt, "MUSTER_INPUT_LIST": f"{HERE}/own/inputs"}
    command = [f"{HERE}/own/script", *order.command] if order.script else order.command
    stderr = "=" if order.one_stream else order.stderr or "-"
    streams = (order.stdin or os.devnull, order.stdout or "-", stderr)

    # env itself gives the others their names, from variables that carry their values.
    carriers = {
        name: f"MUSTER_CARRIER_{number}" for number, name in enumerate(env) if not _EXPORTABLE.fullmatch(name)
    }
    renaming = [f"-u {carrier}" for carrier in carriers.values()] + ["--"]
    renaming += [f"{_for_env(name)}=${{{carrier}}}" for name, carrier in carriers.items()]
    return [
        _call("open_streams", folder, *streams),
        _call("find_program", env["PATH"], command[0]),
        "env=$(command -v env) setsid=$(command -v setsid)",
        f'export HOME="$(getent passwd {_word(user)} | cut -d : -f 6)"',
        *(f"export {carriers.get(name, name)}={_word(value)}" for name, value in env.items()),
        f'exec "$env" --default-signal -S {_word(" ".join(renaming))} "$setsid" -- {_call(*command)}',
    ]


def _function(name: str, calls: Iterable[str]) -> str:
    return "".join([f"{name}() {{\n", *(f"    {call} || return\n" for call in calls), "    :\n}"])


def _call(*words: str) -> str:
    return " ".join(map(_word, words))


def _word(text: str) -> str:
    # That pair is MUSTER_NODES, of an attempt that has no place yet.
    pieces = text.replace(f"{NODE},{NODES}", NODES).split("\0")
    return "".join(f'"${piece}"' if number % 2 else shlex.quote(piece) for number, piece in enumerate(pieces))


def _for_env(text: str) -> str:
    """Quoted for `env -S`."""
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def _from_dot(pattern: str) -> str:
    return f"./{os.path.normpath(pattern)}".removesuffix("/.")


def _flag(value: bool) -> str:
    return "yes" if value else ""


def _hundredths(seconds: float) -> str:
    return str(math.ceil(seconds * 100))
