"""Looks at the live cluster, from the head and as root. It changes nothing, and contacts no node."""

import grp
import pwd
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from controlplane.boot.images import stored_images
from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.manual.state import Seen, Smoke, State
from controlplane.model.errors import MusterError
from controlplane.model.imaging import Verdict
from controlplane.model.machines import Cluster, Machine
from controlplane.model.nodes import Facts
from controlplane.model.views import NodeView
from controlplane.nanny import facts
from controlplane.provision.files import file_digest

HEAD_SETTINGS = Path("/etc/muster/head.json")


class Survey(Struct, kw_only=True):
    """All that drift is judged by. It may hold secrets."""

    state: State
    roster: list[NodeView]
    cluster: Cluster
    machines: dict[str, Machine]
    head_settings: dict[str, Any]
    items: list[dict[str, str]]  # what there is of each item that was asked about


def survey(items: Sequence[Sequence[str]] = ()) -> Survey:
    """`items` are 0th-node items, each as its kind and name."""
    roster, ledger = Client().nodes(info=True), Ledger()
    if not (cluster := ledger.get(Cluster)):
        raise MusterError("the head has not been told of the cluster yet; run site.yml")
    nodes = ledger.nodes()
    heard = {view.name: (view.facts, view.slots) for view in roster}
    heard[cluster.head] = facts.gather(len(facts.gpus())), heard.get(cluster.head, (None, 0))[1]
    machines = {
        name: _seen(reported, slots, nodes[name].previous if name in nodes else None)
        for name, (reported, slots) in heard.items()
        if isinstance(reported, Facts) and reported.cpus
    }
    return Survey(
        state=State(
            cluster=cluster.name,
            head=cluster.head,
            machines=machines,
            images=[msgspec.structs.replace(image, reasons={}) for image in stored_images()],
            smoke={image: smoke_of(verdict) for image, verdict in ledger.verdicts().items()},
        ),
        roster=roster,
        cluster=cluster,
        machines={name: node.machine for name, node in nodes.items()},
        head_settings=msgspec.json.decode(HEAD_SETTINGS.read_bytes()),
        items=[inspect_item(kind, name) for kind, name in items],
    )


def smoke_of(verdict: Verdict) -> Smoke:
    """A failure's report says what failed, and after a colon or on further lines quotes an error or output.

    Those may hold a secret in a form that no filter knows, so they are for the admins alone.
    """
    lines = verdict.report.splitlines()
    if not verdict.approved:
        lines = [line.partition(": ")[0] for line in lines[:1]]
    return Smoke(verdict.approved, verdict.at, tuple(lines))


def inspect_item(kind: str, name: str) -> dict[str, str]:
    if kind == "package":
        status = _output("dpkg-query", "--show", "--showformat=${db:Status-Status}\n", "--", name)
        return {"state": "installed" if "installed" in status.split() else "missing"}
    if kind == "service":
        shown = _output("systemctl", "show", "--property=ActiveState,UnitFileState,Type", "--", name)
        unit = dict(line.partition("=")[::2] for line in shown.splitlines())
        has_run = unit.get("Type") == "oneshot" and unit["ActiveState"] == "inactive"
        running = "active" if has_run else unit.get("ActiveState", "missing")
        return {"state": "disabled" if unit.get("UnitFileState") == "disabled" else running}
    if kind == "file" and Path(name).is_file():
        stat = Path(name).stat()
        found = {
            "state": "present",
            "contents": file_digest(Path(name)),
            "mode": f"{stat.st_mode & 0o777:04o}",
        }
        with suppress(KeyError):
            found["owner"] = pwd.getpwuid(stat.st_uid).pw_name
            found["group"] = grp.getgrgid(stat.st_gid).gr_name
        return found
    return {"state": "missing"} if kind == "file" else {}


def _seen(reported: Facts, slots: int, previous: str | None) -> Seen:
    return Seen(
        image=reported.image,
        previous=previous,
        cpu=reported.cpu or reported.machine,
        cpus=reported.cpus,
        memory=reported.memory,
        gpus=reported.gpus,
        slots=slots,
    )


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout
