"""How a machine stands, as one shell command finds it. It starts no Python, which is slow on a small node."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

import msgspec

from controlplane.machine.configure import APPLIED, IMAGE, STATE
from controlplane.model.identity import AUTHORITY
from controlplane.model.machines import Description

COMMAND = f"""
[ ! -e {IMAGE} ] || echo image
[ ! -e {IMAGE} ] || /usr/sbin/muster-disk status | sed 's/^/disk /'
sha256sum --check --status {APPLIED} && sed -n 's/^# /applied /p' {APPLIED}
sha256sum {STATE}/identity/node/{AUTHORITY} | sed 's/^/authority /'
systemctl is-active --quiet muster-nanny && echo nanny
cut -d ' ' -f 5 /proc/self/mountinfo | sed 's/^/mounted /'
"""


class Survey(TypedDict):
    on_image: bool
    disk: dict[str, Any] | None  # as `muster-disk status` gives it
    applied: str  # the digest of its description, while the files made from that are as they were
    authority: str  # the digest of its CA's certificate
    nanny: bool  # whether it runs
    mounted: list[str]


def read_survey(output: str) -> Survey:
    lines = [line.strip().partition(" ") for line in output.splitlines()]
    said = {key: rest for key, _, rest in lines}
    return Survey(
        on_image="image" in said,
        disk=json.loads(said["disk"]) if "disk" in said else None,
        applied=said.get("applied", ""),
        authority=said.get("authority", "").partition(" ")[0],
        nanny="nanny" in said,
        mounted=[rest for key, _, rest in lines if key == "mounted"],
    )


def description_of(name: str, plan: Mapping[str, Any], root_keys: list[str]) -> Description:
    """`root_keys` are the ledger's. The head has no need of a copy of its own."""
    keys = {} if name == plan["head"] else {"root_keys": root_keys}
    given = {"cluster": {**plan["cluster"], **keys}, "machine": plan["machines"][name]}
    return msgspec.convert(given, Description)
