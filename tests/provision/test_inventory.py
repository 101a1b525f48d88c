import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.provision.inventory import check
from controlplane.provision.inventory_variables import VARIABLES

GROUPS = {"head": ["n0"], "compute": ["n1", "n2", "n3"]}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA ada@desk"
DISKLESS = {"muster_boot": "diskless", "muster_mac": "52:54:00:ab:cd:09"}
RIGHT = {
    "muster_restore_from": "/mnt/backups",
    "muster_head_to_image": "head",
    "muster_smoke_suite": "smoke",
    "muster_smoke_slowdown": 1.5,
    "muster_rollout_limit": "10 %",
    "muster_rollout_failures": 3,
    "muster_rollout_patience": "2m",
    "muster_to_image": "compute",
    "muster_yes": "no",
    "muster_retry_rejected": False,
    "muster_cluster": "lab",
    "muster_network": "192.0.2.0/24",
    "muster_interface": "eth1",
    "muster_users": [
        {
            "name": "ada",
            "uid": "2001",
            "admin": "yes",
            "groups": ["video"],
            "shell": "/bin/sh",
            "ssh_keys": [KEY],
        }
    ],
    "muster_admins": ["ada"],
    "muster_time_zone": "Europe/Berlin",
    "muster_settings": {"heartbeat": "20s", "lease": "2m", "yacs_port": False},
    "muster_shared": ["/home"],
    "muster_head_packages": ["./policy", "numpy==2.3.0"],
    "muster_manual_address": "0.0.0.0",
    "muster_manual_port": 8080,
    "muster_time_servers": ["ntp.example"],
    "muster_smoke_jobs": "smoke",
    "muster_smoke_timeout": "20m",
    "muster_register_timeout": "90s",
    "muster_install_time": "45m",
    "muster_fresh": True,
    "muster_force": False,
    "muster_wipe_disk": ["n1"],
    "muster_wipe_state": ["n1"],
    "muster_address": "192.0.2.99",
    "muster_node_settings": {"cache": "50G"},
    "muster_image": "compute",
    "muster_boot": "disk",
    "muster_mac": "52:54:00:ab:cd:01",
    "muster_disk": {"only": True},
    "muster_slots": "8",
    "muster_memory": "4G",
    "muster_gpus": 2,
    "muster_labels": {"rack": "r2"},
    "muster_comment": "By the window <room 12>",
    "muster_hours": "Mon-Fri 19:00-07:00, Sat-Sun",
    "muster_nanny_port": 7622,
    "muster_uplink": "eth0",
    "muster_gateway": "192.0.2.254",
    "muster_dhcp": "proxy",
    "muster_discover": False,
    "muster_root_keys": [KEY],
    "muster_persistent": ["/data/"],
    "muster_scratch": "2G",
    "muster_kernel_options": "console=ttyS0,115200 nomodeset",
    "muster_trial_time": "10m",
    "muster_bmc": {"protocol": "IPMI", "address": "bmc1.example", "user": "root", "password": "sesame"},
    "muster_mounts": [{"path": "/home", "source": "n0:/home", "options": ["vers=4.2", "nosuid"]}],
    "muster_node_roles": ["site_sssd"],
    "muster_head_items": [{"package": "tmux", "why": "For long sessions"}],
    "muster_backup_to": "/mnt/backups",
    "muster_backup_every": "6h",
    "muster_backup_keep": 5,
}


def mistakes(everyone=None, groups=GROUPS, **own):
    common = {"muster_network": "192.0.2.0/24", "muster_interface": "eth1", **(everyone or {})}
    hosts = {
        f"n{n}": {"ansible_host": f"192.0.2.{n + 1}", **common, **own.get(f"n{n}", {})} for n in range(4)
    }
    return [str(mistake) for mistake in check(hosts, groups)]


def test_a_host_may_set_every_variable():
    assert RIGHT.keys() == VARIABLES.keys()
    assert mistakes(n1=RIGHT) == []


def test_the_manual_describes_every_variable():
    manual = (Path(__file__).parents[2] / "docs/inventory.md").read_text()
    assert [name for name in VARIABLES if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"muster_slot": 8}, "did you mean muster_slots?"),
        ({"Muster_Slots": 8}, "did you mean muster_slots?"),
        ({"muster_slots": 0}, "whole number from 1"),
        ({"muster_slots": True}, "whole number from 1"),
        ({"muster_memory": 4096}, "a number and a unit"),
        ({"muster_mac": 41135085241}, "read as a number; quote it"),
        ({"muster_mac": "52:54:00:ab:cd"}, "is not a MAC"),
        ({"muster_mac": "ff:ff:ff:ff:ff:ff"}, "not the MAC of one interface"),
        ({"muster_boot": "discless"}, "did you mean diskless?"),
        ({"muster_boot": "diskless"}, "needs muster_mac"),
        ({"muster_boot": "disk", "muster_mac": "525400abcd01"}, "needs muster_disk"),
        ({"muster_disk": "/dev/sda"}, "can change from boot to boot"),
        ({"muster_disk": {"serial": "A", "only": True}}, "exactly one way"),
        ({"muster_disk": {"only": False}}, "exactly one way"),
        ({"muster_disk": {"wwn": 0x5000C500A1B2C3D4}}, "wwn: it was read as a number"),
        ({"muster_labels": {"Memory": "big"}}, "rename the label"),
        ({"muster_labels": {"cuda": 12.10}}, "label cuda: it was read as a number (12.1); quote it"),
        ({"muster_labels": {"country": False}}, "read as a boolean"),
        ({"muster_labels": {"rack": "a", "Rack": "b"}}, "letter case"),
        ({"muster_gpus": [0, "0"]}, "listed twice"),
        ({"muster_hours": "Mon-Fry"}, "not a day of the week"),
        ({"muster_time_zone": "Berlin"}, "not a time zone"),
        ({"muster_shared": ["data"]}, "start it with /"),
        ({"muster_shared": "/data"}, "not a list"),
        ({"muster_settings": {"heartbeet": "1s"}}, "did you mean heartbeat?"),
        ({"muster_settings": {"lease": "6s"}}, "twice heartbeat"),
        ({"muster_settings": {"socket": "/tmp/head"}}, "socket is for site.yml to set"),
        ({"muster_node_settings": {"cash": "1G"}}, "did you mean cache?"),
        ({"muster_address": "198.51.100.1"}, "outside the network"),
        ({"muster_users": [{"name": "a"}]}, "user a: it has no uid"),
        ({"muster_users": [{"name": "a", "uid": 7}, {"name": "b", "uid": "7"}]}, "2 users have the uid 7"),
        ({"muster_users": [{"name": "a", "uid": 7, "ssh_keys": ["~/id.pub"]}]}, "not an SSH public key"),
        ({"muster_mounts": [{"path": "/home", "source": "/home"}]}, "names no NFS server"),
        ({"muster_mounts": [{"path": "/var", "source": "a:/b"}]}, "the system's or Muster's own"),
        ({"muster_mounts": [{"path": "/a b", "source": "a:/b"}]}, "use no spaces"),
        ({"muster_mounts": [{"path": "/a", "source": "a:/b\nc"}]}, "is not a file system"),
        ({"muster_mounts": [{"path": p, "source": "a:/b"} for p in ("/a", "//a/")]}, "/a is listed twice"),
        ({"muster_mounts": [{"path": "/a", "source": "a:/b", "options": "password=x"}]}, "this secret"),
        ({"muster_persistent": ["/etc"]}, "the system's or Muster's own"),
        ({"muster_persistent": ["/data/../etc"]}, "write the path in full"),
        ({**DISKLESS, "muster_persistent": ["/data"]}, "a diskless node keeps nothing"),
        (
            {"muster_persistent": ["/data/a"], "muster_mounts": [{"path": "/data", "source": "a:/b"}]},
            "the mount on /data would hide",
        ),
        ({"muster_scratch": "1M"}, "at least 128M"),
        ({"muster_kernel_options": "quiet ${x}"}, "not a kernel option"),
        ({"muster_kernel_options": "muster.mode=install"}, "is for Muster to set"),
        ({"muster_trial_time": 30}, "a number and a unit"),
        ({"muster_trial_time": "2d"}, "at most 18h"),
        ({"muster_root_keys": []}, "nobody could log in"),
        ({"muster_dhcp": "proxi"}, "did you mean proxy?"),
        ({"muster_node_roles": ["../x"]}, "not a role's name"),
        ({"muster_network": "192.0.2.1/24"}, "did you mean 192.0.2.0/24?"),
        ({"ansible_host": "198.51.100.1"}, "outside the network"),
        ({"ansible_host": "192.0.2.255"}, "reserved"),
        ({"ansible_host": "192.0.2.300"}, "neither an address nor a host name"),
    ],
)
def test_a_mistake_names_its_host_and_remedy(variables, said):
    (line,) = mistakes(n2=variables)
    assert line.startswith("n2: ")
    assert said in line


@pytest.mark.parametrize(
    ("hosts", "said"),
    [
        ({"n0": DISKLESS}, "n0: muster_boot is diskless, but the head serves the boot"),
        ({"n0": {"muster_uplink": "eth1"}}, "n0: eth1 faces the nodes"),
        ({"n1": {"muster_gateway": "198.51.100.1"}}, "inventory: muster_gateway 198.51.100.1 is outside"),
        ({"n0": {"muster_dhcp": "proxy"}, "n1": {"muster_dhcp": "server"}}, "n1: muster_dhcp is server, but"),
    ],
)
def test_the_network_must_add_up(hosts, said):
    (line,) = mistakes(**hosts)
    assert line.startswith(said)


def test_imaged_nodes_need_an_interface_and_an_ipv4_network():
    def remedies(**common):
        found = check({"n0": common, "n1": common | DISKLESS}, {"head": ["n0"], "compute": ["n1"]})
        return [mistake.fault.rpartition("; ")[2] for mistake in found]

    assert remedies() == ["set it for all", "set muster_interface"]
    assert remedies(muster_interface="e", muster_network="2001:db8::/64") == ["give an IPv4 muster_network"]


@pytest.mark.parametrize(
    "bmc",
    [
        "4711",
        {"4711": None},
        *({**RIGHT["muster_bmc"], key: 4711.5} for key in (*RIGHT["muster_bmc"], "port")),
    ],
)
def test_no_mistake_repeats_any_part_of_a_bmc(bmc):
    assert (found := mistakes(n1={"muster_bmc": bmc}))
    assert "4711" not in str(found)


def test_every_fault_within_one_value_is_listed():
    users = [{"name": "a b", "uid": 0, "admn": True}]
    assert len(mistakes(n1={"muster_users": users, "muster_settings": {"leas": "1m", "retention": 3}})) == 5


def test_a_groups_mistake_is_listed_once():
    assert mistakes({"muster_slot": 1}) == [
        "n[0-3]: there is no variable muster_slot; did you mean muster_slots?"
    ]


@pytest.mark.parametrize(
    "spelling", ["52-54-00-AB-CD-02", "5254.00ab.cd02", "525400ABCD02", "52:54:0:ab:cd:2", "525400-abcd02"]
)
def test_macs_are_compared_whatever_their_spelling(spelling):
    (line,) = mistakes(n1={"muster_mac": spelling}, n3={"muster_mac": "52:54:00:ab:cd:02"})
    assert "n1,n3: they share the MAC 52:54:00:ab:cd:02" in line


def test_two_hosts_cannot_have_one_address():
    (line,) = mistakes(n3={"ansible_host": "192.0.2.2"})
    assert "n1,n3: they share the address" in line


def test_a_user_has_one_uid_everywhere():
    (line,) = mistakes(
        {"muster_users": [{"name": "a", "uid": 7}]}, n3={"muster_users": [{"name": "a", "uid": 8}]}
    )
    assert line.startswith("n3: the uid of a is 8, but 7 on n[0-2]")


@pytest.mark.parametrize(
    ("groups", "said"),
    [
        ({"compute": ["n1"]}, "inventory: the group head has no host"),
        ({"head": ["n0"]}, "inventory: the group compute has no host"),
        ({"head": ["n0", "n1"], "compute": ["n2"]}, "n0,n1: a cluster has one head"),
        ({**GROUPS, "canary": ["n0", "n1"]}, "n0: a canary must run jobs"),
    ],
)
def test_groups_must_describe_a_cluster(groups, said):
    (line,) = mistakes(groups=groups)
    assert line.startswith(said)


def test_a_node_needs_a_usable_name():
    (mistake,) = check({"h": {}, "a b": {}}, {"head": ["h"], "compute": ["a b"]})
    assert str(mistake).startswith("a b: this cannot be a node's name")


def test_hosts_outside_the_cluster_are_left_alone():
    assert mistakes(groups={"head": ["n0"], "compute": ["n1"]}, n3={"ansible_host": "198.51.100.1"}) == []


keys = st.sampled_from(["name", "uid", "serial", "lease", "time_zone", "x", 1])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"muster_settings": {"metrics_port": 7623}}, "metrics_port is 7623, which the boot service has"),
        ({"muster_settings": {"metrics_port": 7621}}, "metrics_port is 7621, which the setting port has"),
        ({"muster_settings": {"port": 7622}}, "port is 7622, which the boot service has"),
        ({"muster_nanny_port": 7622}, "muster_nanny_port is 7622, which the boot service has"),
        ({"muster_manual_address": "0.0.0.0", "muster_manual_port": 7622}, "muster_manual_port is 7622"),
        ({"muster_manual_address": "::", "muster_settings": {"port": 7620}}, "muster_manual_port is 7620"),
    ],
)
def test_no_two_daemons_on_the_head_share_a_port(variables, said):
    (line,) = mistakes(variables, {"head": ["n0"], "compute": ["n0", "n1"]})
    assert line.startswith("n0: ")
    assert said in line


def test_the_settings_that_the_metrics_page_prints_pass():
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    (line,) = (line for line in page.splitlines() if line.startswith("muster_settings:"))
    assert mistakes(yaml.safe_load(line)) == []


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from([*VARIABLES, "ansible_host"]), values)
def test_any_value_is_accepted_or_explained_in_single_lines(name, value):
    assert all(line.startswith("n1") and "\n" not in line for line in mistakes(n1={name: value}))


def muster_check(folder, files, *arguments):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    command = [sys.executable, "-m", "controlplane", "inventory", "check", "-i", *arguments]
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, input="")
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


HOSTS = "[head]\nn0\n[compute]\nn[1:3] muster_slots=4\n"


def test_a_folder_with_ini_group_vars_and_templates_is_read(tmp_path):
    variables = (
        "muster_network: 192.0.2.0/24\n"
        'ansible_host: "192.0.2.{{ inventory_hostname[1:] | int + 1 }}"\n'
        "muster_comment: \"behind {{ hostvars[groups['head'][0]].ansible_host }}\"\n"
        "muster_settings: {policy: pack, retries: 2, jitter: 0.1, shared: [/home], lease: 1m}\n"
        'unrelated: "{{ undefined_here }}"\n'
    )
    found = muster_check(tmp_path, {"site/hosts": HOSTS, "site/group_vars/all.yml": variables}, "site")
    assert found == (0, "site is good: the head n0 and 3 nodes\n")


def test_the_command_lists_every_mistake(tmp_path):
    inventory = """
        head: {hosts: {n0: {}}}
        compute:
          hosts:
            n1: {muster_mac: 52:54:00:12:34:01}
            n2: {muster_slots: "{{ cores }}"}
    """
    status, said = muster_check(tmp_path, {"hosts.yml": inventory}, "hosts.yml")
    assert status == 2
    assert "hosts.yml has 2 mistakes" in said
    assert "n1: muster_mac: the MAC was read as a number" in said
    assert "n2: muster_slots: 'cores' is undefined" in said


def test_vaulted_values_are_checked_when_the_password_is_given(tmp_path):
    (tmp_path / "password").write_text("sesame\n")
    encrypt = "ansible.cli.vault encrypt_string --vault-password-file password --name muster_boot dsik"
    vaulted = subprocess.check_output(
        [sys.executable, "-m", *encrypt.split()], cwd=tmp_path, text=True, input=""
    )
    files = {"hosts": HOSTS, "host_vars/n1.yml": vaulted}
    assert "give --vault-password-file" in muster_check(tmp_path, files, "hosts")[1]
    assert (
        "did you mean disk?" in muster_check(tmp_path, files, "hosts", "--vault-password-file", "password")[1]
    )


def test_a_bmcs_password_is_refused_in_plain_text_alone(tmp_path):
    vault = VaultLib([("default", VaultSecret(b"open"))])
    bmc = "muster_bmc:\n  protocol: ipmi\n  address: b\n  user: u\n  password: "
    inline = "!vault |\n" + textwrap.indent(vault.encrypt("sesame").decode(), "    ")
    variables = {
        "n1": f"{bmc}sesame",
        "n2": f"elsewhere: sesame\n{bmc}'{{{{ elsewhere }}}}'",
        "n3": f"{bmc}'ses{{{{ sesame'",
        "n4": f"{bmc}{inline}",
        "n5": f"elsewhere: {inline}{bmc}'{{{{ elsewhere }}}}'",
        "n6": vault.encrypt(f"{bmc}sesame").decode(),
        "n7": f"{bmc}\"{{{{ lookup('env', 'PATH') }}}}\"",
    }
    files = {f"host_vars/{name}.yml": text for name, text in variables.items()}
    files |= {"hosts": "[head]\nn0\n[compute]\nn[1:7]\n", "password": "open"}
    _, said = muster_check(tmp_path, files, "hosts", "--vault-password-file", "password")
    assert "has 2 mistakes:\n  n1,n2: muster_bmc: its password is in plain text" in said
    assert "n3: muster_bmc: it cannot be worked out" in said
    assert "sesame" not in said


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"site/hosts": HOSTS, "site/more.yml": "a: [\n"},
        {"site/hosts": HOSTS, "site/group_vars/all.yml": "a: [\n"},
    ],
    ids=["missing", "one file of two", "group_vars"],
)
def test_a_source_that_cannot_be_read_is_an_error(tmp_path, files):
    status, said = muster_check(tmp_path, files, "site")
    assert status == 2
    assert "muster: site: " in said
    assert all(name in said for name in files if name.endswith(".yml"))


def test_slurms_nodes_need_their_sizes_and_a_shared_folder():
    groups, sized = GROUPS | {"slurm": ["n1"]}, {"muster_slots": 4, "muster_memory": "8G"}
    assert [mistake.rpartition("; ")[2] for mistake in mistakes(groups=groups)] == [
        "set muster_slots",
        "set muster_memory",
        "set muster_shared",
    ]
    assert mistakes({"muster_shared": ["/home"]}, groups, n1=sized) == []


def test_a_machine_has_a_nanny_or_only_sshd():
    assert mistakes(groups={"head": ["n0"], "ssh": ["n1"]}) == []
    assert "take it out of ssh or of compute" in mistakes(groups=GROUPS | {"ssh": ["n1"]})[0]
