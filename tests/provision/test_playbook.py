import sys

import yaml

from controlplane.provision.playbook import run_playbook

LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
INVENTORY = {"all": {"hosts": {"here": LOCAL}}}


def playbook(path, *command):
    task = {"ansible.builtin.command": {"argv": list(command)}}
    path.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    return str(path)


def test_a_playbook_can_run_another_as_a_rollout_builds_its_image(tmp_path):
    inner = playbook(tmp_path / "inner.yml", "touch", f"{tmp_path}/built")
    (tmp_path / "build.py").write_text(
        "from pathlib import Path\n"
        "from controlplane.provision.playbook import run_playbook\n"
        f"run_playbook({inner!r}, {INVENTORY}, {{}}, Path({inner!r} + '.log'), print)\n"
    )
    outer = playbook(tmp_path / "outer.yml", sys.executable, f"{tmp_path}/build.py")
    run_playbook(outer, INVENTORY, {}, tmp_path / "outer.log", print)
    assert (tmp_path / "built").exists()
