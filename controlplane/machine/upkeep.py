"""Has a machine renew its own certificates, and trust those of the others."""

from controlplane.machine.changes import Changes
from controlplane.machine.services import Service, run_service
from controlplane.model.enrolment import FILES
from controlplane.model.machines import Description

UNITS = {
    "/etc/systemd/system/muster-renew.service": """\
[Unit]
Description=Renew this machine's Muster certificates if they are due

[Service]
Type=oneshot
ExecStart=/opt/muster/bin/muster renew
Nice=19
""",
    "/etc/systemd/system/muster-renew.timer": """\
[Unit]
Description=Look at this machine's Muster certificates daily

[Timer]
OnActiveSec=1h
OnUnitActiveSec=1d
RandomizedDelaySec=1h

[Install]
WantedBy=timers.target
""",
}
# The CA's line has a file of its own, since the ssh dispatcher's library reads plain host keys only.
KNOWN_HOSTS = f"/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2 /var/lib/muster/{FILES['known_hosts']}"


def keep_up_identity(description: Description, changes: Changes) -> None:
    changes.write("/etc/ssh/ssh_config.d/muster.conf", f"GlobalKnownHostsFile {KNOWN_HOSTS}\n")
    run_service(Service("muster-renew.timer", UNITS), changes)
