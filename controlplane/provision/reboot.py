"""What can be done for a node without a BMC, over SSH."""

import re
from collections.abc import Callable

from controlplane.boot.switchboard import Outcome

# Runs a shell command as root. Returns its output, or None if it failed, or raises ConnectionError.
Shell = Callable[[str], str | None]

# The answer gets a moment to leave.
SOON = "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl"
FROM_NETWORK = "choose the network in its firmware's boot menu"


def over_ssh(
    shell: Shell, name: str, action: str, mac: str | None, network_boot: bool
) -> tuple[Outcome, str]:
    """Also returns what is left to do by hand."""
    try:
        if action in ("status", "on"):
            shell("true")
            return Outcome(name=name, power="on"), ""
        by_hand = network_boot and action == "cycle" and not _boot_next_from_network(shell, mac)
        if shell(f"{SOON} {'reboot' if action == 'cycle' else 'poweroff'}") is None:
            raise ConnectionError
    except ConnectionError:
        if action == "status":
            return Outcome(name=name, power="unknown"), ""
        steps = "switch it " + {"cycle": "off and on"}.get(action, action) + " by hand"
        steps += f", and {FROM_NETWORK}" * (network_boot and action != "off")
        return Outcome(name=name, error=f"it has no muster_bmc, and takes no order over SSH; {steps}"), steps
    return Outcome(name=name, power="on" if action == "cycle" else "off"), FROM_NETWORK * by_hand


def network_entry(listing: str, mac: str) -> str | None:
    """The number of that interface's entry for PXE over IPv4, in what `efibootmgr --verbose` prints."""
    for number, path in re.findall(r"(?m)^Boot([0-9A-F]{4})\*? (.*)$", listing):
        if f"mac({mac.replace(':', '')}" in path.lower() and not re.search(r"/(IPv6|Uri)\(", path):
            return str(number)
    return None


def _boot_next_from_network(shell: Shell, mac: str | None) -> bool:
    entry = mac and network_entry(shell("efibootmgr --verbose") or "", mac)
    return bool(entry) and shell(f"efibootmgr --bootnext {entry}") is not None
