"""An imaged machine's name and address, and the way in for its admin."""

import socket
from pathlib import Path

from controlplane.machine.changes import Changes, output_of
from controlplane.model.machines import Description

FOLDER = "/etc/systemd/network"
WAIT_ONLINE = "/usr/lib/systemd/systemd-networkd-wait-online"

# The admin may reach the head by any of these. A file of the site's own with an earlier name wins.
OTHER_INTERFACES = """\
[Match]
Type=ether
Kind=!*

[Link]
RequiredForOnline=no

[Network]
DHCP=yes
"""


def connect(description: Description, changes: Changes) -> None:
    cluster, name = description.cluster, description.machine.name
    changes.write("/etc/hostname", f"{name}\n")
    if socket.gethostname() != name and not changes.rehearsal:
        socket.sethostname(name)

    files = {"10-muster.network": network_file(description)}
    if name == cluster.head:
        files["90-muster-others.network"] = OTHER_INTERFACES
    else:
        changes.write("/etc/resolv.conf", f"nameserver {description.head_address}\noptions timeout:2\n")
    if [file for file, text in files.items() if changes.write(f"{FOLDER}/{file}", text)]:
        changes.run("systemctl", "reload-or-restart", "systemd-networkd")

    if cluster.root_keys:
        changes.write_block("/root/.ssh/authorized_keys", "muster_root", cluster.root_keys, mode=0o600)


def network_file(description: Description) -> str:
    cluster, address = description.cluster, description.address
    assert cluster.network  # an inventory with an imaged machine has one
    gateway = f"Gateway={cluster.gateway}\n" if cluster.gateway not in (None, address) else ""
    return f"""\
[Match]
MACAddress={description.machine.mac}
Kind=!bond bridge vlan

[Network]
Address={address}/{cluster.network.partition("/")[2]}
{gateway}LinkLocalAddressing=no
IPv6AcceptRA=no
# The initrd may have set the address, and a connection over it must not be cut.
KeepConfiguration=static
# The head's daemons bind it, cable or no cable.
ConfigureWithoutCarrier=yes
"""


def wait_for_link(mac: str | None) -> None:
    """A switch's port may take half a minute to come up."""
    for file in Path("/sys/class/net").glob("*/address"):
        if file.read_text().strip() == mac:
            output_of(WAIT_ONLINE, f"--interface={file.parent.name}:routable", "--timeout=40")
            return
