"""The cluster that site.yml made."""

import json
import shutil
from pathlib import Path

import pytest

from controlplane.lab import power
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED, find_machine

NODES = ["n1", "n2", "n3", "n4"]


def test_every_node_has_registered_with_two_slots(on):
    nodes = json.loads(on("bo@n0").check_output("muster nodes --json"))
    assert {node["name"]: (node["state"], node["slots"]) for node in nodes} == dict.fromkeys(NODES, ("up", 2))
    assert [node["image"] for node in nodes] == [*(find_machine(name).image for name in NODES[:3]), None]


@pytest.mark.parametrize("name", ["n0", *NODES])
def test_a_machine_has_its_users_and_names_and_no_failed_service(on, name):
    assert on(name).user("ada").uid == 2001
    assert on(name).check_output("getent hosts n3").split() == [str(find_machine("n3").address), "n3"]
    assert on(name).check_output("systemctl --failed --no-legend") == ""


def test_no_two_machines_share_an_identity(on):
    for path in ("/etc/machine-id", "/var/lib/muster/identity/node/key.pem"):
        assert len({on(name).file(path).sha256sum for name in NODES}) == len(NODES)
    assert len({on(name).check_output("ssh-keyscan -t ed25519 localhost") for name in NODES}) == len(NODES)


@pytest.mark.parametrize(
    ("name", "path"), [("n0", "ca/key.pem"), ("n0", "identity/head/key.pem"), ("n1", "identity/node/key.pem")]
)
def test_users_cannot_read_a_key(on, name, path):
    assert "Permission denied" in on(f"ada@{name}").run(f"cat /var/lib/muster/{path}").stderr


def test_nodes_have_no_ansible(on):
    assert "No module named 'ansible'" in on("n1").run("/opt/muster/bin/python -c 'import ansible'").stderr


def test_a_node_can_take_its_time_from_the_head(on):
    # The machines share this one's clock, so systemd does not start chrony. With -x and -Q it sets no clock.
    on("n0").check_output("chronyd -x")
    try:
        assert "System clock wrong by" in on("n1").check_output("chronyd -Q -t 30 2>&1")
    finally:
        on("n0").check_output("chronyc shutdown")


def test_an_adopted_debian_12_runs_a_task_as_its_user(on):
    output = on("bo@n0").check_output(
        "muster run --require name=n4 -- sh -c 'id -un; cat /etc/debian_version'"
    )
    assert output.startswith("bo\n12.")


def test_the_water_example_runs_for_an_ordinary_user(on):
    shutil.copytree(Path(__file__).parents[3] / "examples/water", SHARED / "water", dirs_exist_ok=True)
    bo = on("bo@n0")
    folder = bo.check_output("mktemp -d ~/water-XXX")
    on("n0").check_output("muster drain n4 --reason 'It has no GROMACS'")
    try:
        bo.check_output(
            f"cd {folder} && cp /shared/water/* . && muster wait $(muster submit job.yml) --timeout 5m"
        )
    finally:
        on("n0").check_output("muster resume n4")
    averages = bo.file(f"{folder}/results/averages.txt")
    assert averages.user == "bo"
    (line,) = (line for line in averages.content_string.splitlines() if line.startswith("Temperature"))
    assert float(line.split()[1]) == pytest.approx(300, abs=15)


@pytest.mark.parametrize("name", ["n1", "n4"], ids=["Debian 13", "Debian 12"])
def test_a_task_outlives_a_restart_of_both_daemons(on, name):
    bo, mark = on("bo@n0"), SHARED / f"task-on-{name}"
    script = f"echo started >>/shared/{mark.name}; until [ -e /shared/{mark.name}.go ]; do sleep 0.1; done"
    job = bo.check_output(f"muster submit --require name={name} -- sh -c '{script}'")
    wait_until(mark.exists, "the task to start")
    on(name).check_output("systemctl restart muster-nanny")
    on("n0").check_output("systemctl restart muster-head")
    mark.with_suffix(".go").touch()
    bo.check_output(f"muster wait {job} --timeout 1m")
    assert mark.read_text() == "started\n"


@pytest.mark.parametrize("name", ["n1", "n4"], ids=["Debian 13", "Debian 12"])
def test_a_task_has_a_cgroup_beside_the_nannys(on, name):
    output = on("bo@n0").check_output(f"muster run --require name={name} -- grep ^0:: /proc/self/cgroup")
    unit, own = output.split("/")[-2:]
    assert unit == "muster-nanny.service"
    assert own != "nanny"


def test_a_node_comes_back_by_itself_after_a_power_cut(on):
    machine = find_machine("n2")
    boot = on("n2").check_output("cat /proc/sys/kernel/random/boot_id")
    power.power_off(machine)
    power.power_on(machine)
    power.wait_for_boot(machine)
    output = on("bo@n0").check_output("muster run --require name=n2 -- cat /proc/sys/kernel/random/boot_id")
    assert output not in ("", boot)
