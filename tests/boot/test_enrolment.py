"""Promise 6: who gets a node's identity, when, and how it stays good."""

import socket
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from controlplane.boot import renewal
from controlplane.boot.issuing import certify, keep_head
from controlplane.machine import enrol, identity
from controlplane.model.enrolment import FILES, HOST_KEY
from controlplane.model.errors import Forbidden
from controlplane.system import ca
from tests.boot.rack import ADDRESSES, CLUSTER, HEAD, MACHINES, NEW, OLD
from tests.local_cluster import until

pytestmark = pytest.mark.root


def install(rack, state):
    rack.arm("disk")
    with rack.hosts["disk"].inside():
        _, arming = enrol.orders(HEAD, rack.digest)
        description = enrol.enrol(state, HEAD, rack.digest)
        enrol.installed(state, HEAD)
    (state / "machine.json").write_bytes(msgspec.json.encode(description))
    return arming


def test_an_armed_node_enrols_and_is_then_installed_and_disarmed(rack, tmp_path, clock_settings):
    assert install(rack, tmp_path).image == NEW
    node = rack.ledger.node("disk")
    assert (node.current, node.armed, rack.phases("disk")) == (NEW, None, ["enrolled", "installed"])
    assert ca.has_identity(rack.state / "ca", tmp_path / "identity/node", "disk")
    assert (tmp_path / HOST_KEY).stat().st_mode & 0o077 == 0
    assert clock_settings == []


@pytest.mark.parametrize(
    ("name", "seconds", "why"),
    [
        ("disk", None, "not armed"),
        ("disk", -1, "not armed"),
        ("memory", None, "not armed"),
        ("desk", 600, "not the address"),
        ("n0", 600, "not the address"),
    ],
)
def test_nothing_is_given_to_a_machine_that_is_not_an_armed_node(rack, tmp_path, name, seconds, why):
    if seconds:
        rack.arm(name, seconds)
    with pytest.raises(Forbidden, match=why):
        rack.enrol(name, tmp_path)
    with rack.hosts[name].inside(), pytest.raises(Forbidden, match=why):
        enrol.orders(HEAD, rack.digest)


def test_each_attempt_enrols_one_set_of_keys(rack, tmp_path):
    rack.arm("disk")
    rack.enrol("disk", tmp_path / "first")
    rack.enrol("disk", tmp_path / "first")
    with pytest.raises(Forbidden, match="enrolled already"):
        rack.enrol("disk", tmp_path / "second")
    rack.script("disk")
    rack.enrol("disk", tmp_path / "second")


def test_a_reinstall_keeps_the_identity_on_the_disk(rack, tmp_path):
    install(rack, tmp_path)
    before = identity.read(tmp_path)
    install(rack, tmp_path)
    assert identity.read(tmp_path) == before


def test_an_ordinary_user_cannot_enrol_as_the_node(rack, tmp_path, monkeypatch):
    rack.set("memory", current=OLD)
    monkeypatch.setattr(enrol, "PRIVILEGED_PORTS", range(1024, 1100))
    with pytest.raises(Forbidden, match="only root"):
        rack.enrol("memory", tmp_path)


def test_a_diskless_node_enrols_at_each_boot_and_its_earlier_key_is_then_refused(rack, tmp_path):
    rack.arm("memory")
    rack.enrol("memory", tmp_path / "first")
    assert rack.ledger.node("memory").current == NEW
    rack.enrol("memory", tmp_path / "second")
    with rack.hosts["memory"].inside():
        assert enrol.renew(tmp_path / "second", HEAD).machine.name == "memory"
        with pytest.raises(Forbidden, match="new key"):
            enrol.renew(tmp_path / "first", HEAD)


def test_a_node_waits_for_as_long_as_its_identity_is_connected(rack, cluster, tmp_path, monkeypatch, capsys):
    def cut_the_power(_):
        assert not identity.read(tmp_path).certificate
        cluster.signal("n1")
        until(lambda: cluster.node("n1").state != "up")

    rack.set("n1", current=OLD)
    monkeypatch.setattr(enrol, "time", SimpleNamespace(time=time.time, sleep=cut_the_power))
    try:
        rack.enrol("n1", tmp_path)
    finally:
        cluster.revive()
    assert "still connected as n1" in capsys.readouterr().err
    assert identity.read(tmp_path).certificate


def test_a_node_trusts_only_the_ca_on_its_command_line(rack, tmp_path):
    rack.arm("disk")
    with rack.hosts["disk"].inside(), pytest.raises(Forbidden, match="another CA"):
        enrol.enrol(tmp_path, HEAD, "0" * 64)


def test_a_node_whose_clock_is_a_year_behind_enrols_and_takes_the_heads_time(
    rack, tmp_path, monkeypatch, clock_settings
):
    year, head_key = timedelta(days=365), rack.state / "identity/head/key.pem"
    monkeypatch.setattr(
        enrol, "time", SimpleNamespace(**vars(time) | {"time": lambda: time.time() - year.total_seconds()})
    )
    with monkeypatch.context() as patch:  # OpenSSL reads the real clock, so the certificate moves instead
        patch.setattr(ca, "BACKDATE", -year)
        head_key.unlink()
        keep_head(rack.state, "n0", HEAD)
    try:
        rack.stop()
        rack.serve()
        rack.arm("disk")
        rack.enrol("disk", tmp_path)
    finally:
        head_key.unlink()
        keep_head(rack.state, "n0", HEAD)
        rack.stop()
    assert clock_settings == [pytest.approx(time.time(), abs=60)]


def test_a_disk_node_takes_the_heads_time_at_boot_and_no_running_machine_does(
    rack, tmp_path, monkeypatch, clock_settings
):
    install(rack, tmp_path)
    monkeypatch.setattr(enrol, "time", SimpleNamespace(**vars(time) | {"time": lambda: 0.0}))
    with rack.hosts["disk"].inside():
        enrol.renew(tmp_path, HEAD)
        assert clock_settings == []
        enrol.refresh(tmp_path, HEAD)
    assert clock_settings == [pytest.approx(time.time(), abs=60)]


def test_a_node_boots_with_the_head_down(rack, tmp_path):
    install(rack, tmp_path)
    rack.stop()
    with rack.hosts["disk"].inside():
        assert enrol.refresh(tmp_path, HEAD) is None


def test_a_node_that_was_removed_from_the_inventory_is_refused(rack, tmp_path):
    install(rack, tmp_path)
    rack.ledger.describe(CLUSTER, [MACHINES["n0"]])
    with rack.hosts["disk"].inside(), pytest.raises(Forbidden, match="not in the inventory"):
        enrol.renew(tmp_path, HEAD)


@pytest.mark.parametrize(
    ("name", "services"), [("disk", ["muster-nanny", "ssh"]), ("desk", ["muster-nanny"])]
)
def test_certificates_are_renewed_once_they_are_due(rack, tmp_path, monkeypatch, name, services):
    keys = identity.with_keys(tmp_path, imaged=name == "disk")
    with monkeypatch.context() as patch:
        patch.setattr(ca, "CERTIFICATE_LIFE", timedelta(days=30))
        identity.install(tmp_path, certify(rack.state / "ca", name, ADDRESSES[name], keys))
    (tmp_path / "machine.json").write_bytes(msgspec.json.encode(rack.ledger.description(name)))
    with rack.hosts[name].inside():
        assert [list(renewal.renew(tmp_path)) for _ in range(2)] == [services, []]
    assert ca.key_of(identity.read(tmp_path).certificate) == keys.key


def test_ssh_accepts_a_new_node_by_name_and_by_address_and_as_no_other(rack, tmp_path):
    install(rack, tmp_path)
    Path("/run/sshd").mkdir(exist_ok=True)
    certificate = f"HostCertificate={tmp_path / FILES['ssh_certificate']}"
    sshd = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", tmp_path / HOST_KEY, "-o", certificate]
    trust = [f"-oGlobalKnownHostsFile={rack.state}/ca/known_hosts", "-oUserKnownHostsFile=/dev/null"]
    options = ["-F", "none", "-oBatchMode=yes", "-oPubkeyAuthentication=no", *trust]

    def listens():
        with rack.head.inside(), socket.socket() as probe:
            return probe.connect_ex((ADDRESSES["disk"], 22)) == 0

    with rack.hosts["disk"].running(*sshd):
        until(listens)
        said = [
            rack.head.run("ssh", *options, f"-oHostKeyAlias={alias}", ADDRESSES["disk"]).stderr
            for alias in ("disk", ADDRESSES["disk"], "memory")
        ]
    assert ["Permission denied" in text for text in said] == [True, True, False]
    assert "Host key verification failed" in said[2]
