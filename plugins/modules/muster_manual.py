from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_manual
short_description: Write the manual, in the site's folder and on the head
description:
  - Its action surveys the cluster, writes the site's copy with the state beside it, and hands over the pages.
  - It returns the address and port on which the manual is to be served.
author: Muster
options:
  pages:
    description: Each page's text, by its file's name. The action sets this.
    type: dict
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.manual.folder import HEADS_COPY, write_files

    return {"changed": write_files(HEADS_COPY, module.params["pages"], rehearsal=module.check_mode)}


if __name__ == "__main__":
    run_with_muster(act, pages={"type": "dict", "no_log": True})  # too long for the journal
