"""Switching many nodes at once, and none under a running task."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct

from controlplane.boot.power import Action, has_bmc, power
from controlplane.client import Client
from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.nodes import Liveness

AT_ONCE = 16
OWNER = "power"  # of the drain that keeps new tasks off a node between the look and the cut


class Outcome(Struct, kw_only=True):
    name: str
    power: str | None = None
    error: str | None = None
    over_ssh: bool = False  # it has no BMC, and nothing stands in the way


def switch(
    client: Client, names: Sequence[str], action: Action, network_boot: bool, force: bool
) -> list[Outcome]:
    """After a cut, call `release`."""
    refused = _hold(client, names) if action in ("off", "cycle") and not force else {}

    def one(name: str) -> Outcome:
        if name in refused or not has_bmc(name):
            return Outcome(name=name, error=refused.get(name), over_ssh=name not in refused)
        try:
            return Outcome(name=name, power=power(name, action, network_boot))
        except MusterError as error:
            return Outcome(name=name, error=str(error))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(one, names))


def release(client: Client, names: Sequence[str]) -> None:
    """The head first probes each node, or it would send work to one whose silence it has yet to notice."""
    with suppress(Unreachable):
        held = [
            node
            for node in client.nodes()
            if node.name in names and any(drain.owner == OWNER for drain in node.drains)
        ]
        silenced = [node.name for node in held if node.idle and node.state is Liveness.UP]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda name: client.report_bad(name, "its power was switched"), silenced))
        if held:
            client.resume([node.name for node in held], OWNER)


def _hold(client: Client, names: Sequence[str]) -> dict[str, str]:
    """Returns why each node that must keep its power must."""
    try:
        known = [node.name for node in client.nodes() if node.name in names]
        held = client.drain(known, "its power is being switched", OWNER) if known else []
    except Unreachable:
        return dict.fromkeys(names, "muster-head is down, so nobody knows what runs there; use --force")
    return {
        node.name: f"tasks are running there; run `muster drain {node.name} --wait` first, or use --force"
        for node in held
        if not node.idle
    }
