from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_rebuild
short_description: Take one of the head's own steps in its change of image
author: Muster
options:
  step:
    description:
      - inspect lists what a head on Debian would lose on an image, and share_disk lets its GRUB start one.
      - leave stops the head. check returns report and held. passed and failed end the trial.
    choices: [inspect, share_disk, leave, check, passed, failed]
    required: true
  machine: {description: "For inspect and share_disk: the head's description.", type: dict}
  cluster: {description: "For inspect: the cluster's.", type: dict}
  network_files: {description: "For inspect: the items that set up the network.", type: list, elements: str}
  tool: {description: "For share_disk: the text of muster-disk.", type: str}
  script: {description: "For share_disk: the text of GRUB's script.", type: str}
  image: {description: "For share_disk, passed and failed: the id of the new image.", type: str}
  previous: {description: "For passed: the id of the one before.", type: str}
  report: {description: "For passed and failed: how it went.", type: str}
  jobs: {description: "For check: the smoke jobs, from the filter muster_smoke_files.", type: dict}
  register_time: {description: "For check: the seconds that nodes have to reconnect.", type: float}
  smoke_time: {description: "For check: the seconds that the jobs may take.", type: float}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.images import HEAD_IMAGES
    from controlplane.machine import debian_disk, debian_losses
    from controlplane.model.machines import Cluster, Description, Machine
    from controlplane.rollout import head

    given = module.params
    machine = msgspec.convert(given["machine"], Machine | None)
    match given["step"]:
        case "inspect":
            description = Description(cluster=msgspec.convert(given["cluster"], Cluster), machine=machine)
            debian_losses.check(description, given["network_files"])
            return {"changed": False}
        case "check":
            checked = head.check(given["jobs"], given["register_time"], given["smoke_time"])
            return {"changed": False, **checked._asdict()}
        case "share_disk":
            debian_disk.share(machine, HEAD_IMAGES / given["image"], given["tool"], given["script"])
        case "leave":
            head.leave()
        case "passed":
            head.passed(given["image"], given["previous"], given["report"])
        case "failed":
            head.failed(given["image"], given["report"])
    return {"changed": True}


if __name__ == "__main__":
    run_with_muster(
        act,
        step={"choices": ["inspect", "share_disk", "leave", "check", "passed", "failed"], "required": True},
        network_files={"type": "list", "elements": "str"},
        **{name: {"type": "dict"} for name in ("machine", "cluster", "jobs")},
        **{name: {"type": "str"} for name in ("tool", "script", "image", "previous", "report")},
        **{name: {"type": "float"} for name in ("register_time", "smoke_time")},
    )
