import pwd
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_proof
short_description: Try nodes that have booted an image, while they are still drained
description:
  - It runs on the head, and the jobs as the user nobody. It returns failures, a map from node to text.
  - Canaries get the suite, which approves or rejects their image. Other nodes get the quick jobs.
author: Muster
options:
  images:
    description: The id of the image that each node should be running.
    type: dict
    required: true
  canaries:
    description: By default, the nodes whose image has no verdict.
    type: list
    elements: str
  excused:
    description: Nodes that a health check had drained before they got the image.
    type: list
    elements: str
    default: []
  baseline:
    description: Only measure the nodes' speed on the images that they are about to leave.
    type: bool
    default: false
  quick:
    description: The quick jobs and their inputs, from the filter muster_smoke_files.
    type: dict
    required: true
  suite:
    description: The same for the suite.
    type: dict
    required: true
  timeout:
    description: How many seconds a nanny may take to register, and each job to end.
    type: float
    required: true
  slowdown:
    description: How many times slower than the previous image a new one may be.
    type: float
    required: true
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.boot.images import stored_images
    from controlplane.boot.ledger import Ledger
    from controlplane.client import Client
    from controlplane.provision.smoke import SmokeJobs
    from controlplane.rollout.phases import PhaseLog
    from controlplane.rollout.proof import Proof, QuickJobs
    from controlplane.system.accounts import acting_as

    given, ledger = module.params, Ledger()
    images, log = given["images"], PhaseLog(ledger)
    smoke = SmokeJobs(Client(), given["timeout"], partial(acting_as, pwd.getpwnam("nobody")))
    proof = Proof(smoke, ledger, {image.id: image for image in stored_images()}, given["slowdown"])
    if (quick := QuickJobs(given["quick"], given["timeout"])) != ledger.get(QuickJobs):
        ledger.put(quick)
    if given["baseline"]:
        proof.take_baselines(list(images), given["suite"])
    else:
        proof.try_nodes(images, given["canaries"], given["excused"], given["quick"], given["suite"])
    return {"failures": proof.failures, "phases": log.news(images)}


if __name__ == "__main__":
    run_with_muster(
        act,
        images={"type": "dict", "required": True},
        canaries={"type": "list", "elements": "str"},
        excused={"type": "list", "elements": "str", "default": []},
        baseline={"type": "bool", "default": False},
        quick={"type": "dict", "required": True},
        suite={"type": "dict", "required": True},
        timeout={"type": "float", "required": True},
        slowdown={"type": "float", "required": True},
    )
