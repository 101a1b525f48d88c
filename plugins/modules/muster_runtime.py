import json
import os
import platform
import shutil
import sys
import tempfile
import venv
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import PYTHON_VERSION, RUNTIME, RUNTIME_RECORD

DOCUMENTATION = """
module: muster_runtime
short_description: Keep /opt/muster equal to the controller's Muster
description:
  - Makes a virtual environment from the machine's own Python, and installs wheels that the controller sends.
  - The machine needs no pip, no compiler and no internet.
author: Muster
options:
  head:
    description: Whether to add the libraries that only a head has.
    type: bool
    required: true
  packages:
    description: More requirements, or project folders on the controller.
    type: list
    elements: str
    required: true
"""

PYTHON = RUNTIME / "bin/python"
COMMAND = Path("/usr/local/bin/muster")


def read_record() -> dict[str, str]:
    """Each installed project's wheel, by digest. What was installed for another Python counts for nothing."""
    record = json.loads(RUNTIME_RECORD.read_text()) if RUNTIME_RECORD.exists() else {}
    return (
        dict(record["wheels"]) if (record.get("format"), record.get("python")) == (1, PYTHON_VERSION) else {}
    )


def write_record(wheels: dict[str, str]) -> None:
    draft = RUNTIME_RECORD.with_suffix(".new")
    draft.write_text(json.dumps({"format": 1, "python": PYTHON_VERSION, "wheels": wheels}, sort_keys=True))
    draft.replace(RUNTIME_RECORD)


def install(module: AnsibleModule, wanted: dict[str, str], archive: str) -> None:
    os.umask(0o022)  # every user runs it
    installed = read_record()
    if not installed:
        RUNTIME.mkdir(exist_ok=True)
        write_record({})  # marks the folder as Muster's, even if the rest is cut short
        for made_for_another_python in ("bin", "lib"):
            shutil.rmtree(RUNTIME / made_for_another_python, ignore_errors=True)
        venv.create(RUNTIME, symlinks=True)
    # If this is cut short, the next run must not take a half-written project for whole.
    write_record({name: digest if wanted.get(name) == digest else "" for name, digest in installed.items()})
    with tempfile.TemporaryDirectory() as folder:
        module.run_command(["tar", "-xf", archive, "-C", folder], check_rc=True)
        wheels = [str(wheel) for wheel in Path(folder).iterdir()]
        # pip can run from its own wheel, which is how it first gets there.
        program = [f"{wheel}/pip" for wheel in Path(folder).glob("pip-*")] or ["-m", "pip"]
        pip = [str(PYTHON), "-I", *program, "--isolated", "--disable-pip-version-check", "--no-cache-dir"]
        if unwanted := installed.keys() - wanted.keys():
            module.run_command([*pip, "uninstall", "--yes", *unwanted], check_rc=True)
        if wheels:
            module.run_command(
                [*pip, "install", "--no-index", "--no-deps", "--force-reinstall", *wheels], check_rc=True
            )
    COMMAND.unlink(missing_ok=True)
    COMMAND.symlink_to(RUNTIME / "bin/muster")
    write_record(wanted)


def main() -> None:
    # These come from the action plugin of the same name, which takes the documented options.
    module = AnsibleModule({"wanted": {"type": "dict"}, "wheels": {"type": "path"}}, supports_check_mode=True)
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs on whatever the inventory names
        module.fail_json(
            f"Muster needs Python 3.11 or later, as in Debian 12; this machine has {PYTHON_VERSION}"
        )
    if not RUNTIME_RECORD.exists() and RUNTIME.exists() and any(RUNTIME.iterdir()):
        module.fail_json(
            f"{RUNTIME} is where Muster installs itself, and holds something else; move that away"
        )
    if module.params["wanted"]:
        install(module, module.params["wanted"], module.params["wheels"])
        module.exit_json(changed=True)
    module.exit_json(python=PYTHON_VERSION, machine=platform.machine(), installed=read_record())


if __name__ == "__main__":
    main()
