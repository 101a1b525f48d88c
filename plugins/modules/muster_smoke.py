import pwd
from functools import partial
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import RUNTIME_RECORD, run_with_muster

DOCUMENTATION = """
module: muster_smoke
short_description: Run each smoke job on each node, through the scheduler, as the user nobody
description:
  - It runs on the head. A job that fails or does not run is a failure, with one exception.
  - If these jobs have passed before with this Muster and this subject, a node that is not free is excused.
  - A pass approves the image that the node runs, if it ran that before the gate knew of it.
author: Muster
options:
  nodes:
    description: The canaries.
    type: list
    elements: str
    required: true
  files:
    description: The jobs and their inputs, from the filter muster_smoke_files.
    type: dict
    required: true
  timeout:
    description: How many seconds the jobs may take, with their wait for a slot.
    type: float
    required: true
  subject:
    description: A digest of what else is being tried.
    type: str
    required: true
"""

LAST_PASS = Path("/var/lib/muster/smoke-passed")


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.boot.images import stored_images
    from controlplane.boot.ledger import Ledger
    from controlplane.client import Client
    from controlplane.provision.files import value_digest
    from controlplane.provision.smoke import COURTESY, SmokeJobs, run_smoke
    from controlplane.rollout.gate import approve_inherited
    from controlplane.system.accounts import acting_as

    nodes, files, timeout = (module.params[key] for key in ("nodes", "files", "timeout"))
    digest = value_digest([RUNTIME_RECORD.read_text(), module.params["subject"], files])
    proven = LAST_PASS.exists() and LAST_PASS.read_text() == digest
    smoke = SmokeJobs(Client(), timeout, partial(acting_as, pwd.getpwnam("nobody")))
    outcome = run_smoke(smoke, files, nodes, excuse_after=COURTESY if proven else None)
    if outcome.failures:
        if proven:
            LAST_PASS.unlink()
        module.fail_json(
            "\n\n".join([*outcome.failures, "The run ends here, so the other nodes are untouched."])
        )
    LAST_PASS.write_text(digest)
    names = {image.id: image.name for image in stored_images()}
    for node in smoke.client.nodes():
        if node.name in outcome.proven and node.image in names:
            report = f"It was in use already, and the smoke job of site.yml passed on {node.name}."
            approve_inherited(Ledger(), node.image, names[node.image], report)
    for line in outcome.excused:
        module.warn(f"{line} It has passed before, and nothing has changed since.")
    return {"passed": outcome.passed}


if __name__ == "__main__":
    run_with_muster(
        act,
        nodes={"type": "list", "elements": "str", "required": True},
        files={"type": "dict", "required": True},
        timeout={"type": "float", "required": True},
        subject={"type": "str", "required": True},
    )
