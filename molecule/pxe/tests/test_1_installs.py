import hashlib
import json

import pytest

from controlplane.lab import power
from controlplane.lab.layout import VMS


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def data_before():
    return digest(VMS["v1"].data_disk)


def test_site_yml_lists_the_disks_and_touches_no_node_until_that_is_confirmed(site):
    for name in ("v1", "v2"):
        assert VMS[name].serial in site.proposal
        assert VMS[name].disk.stat().st_blocks == 0
    assert not any(power.is_on(vm) for vm in VMS.values())


def test_a_blank_uefi_node_goes_from_power_off_to_running_a_job(site, data_before):
    shown = site.run("muster install v1 --yes")
    site.assert_works_on("v1", site.image("base"))
    assert site.on("v1").file("/sys/firmware/efi").is_directory
    recorded = [phase["name"] for phase in site.phases("v1")]
    for phase in ("network boot", "fetching", "installing", "installed"):
        assert recorded.count(phase) == 1
        assert phase in shown


def test_the_data_disk_beside_the_system_disk_is_unchanged_to_the_byte(site, data_before):
    assert "LAB-V1-DATA" in site.on("v1").check_output("sync; lsblk --nodeps --output SERIAL")
    assert digest(VMS["v1"].data_disk) == data_before


def test_a_node_boots_with_no_failed_service(site):
    assert site.on("v1").check_output("systemctl list-units --failed --no-legend") == ""


def test_a_node_has_the_instructions_without_which_the_gromacs_of_compute_refuses_to_run(site):
    assert {"sse4_1", "rdtscp"} <= set(site.on("v1").file("/proc/cpuinfo").content_string.split())


def test_a_task_over_its_memory_limit_ends_as_out_of_memory(site):
    bo = site.on("bo@n0")
    job = bo.check_output("muster submit --require name=v1 --memory 64M --retries 0 -- tail /dev/zero")
    assert bo.run(f"muster wait {job} --timeout 5m").rc == 1
    (attempt,) = json.loads(bo.check_output(f"muster show {job} --json"))["tasks"][0]["attempts"]
    assert attempt["outcome"] == "out_of_memory"


def test_a_job_runs_in_place_on_an_nfs_mount_that_squashes_root(site, nfs):
    run = "timeout 300 muster run --in-place --require name=v1 -- sh -c 'stat -f -c %T . >kind'"
    site.on("bo@n0").check_output(f"cd /data/bo && {run}")
    assert (nfs.folder / "bo/kind").read_text() == "nfs\n"
    assert "Permission denied" in site.on("v1").run("cat /data/bo/kind").stderr


@pytest.mark.long
def test_site_yml_takes_a_blank_bios_node_and_a_diskless_one_from_power_off_to_running_a_job(site):
    boot = site.disk("v1")["boot"]
    site.run("ansible-playbook site.yml -e muster_yes=true")
    for name in ("v2", "v3"):
        site.assert_works_on(name, site.image("base"))
    assert not site.on("v2").file("/sys/firmware/efi").exists
    assert site.disk("v1")["boot"] == boot


@pytest.mark.long
def test_a_diskless_nodes_scratch_space_is_capped(site):
    sizes = site.on("v3").check_output("df --block-size=1M --output=size /var/lib/muster /tmp")
    assert sizes.split()[1:] == ["300", "300"]


@pytest.mark.long
def test_nodes_of_one_image_share_no_identity(site):
    files = "/etc/machine-id /var/lib/muster/identity/ssh/ssh_host_ed25519_key.pub"
    lines = [line for name in VMS for line in site.on(name).check_output(f"cat {files}").splitlines()]
    assert len(set(lines)) == 2 * len(VMS)
