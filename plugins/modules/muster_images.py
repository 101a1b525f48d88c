from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_images
short_description: Have these images on the head
description:
  - What the head lacks is built on the controller. Check mode builds too, but sends nothing.
  - Images that no machine runs, may go back to or is about to get are removed from the head,
    but for the newest of each that the inventory names.
author: Muster
options:
  wanted:
    description: Names of definitions, or ids.
    type: list
    elements: str
    required: true
  packages:
    description: More packages for each definition, such as those among the head's items.
    type: list
    elements: str
    default: []
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot import images
    from controlplane.boot.ledger import LEDGER, Ledger

    if module.params["receive"]:
        images.receive(Path(module.params["receive"]))
        return {"changed": True}
    in_use = images.images_to_keep(Ledger()) if LEDGER.exists() else set()
    if module.params["discard"]:
        for image in images.unused_images(in_use):
            if image.id in module.params["discard"]:
                images.discard(image, images.HEAD_IMAGES)
        return {"changed": True}
    unused = [image.id for image in images.unused_images(in_use)]
    return {"stored": msgspec.json.encode(images.stored_images()).decode(), "unused": unused}


if __name__ == "__main__":
    # These come from the action plugin of the same name, which takes the documented option.
    run_with_muster(act, receive={"type": "path"}, discard={"type": "list", "elements": "str"})
