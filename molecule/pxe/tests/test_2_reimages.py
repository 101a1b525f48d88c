import time

import pytest

from controlplane.lab.layout import find_machine
from controlplane.rollout.node import REBOOT

IDENTITY = "cat /etc/machine-id /var/lib/muster/identity/ssh/ssh_host_ed25519_key.pub"
PANIC = "] Kernel panic"


def test_an_image_that_cannot_boot_leaves_the_node_working_on_its_old_one(site):
    assert "Its trial boot failed" in site.run("muster reimage v1 --image broken", status=1)
    assert site.console("v1").count(PANIC) == 1
    site.assert_works_on("v1", site.image("base"))


@pytest.mark.long
def test_a_corrupt_download_leaves_the_node_working_on_its_old_image(site):
    image, before = site.image("next"), site.disk("v1")
    site.run("""ansible n0 -m muster_images -a '{"wanted": ["next"]}'""")
    with (find_machine("n0").disk / f"var/lib/muster/images/{image}/root.squashfs").open("r+b", 0) as served:
        start = served.read(4)
        served.seek(0)
        served.write(b"rust")
        try:
            assert "is corrupt" in site.run("muster reimage v1 --image next", status=1)
        finally:
            served.seek(0)
            served.write(start)
    after = site.disk("v1")
    assert after["boot"] == before["boot"]
    assert image not in after["stored"]
    site.assert_works_on("v1", site.image("base"))


@pytest.mark.long
def test_a_power_cut_in_mid_write_leaves_the_node_working_on_its_old_image(site, meanwhile):
    before = site.view("v1")
    reimage = meanwhile(site.run, "muster reimage v1 --image next", status=1)
    half_written = "find /run/muster-disk/muster/draft -size +20M 2>/dev/null | grep -q ."
    site.on("v1").check_output("timeout 600 sh -c %s", f"until {half_written}; do sleep 0.3; done; sync")
    site.cut_power("v1")
    site.restore_power("v1")
    site.wait_for_new_nanny("v1", before)
    reimage.result()
    assert site.on("v1").file("/run/muster-disk/muster/draft/root.squashfs").size > 0
    assert site.image("next") not in site.disk("v1")["stored"]
    site.assert_works_on("v1", site.image("base"))


@pytest.mark.long
def test_a_re_image_succeeds_on_a_disk_and_without_one_and_keeps_identity_and_home(site):
    identity = site.on("v2").check_output(f"touch /home/bo/thesis /etc/tweak; {IDENTITY}")
    site.run("muster reimage v[2-3] --image next")
    for name in ("v2", "v3"):
        site.assert_works_on(name, site.image("next"))
    assert site.disk("v2").items() >= {"current": site.image("next"), "previous": site.image("base")}.items()
    assert site.on("v2").check_output(IDENTITY) == identity
    assert site.on("v2").file("/home/bo/thesis").exists
    assert not site.on("v2").file("/etc/tweak").exists


@pytest.mark.long
def test_an_interrupted_re_image_is_finished_by_running_it_again(site, record_property):
    """It also times that re-image against a plain reboot. docs/disk.md has the method."""
    before = site.view("v1")
    site.on("v1").check_output(REBOOT)
    began = time.time()
    site.wait_for_new_nanny("v1", before)
    reboot = time.time() - began

    site.run("muster reimage v1 --image next")
    site.assert_works_on("v1", site.image("next"))
    at = {phase["name"]: phase["at"] for phase in site.phases("v1")}
    reimage = at["in service"] - at["rebooting"] - (at["passed"] - at["smoke"])
    record_property("Re-image / reboot", f"{reimage:.0f} s / {reboot:.0f} s = {reimage / reboot:.2f}")


@pytest.mark.long
def test_a_kernel_that_cannot_load_and_a_boot_that_hangs_both_end_on_the_current_image(site):
    """With nobody's help: no playbook runs, and on v2 not even the service that keeps the deadline."""
    old, home = site.image("base"), "/run/muster-disk/muster"
    hang = "options=console=ttyS0 systemd.unit=emergency.target systemd.mask=muster-trial.service"
    site.on("v1").check_output(f"truncate --size=1k {home}/images/{old}/vmlinuz")
    site.on("v2").check_output(f"grub-editenv {home}/options set %s", hang)
    before = {name: site.view(name) for name in ("v1", "v2")}
    for name in before:
        site.disk(name, f"try {old} 1")
    for name, view in before.items():
        site.wait_for_new_nanny(name, view)
        assert site.disk(name)["failed"] == old
        site.assert_works_on(name, site.image("next"))
    assert "softdog: Initiating system reboot" in site.console("v2")


@pytest.mark.long
def test_a_dead_node_is_installed_afresh_with_its_state_and_a_diskless_one_survives_a_bad_image(
    site, meanwhile
):
    identity = site.on("v2").check_output(f"rm -r /run/muster-disk/muster/images/*/vmlinuz; sync; {IDENTITY}")
    site.cut_power("v2")
    fresh = meanwhile(site.run, "muster reimage v2 --fresh --image next --yes")
    site.run("muster reimage v3 --image broken --retry-rejected", status=1)
    fresh.result()
    assert site.console("v3").count(PANIC) == 1
    for name in ("v2", "v3"):
        site.assert_works_on(name, site.image("next"))
    assert site.on("v2").check_output(IDENTITY) == identity
    assert site.on("v2").file("/home/bo/thesis").exists
