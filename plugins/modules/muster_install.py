import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_install
short_description: Take one step in installing nodes
description:
  - It runs on the head. Every step returns phases, which are those of the nodes since the time given.
  - select returns due, and the head's time. propose returns text, and images less those that are rejected.
  - admit returns the next wave, and the nodes left waiting. arm returns armed, the nodes to boot now.
  - watch returns at the first news, with under_way, registered and failures. conclude returns failures.
author: Muster
options:
  step:
    description: Which one.
    choices: [select, propose, admit, arm, watch, conclude]
    required: true
  nodes:
    description: Their names. For conclude, those that have come through the smoke job.
    type: list
    elements: str
    default: []
  images:
    description: The id of each node's image. The first nodes are the canaries.
    type: dict
    default: {}
  machines:
    description: For propose, the inventory's machines. In check mode the ledger may lack some.
    type: dict
    default: {}
  failures:
    description: What has gone wrong with each node that is out of the run.
    type: dict
    default: {}
  seconds:
    description: For how long to arm.
    type: float
  retry_rejected:
    description: Let a rejected image start again as one that is not approved.
    type: bool
    default: false
  options:
    description: What holds for the whole run.
    type: dict
    required: true
    suboptions:
      fresh:
        description: Install nodes that have been installed before.
        type: bool
      wipe_disk:
        description: The nodes whose disk may be erased even if it holds something that is not Muster's.
        type: list
        elements: str
      wipe_state:
        description: The nodes whose state area is to be erased.
        type: list
        elements: str
      since:
        description: When the run began, by the head's clock.
        type: float
"""

LONGEST_WATCH = 60


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.boot.ledger import LEDGER, Ledger
    from controlplane.client import Client
    from controlplane.rollout.installer import Installer

    if module.check_mode and not LEDGER.exists():
        return {}
    given, ledger = module.params | module.params["options"], Ledger()
    installer = Installer(ledger, Client(), given["fresh"], given["wipe_disk"], given["wipe_state"])
    result = STEPS[given["step"]](installer, given)
    return result | {"phases": _phases(installer, given)}


def select(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    from controlplane.provision.progress import folded

    due, installed = installer.select(given["nodes"])
    remark = installed and f"Installed already: {folded(installed)}. See `muster reimage`, or use --fresh."
    return {"due": due, "remark": remark or "", "time": time.time()}


def propose(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.images import stored_images
    from controlplane.model.machines import Machine

    rejected = {} if given["retry_rejected"] else installer.rejected(given["images"])
    images = {name: image for name, image in given["images"].items() if name not in rejected}
    names = {image.id: image.name for image in stored_images()}
    return {
        "images": images,
        "failures": rejected,
        "text": installer.proposal(images, names, msgspec.convert(given["machines"], dict[str, Machine])),
        "question": "These nodes will be drained and power-cycled, and any disk named above written.",
    }


def admit(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    wave, refused = installer.admit(given["images"], given["retry_rejected"])
    waiting = {name: image for name, image in given["images"].items() if name not in wave}
    untouched = "it was left untouched, since none of the nodes before it has passed"
    left_out = dict.fromkeys(waiting, untouched) if wave else refused
    return {"changed": bool(wave), "wave": wave, "waiting": waiting, "left_out": left_out}


def arm(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    armed = installer.arm(given["nodes"], given["seconds"])
    return {"changed": bool(armed), "armed": armed, "running": installer.running(armed)}


def watch(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    from controlplane.rollout.installer import UNDER_WAY

    for name, why in given["failures"].items():
        installer.disarm(name, why)
    nodes = [name for name in given["nodes"] if name not in given["failures"]]
    known, deadline = _phases(installer, given), time.monotonic() + LONGEST_WATCH
    while True:
        stages = installer.stages(nodes)
        under_way = [name for name in nodes if stages[name].name in UNDER_WAY]
        if not under_way or _phases(installer, given) != known or time.monotonic() > deadline:
            break
        time.sleep(1)
    return {
        "under_way": under_way,
        "registered": [name for name in nodes if stages[name].name == "registered"],
        "failures": given["failures"]
        | {name: stages[name].failure for name in nodes if stages[name].failure},
    }


def conclude(installer: Any, given: dict[str, Any]) -> dict[str, Any]:
    dropped = {name: "it dropped out of the run" for name in given["images"] if name not in given["nodes"]}
    failures = dropped | given["failures"]
    resumed = installer.conclude([name for name in given["nodes"] if name not in failures], list(failures))
    fates = {name: "It has its old image" if name in resumed else "It stays drained" for name in failures}
    return {
        "changed": True,
        "passed": [name for name in resumed if name not in failures],
        "failures": {name: f"{why.rstrip('.')}. {fates[name]}." for name, why in failures.items()},
    }


def _phases(installer: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
    from controlplane.rollout.phases import PhaseLog

    return PhaseLog(installer.ledger, given["since"]).news(given["nodes"]) if given["since"] else []


STEPS = {step.__name__: step for step in (select, propose, admit, arm, watch, conclude)}

if __name__ == "__main__":
    run_with_muster(
        act,
        step={"choices": list(STEPS), "required": True},
        nodes={"type": "list", "elements": "str", "default": []},
        images={"type": "dict", "default": {}},
        machines={"type": "dict", "default": {}},
        failures={"type": "dict", "default": {}},
        seconds={"type": "float"},
        retry_rejected={"type": "bool", "default": False},
        options={
            "type": "dict",
            "required": True,
            "options": {
                "fresh": {"type": "bool"},
                "wipe_disk": {"type": "list", "elements": "str"},
                "wipe_state": {"type": "list", "elements": "str"},
                "since": {"type": "float"},
            },
        },
    )
