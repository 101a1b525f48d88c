"""Containers behave as machines with a boot loader and a power button, and no BMC."""

import json
import subprocess

from controlplane.lab import power
from controlplane.lab.access import ssh_command
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import find_machine

# An image that has an init, which exits at once and without complaint.
TRY_A_DYING_INIT = """
set -e
cd $(mktemp -d) && mkdir -p root/sbin && echo unused | tee root/vmlinuz >root/initrd.img
cp --parents --dereference /etc/os-release /usr/bin/true $(ldd /usr/bin/true | grep -o '/[^ ]*') root
ln -s /usr/bin/true root/sbin/init
mksquashfs root image -quiet -no-progress
id=$(sha256sum <image | cut -c-64)
muster-disk fetch $id $(stat -c %s image) file://$PWD/image >/dev/null
muster-disk try $id 600
"""


def after_reboot(name, before):
    def status():
        done = subprocess.run([*ssh_command(name), "muster-disk status"], capture_output=True)
        return json.loads(done.stdout) if done.returncode == 0 else before

    wait_until(lambda: status()["boot"] != before["boot"], "the node to come back", 120)
    power.wait_for_boot(find_machine(name))
    return status()


def test_a_trial_whose_init_dies_is_booted_once_and_the_node_comes_back_on_its_own_image(on):
    tried = json.loads(on("n3").check_output(TRY_A_DYING_INIT))
    back = after_reboot("n3", tried)
    on("n3").check_output("muster-disk abandon")
    assert (back["booted"], back["failed"]) == (tried["current"], tried["trial"])
    assert find_machine("n3").console.read_text(errors="replace").count(f"Booting {tried['trial']}") == 1


def test_a_node_without_a_bmc_is_rebooted_over_ssh_but_not_under_a_task(on, here, nodes):
    before = json.loads(on("n3").check_output("muster-disk status"))
    job = on("bo@n0").check_output("muster submit --require name=n3 -- sleep 600")
    try:
        wait_until(lambda: nodes()["n3"]["busy"], "the task to start", 60)
        assert "tasks are running there" in here("muster", "power", "cycle", "n3", status=1)
    finally:
        on("bo@n0").check_output(f"muster cancel {job}")
    wait_until(lambda: nodes()["n3"]["idle"], "the task to end")
    assert json.loads(on("n3").check_output("muster-disk status"))["boot"] == before["boot"]
    here("muster", "power", "cycle", "n3")
    assert after_reboot("n3", before)["booted"] == before["booted"]
    wait_until(lambda: nodes()["n3"]["available"], "the node to take work again", 60)


def test_only_imaged_nodes_can_be_installed(here):
    refusal = here("muster", "install", "n0,n4,n9", status=1)
    for words in ("n0 is the head", "n4 keeps its own system", "there is no node n9"):
        assert words in refusal
