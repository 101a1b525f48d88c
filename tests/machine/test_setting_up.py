"""The parts of setting a machine up that need no systemd running. The default scenario has the whole."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.machine.accounts import make_accounts
from controlplane.machine.blocks import split, with_block
from controlplane.machine.changes import Changes
from controlplane.machine.mounts import fstab_lines
from controlplane.machine.network import network_file
from controlplane.model.errors import MusterError
from controlplane.model.machines import Account, Cluster, Description, Machine, Mount

TABLES = {
    "passwd": "root:x:0:0:root:/root:/bin/sh\n",
    "shadow": "root:*:20000:0:99999:7:::\n",
    "group": "root:x:0:\nvideo:x:44:\n",
    "gshadow": "root:*::\nvideo:*::\n",
}
ADA = Account("ada.l", 61001, groups=("video", "chemists", "bo-k"))
BO = Account("bo-k", 61002, groups=("chemists",), shell="/bin/sh")

line = st.text("ab #\t\r\udce9é", max_size=6)
key = st.text("ab é", min_size=1, max_size=6)


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(line), st.lists(key), st.lists(key))
def test_a_block_is_replaced_and_the_owners_lines_are_kept(own, first, second):
    text = "".join(f"{each}\n" for each in own)
    once = with_block(text, "x", first) + "added later\n"
    twice = with_block(once, "x", second)
    before, lines, after = split(twice, "x")
    assert (before + after, lines) == (f"{text}added later\n", second)
    assert with_block(twice, "x", second) == twice


def test_a_file_keeps_its_mode_its_link_and_its_odd_bytes(tmp_path):
    (real := tmp_path / "real").write_bytes(b"caf\xe9")
    real.chmod(0o640)
    (tmp_path / "hosts").symlink_to(real)
    (changes := Changes(root=tmp_path)).write_block("/hosts", "x", ["new"])
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"caf\xe9\n# BEGIN x\nnew\n# END x\n", 0o640)
    json.dumps(changes.report(), ensure_ascii=False).encode()


@pytest.fixture
def etc(tmp_path):
    (etc := tmp_path / "etc").mkdir()
    for name, text in TABLES.items():
        (etc / name).write_text(text)
    return etc


def made(etc, *users, **how):
    make_accounts(users, changes := Changes(root=etc.parent, **how))
    return changes


def test_accounts_are_made_as_the_shadow_tools_expect_and_only_once(etc):
    changes = made(etc, ADA, BO)
    assert "bo-k:x:61002:61002::/home/bo-k:/bin/sh\n" in (etc / "passwd").read_text()
    groups = {row.split(":")[0]: row.split(":")[2:] for row in (etc / "group").read_text().split()}
    assert (groups["video"], groups["bo-k"]) == (["44", "ada.l"], ["61002", "ada.l"])
    assert groups["chemists"][1] == "ada.l,bo-k"
    assert [diff["before_header"] for diff in changes.diffs] == ["/etc/group", "/etc/passwd"]
    subprocess.run(["/usr/sbin/pwck", "--read-only", "--quiet", etc / "passwd", etc / "shadow"], check=True)
    assert made(etc, ADA, BO).made == []


def test_a_rehearsal_tells_of_accounts_and_makes_none(etc):
    assert "wrote /etc/passwd" in made(etc, ADA, rehearsal=True).made
    assert {name: (etc / name).read_text() for name in TABLES} == TABLES


def test_a_uid_that_is_taken_stops_a_run_but_not_a_boot(etc):
    usurper = Account("cy-x", 1)
    with pytest.raises(MusterError, match="uid 1 is daemon's here"):
        made(etc, BO, usurper)
    assert (etc / "passwd").read_text() == TABLES["passwd"]
    assert len(made(etc, BO, usurper, booting=True).warnings) == 1
    assert [row.split(":")[0] for row in (etc / "passwd").read_text().split()] == ["root", "bo-k"]


HOMES = """
import sys
from controlplane.machine.changes import Changes
from controlplane.machine.homes import make_homes
from controlplane.model.machines import Account
users = [Account(name, uid, ssh_keys=("ssh-ed25519 AAAA",)) for name, uid in (("a", 61001), ("b", 61002))]
make_homes(users, [], True, changes := Changes())
print(*changes.warnings)
"""


@pytest.mark.root
def test_keys_are_set_where_root_is_squashed_and_a_home_that_cannot_be_made_is_named(tmp_path):
    """Without these capabilities, root has only the rights of a stranger, as on such a server."""
    (tmp_path / "passwd").write_text("a:x:61001:61001::/mnt/a:/bin/sh\nb:x:61002:61002::/mnt/b:/bin/sh\n")
    (home := tmp_path / "share/a").mkdir(mode=0o700, parents=True)
    os.chown(home, 61001, 61001)
    os.chown(home.parent, 61000, 61000)
    script = f"""
        mount --bind {tmp_path}/passwd /etc/passwd && mount --bind {home.parent} /mnt &&
        exec setpriv --bounding-set=-dac_override,-dac_read_search,-chown,-fowner "$0" -c "$1"
    """
    said = subprocess.check_output(
        ["unshare", "--mount", "sh", "-c", script, sys.executable, HOMES], text=True
    )
    assert said.startswith("the home and SSH keys of b were not set up: root cannot make /mnt/b here")
    assert "ssh-ed25519 AAAA" in (home / ".ssh/authorized_keys").read_text()
    assert (home / ".ssh/authorized_keys").stat().st_uid == 61001


def test_systemd_lets_no_boot_wait_for_a_mount_and_keeps_trying_a_server(tmp_path):
    mounts = [
        Mount("/data", "n0:/data"),
        Mount("/apps", "/srv/apps", "bind"),
        Mount("/big", "m@tcp:/x", "lustre"),
    ]
    (tmp_path / "fstab").write_text("\n".join(fstab_lines(mounts, "")))
    env = {"SYSTEMD_FSTAB": str(tmp_path / "fstab"), "SYSTEMD_PROC_CMDLINE": ""}
    subprocess.run(["/lib/systemd/system-generators/systemd-fstab-generator", *[tmp_path] * 3], env=env)
    units = {path.name: path.read_text() for path in tmp_path.glob("*.mount")}
    assert units.keys() == {"data.mount", "apps.mount", "big.mount"}
    assert {path.name for path in tmp_path.glob("*.wants/*.mount")} == units.keys()
    assert not [name for name, text in units.items() if "-fs.target" in text]
    assert "TimeoutSec=infinity" in units["data.mount"]


def test_a_machines_own_fstab_is_not_contradicted():
    home = [Mount("/home", "n0:/home")]
    assert fstab_lines(home, "# old /home\nn0:/home /home/ nfs defaults 0 0\n") == []
    with pytest.raises(MusterError, match="has /dev/sdb1 on /home"):
        fstab_lines(home, "/dev/sdb1\t/home ext4 defaults 0 2\n")


def test_a_head_that_is_the_gateway_has_no_route_to_itself():
    addresses = {"n0": "192.0.2.1", "n1": "192.0.2.11"}
    cluster = Cluster(name="c", head="n0", addresses=addresses, network="192.0.2.0/25", gateway="192.0.2.1")
    head, node = (
        network_file(Description(cluster=cluster, machine=Machine(name=name))) for name in addresses
    )
    assert "Gateway" not in head
    assert "Address=192.0.2.11/25\nGateway=192.0.2.1\n" in node


def test_a_boot_imports_none_of_the_slow_libraries():
    program = "import sys, controlplane.machine.__main__, controlplane.machine.enrol; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"aiohttp", "asyncio", "click", "cryptography", "psutil", "sqlite3", "yaml"}


def test_a_program_that_the_machine_lacks_is_named():
    with pytest.raises(MusterError, match="the program no-such-ip is missing"):
        Changes().run("no-such-ip", "address")
