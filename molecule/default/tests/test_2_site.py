"""site.yml, run again in other circumstances."""

import json
import re
import shutil

import pytest

from controlplane.lab import power
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import find_machine

NODES = ["n1", "n2", "n3", "n4"]
POLICY = """
[project]
name = "last-node"
version = "1"
entry-points."muster.policies".last = "last_node:Last"
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""


def changed(output):
    return set(re.findall(r"^(\w+) +: ok=\d+ +changed=[1-9]", output, re.MULTILINE))


def comment_on(machine):
    return json.loads(machine.file("/etc/muster/nanny.json").content).get("comment")


def test_with_nothing_to_change_an_imaged_node_gets_few_tasks_and_starts_no_python(site, tmp_path):
    (ssh := tmp_path / "ssh").write_text(
        f'#!/bin/sh\necho "$*" | tr -d "\\n" >{tmp_path}/$$.log\nexec ssh "$@"\n'
    )
    ssh.chmod(0o755)
    output = site(env={"ANSIBLE_SSH_EXECUTABLE": str(ssh)})
    assert changed(output) == set()
    commands = [log.read_text() for log in tmp_path.glob("*.log")]
    with_python = {
        n for n in NODES for line in commands if f"{find_machine(n).address} " in line and "python" in line
    }
    assert with_python == {"n4"}
    # n1 also bears the tasks that run once for all nodes.
    for name in ("n2", "n3"):
        ok, skipped = re.search(rf"^{name} +: ok=(\d+) .* skipped=(\d+)", output, re.MULTILINE).groups()
        assert int(ok) + int(skipped) <= 15


def test_check_mode_names_what_would_change_and_changes_nothing(on, site):
    before = on("n3").file("/etc/muster/nanny.json").content
    output = site("--check", "--diff", muster_comment="By the window")
    assert changed(output) == {"n0", *NODES}
    assert '+  "comment": "By the window",' in output
    assert on("n3").file("/etc/muster/nanny.json").content == before


def test_a_failing_smoke_job_says_why_and_leaves_the_other_nodes_untouched(on, site, reboot, tmp_path):
    (tmp_path / "broken.yml").write_text("command: echo the licence has run out >&2; exit 3")
    output = site(status=2, muster_smoke_jobs=str(tmp_path), muster_comment="New")
    assert "the licence has run out" in output
    assert changed(output) == {"n0", "n1", "n2"}
    reboot("n3")
    assert comment_on(on("n3")) is None


def test_a_canary_that_stops_answering_leaves_the_other_nodes_untouched(here, tmp_path):
    # Its ssh works until it is asked to start Python.
    ssh = tmp_path / "ssh"
    ssh.write_text(
        f'#!/bin/sh\ncase "$*" in *{find_machine("n2").address}*python*) exit 255; esac\nexec ssh "$@"\n'
    )
    ssh.chmod(0o755)
    command = ["ansible-playbook", "site.yml", "-e", "muster_comment=Newer"]
    output = here(*command, status=4, ANSIBLE_SSH_EXECUTABLE=str(ssh))
    assert "The smoke job did not run on every canary" in output
    assert not changed(output) & {"n3", "n4"}


@pytest.mark.long
def test_a_folder_in_the_place_of_musters_own_is_left_alone(on, site):
    on("n4").check_output("mv /opt/muster /opt/aside && mkdir /opt/muster && echo mine > /opt/muster/hosts")
    try:
        assert "holds something else" in site("--limit", "n0,n4", status=2)
        assert on("n4").check_output("ls /opt/muster && cat /opt/muster/hosts") == "hosts\nmine"
    finally:
        on("n4").check_output("rm -r /opt/muster && mv /opt/aside /opt/muster")


def test_a_new_root_takes_work_with_no_playbook_and_boots_with_the_head_down(on, reboot):
    key = on("n3").file("/var/lib/muster/identity/node/key.pem").sha256sum
    on("n3").check_output("touch /etc/of-the-old-root")
    power.power_off(find_machine("n0"))
    try:
        reboot("n3", new_root=True)
        assert on("bo@n3").check_output("hostname; systemctl is-active muster-nanny") == "n3\nactive"
    finally:
        reboot("n0", new_root=True)
    assert on("bo@n0").check_output("muster run --require name=n3 -- sh -c '! ls /etc/of-*'") == ""
    assert on("n3").file("/var/lib/muster/identity/node/key.pem").sha256sum == key
    assert on("n0").check_output("systemctl is-active muster-boot") == "active"


def test_a_node_that_is_off_is_listed_and_catches_up_as_it_boots(on, site, reboot):
    power.power_off(find_machine("n3"))
    users = [{"name": f"u{number}", "uid": 3000 + number} for number in range(200)]
    try:
        output = site("--limit=compute:!n4", muster_comment="Later", muster_users=users)
    finally:
        reboot("n3")
    assert "since they are off: n3" in output
    assert (comment_on(on("n3")), on("n3").user("u199").uid) == ("Later", 3199)
    assert on("n3").check_output("grpck --read-only && stat --format=%U /home/u199/.profile") == "u199"


@pytest.mark.long
def test_a_full_cluster_passes_an_unchanged_run_but_lets_no_change_by_untried(on, site, nodes):
    site()
    job = on("bo@n0").check_output("muster submit --array 1-50 -- sleep 600")
    try:
        wait_until(lambda: all(node["busy"] == 2 for node in nodes().values()), "the cluster to fill")
        assert changed(site(muster_smoke_timeout="20s")) == set()
        output = site(status=2, muster_comment="New", muster_smoke_timeout="3s")
        assert "did not run" in output
        assert changed(output) == {"n0", "n1", "n2"}
    finally:
        on("bo@n0").check_output(f"muster cancel {job}")


def test_text_in_the_inventory_stays_text(on, site, tmp_path):
    comment = """<b> "it's" $(id) %n \\n {{ 6 * 7 }} é"""
    (tmp_path / "text.yml").write_text(f"muster_comment: !unsafe {json.dumps(comment)}")
    site("--limit=n1", f"--extra-vars=@{tmp_path}/text.yml")
    assert comment_on(on("n1")) == comment


@pytest.mark.long
def test_a_node_that_cannot_register_is_named_with_its_nannys_words(here, site):
    rule = "add table ip cut; add chain ip cut out { type filter hook output priority 0; }; "
    inside = ["nsenter", f"--net={find_machine('n3').namespace}", "nft"]
    here(*inside, rule + "add rule ip cut out tcp dport 7621 reject")
    try:
        output = site(status=2, muster_comment="Cut off", muster_register_timeout="15s")
    finally:
        here(*inside, "delete table ip cut")
    assert re.search(r"fatal: \[n3\]: FAILED!.*has not registered with the head", output, re.DOTALL)


def test_a_setting_that_the_head_cannot_start_on_leaves_it_running_on_its_former_ones(on, site, nodes):
    before = on("n0").file("/etc/muster/head.json").content
    output = site("--limit=n0", status=2, muster_settings={"policy": "pakc"})
    assert "'pakc' is not among the installed policies" in output
    assert on("n0").file("/etc/muster/head.json").content == before
    wait_until(lambda: {node["state"] for node in nodes().values()} == {"up"}, "the nodes to be back")


@pytest.mark.long
def test_a_uid_that_is_taken_is_refused(site):
    output = site(status=2, muster_users=[{"name": "cy", "uid": 2001}])
    assert "uid 2001 is ada's here" in output
    assert changed(output) == set()


@pytest.mark.long
def test_a_sites_own_package_comes_and_goes_on_the_head_alone(on, site, tmp_path):
    (tmp_path / "pyproject.toml").write_text(POLICY)
    (tmp_path / "last_node.py").write_text("from controlplane.scheduler.policies import Pack as Last")
    site(muster_head_packages=[str(tmp_path)], muster_settings={"policy": "last"})
    shutil.rmtree(tmp_path)
    load = "/opt/muster/bin/python -c 'import last_node'"
    assert [on(name).run(load).rc for name in ("n0", "n1")] == [0, 1]
    site()
    assert on("n0").run(load).rc == 1
