import hashlib
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import last_words

DOCUMENTATION = """
module: muster_service
short_description: Keep a systemd service running on its current files
description:
  - Writes the files, enables the service, and restarts it unless it was last started on these very files.
  - That is recorded on the machine. Unlike a handler's, the restart is not lost when a run is cut short.
author: Muster
options:
  name:
    description: The service.
    type: str
    required: true
  files:
    description: The text of each file, by path. Everyone may read them.
    type: dict
    required: true
  watch:
    description: Other files whose change calls for a restart.
    type: list
    elements: path
    default: []
  if_installed:
    description: Do nothing on a machine that lacks the service.
    type: bool
    default: false
"""

STARTED_ON = Path("/etc/muster/started")


def read(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file)
    draft.replace(path)


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"type": "str", "required": True},
            "files": {"type": "dict", "required": True},
            "watch": {"type": "list", "elements": "path", "default": []},
            "if_installed": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    os.umask(0o022)
    name = module.params["name"]
    status, shown, _ = module.run_command(["systemctl", "show", name])
    if status:
        module.fail_json("systemd is not running on this machine, and Muster's daemons need it")
    unit = dict(line.partition("=")[::2] for line in shown.splitlines())
    if module.params["if_installed"] and unit["LoadState"] != "loaded":
        module.exit_json(skipped=True, msg=f"this machine has no {name}")

    files = {Path(path): text.rstrip("\n") + "\n" for path, text in module.params["files"].items()}
    stale = {path: text for path, text in files.items() if read(path) != text}
    diff = [
        {"before_header": str(path), "after_header": str(path), "before": read(path), "after": text}
        for path, text in stale.items()
    ]
    inputs = [*files.values(), *(read(Path(path)) for path in module.params["watch"])]
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()
    # systemd declines some services, such as chrony in a container, whose clock is not its own.
    declined = unit["ConditionResult"] == "no" and unit["ConditionTimestampMonotonic"] != "0"
    restart = (
        bool(stale) or read(STARTED_ON / name) != digest or not (unit["ActiveState"] == "active" or declined)
    )
    changed = restart or unit["UnitFileState"] != "enabled"

    if changed and not module.check_mode:
        for path, text in stale.items():
            write(path, text)
        module.run_command(["systemctl", "enable", name], check_rc=True)  # which also rereads the units
        if restart:
            if module.run_command(["systemctl", "restart", name])[0]:
                module.fail_json(f"{name} did not start:\n{last_words(module, name)}")
            write(STARTED_ON / name, digest)
    module.exit_json(changed=changed, diff=diff)


if __name__ == "__main__":
    main()
