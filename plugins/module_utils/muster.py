"""What Muster's modules share."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
RUNTIME = Path("/opt/muster")
RUNTIME_RECORD = RUNTIME / "installed.json"


def run_with_muster(action: Callable[[AnsibleModule], dict[str, Any]], **options: dict[str, Any]) -> None:
    """Run a module whose action imports `controlplane`, from where the role muster_runtime has put it."""
    module = AnsibleModule(options, supports_check_mode=True)
    libraries = RUNTIME / f"lib/python{PYTHON_VERSION}/site-packages"
    if not (libraries / "controlplane").exists():
        if module.check_mode:
            module.exit_json(changed=True)
        module.fail_json(f"Muster is not in {RUNTIME} on this machine; run site.yml with the head included")
    sys.path.insert(0, str(libraries))
    os.umask(0o022)
    from controlplane.model.errors import MusterError

    try:
        module.exit_json(**action(module))
    except MusterError as error:
        module.fail_json(str(error))


def last_words(module: AnsibleModule, unit: str) -> str:
    return str(module.run_command(["journalctl", "--unit", unit, "--lines=15", "--output=cat"])[1]).strip()
