import shutil
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_restore
short_description: Restore a backup onto a machine where no head runs
description:
  - It leaves the former head's SSH host keys in /var/lib/muster/host-keys, and returns the public halves.
author: Muster
options:
  backup:
    description: On the controller, one backup, or a folder whose newest is meant.
    type: path
    required: true
  cluster:
    description: The name of the cluster that it must be of.
    type: str
    required: true
  verify_only:
    description: Only check it, and return which backup it is and when it was taken.
    type: bool
    default: false
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.backup.layout import Layout
    from controlplane.backup.restore import restore
    from controlplane.backup.shelf import Backup
    from controlplane.model.enrolment import HOST_KEY

    backup = Backup.read(Path(module.params["backup"]))
    layout = Layout(state=Path(backup.manifest.state))
    keys, set_aside = restore(backup, layout)
    if set_aside:
        module.warn(f"What this machine had of Muster's before is in {set_aside}.")
    keys.mkdir(mode=0o700, exist_ok=True)
    # An imaged head has its one key among its identity, and may now be on Debian.
    if (own := layout.root / HOST_KEY).exists():
        shutil.copy(own, keys)
    public = []
    for key in sorted(keys.glob("ssh_host_*_key")):
        public.append(
            " ".join(module.run_command(["ssh-keygen", "-yf", str(key)], check_rc=True)[1].split()[:2])
        )
        key.with_suffix(".pub").write_text(f"{public[-1]}\n")
    return {"changed": True, "host_keys": public}


if __name__ == "__main__":
    # This comes from the action plugin of the same name, which takes the documented options.
    run_with_muster(act, backup={"type": "path", "required": True})
