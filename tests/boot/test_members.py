"""A good certificate is not enough for the head daemon, nor for site.yml."""

import json
import shutil
import subprocess
from datetime import timedelta

import pytest

from controlplane.boot.issuing import certify, keep_head
from controlplane.machine import identity
from controlplane.model.enrolment import FILES, Identity
from controlplane.model.errors import BadInput, Forbidden
from controlplane.system import ca
from plugins.filter.muster_boot import is_current_identity
from tests.local_cluster import alive, until


def test_the_head_refuses_a_node_outside_the_inventory_and_a_key_that_was_replaced(new_cluster):
    cluster = new_cluster.start(nodes=3)
    first = cluster.pid("head")
    cluster.signal("head")
    ca.ensure_identity(cluster.folder / "ca", cluster.cwd / "successor", "n2")
    settings = cluster.folder / "settings/head.json"
    inventory = {"members": ["n1", "n2"], "authority": str(cluster.folder / "ca")}
    (config := cluster.cwd / "head.json").write_text(json.dumps(json.loads(settings.read_text()) | inventory))
    until(lambda: not alive(first))
    with subprocess.Popen(cluster.command("head", "--config", config)) as head:
        try:
            until(lambda: "n3 is not in the inventory" in cluster.daemon_logs())
            until(lambda: "n2 has had a new key" in cluster.daemon_logs())
            until(lambda: [node.name for node in cluster.client.nodes() if node.state == "up"] == ["n1"])
        finally:
            head.terminate()


def test_a_ca_from_a_backup_accepts_the_keys_that_it_certified_later(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ca, "BACKDATE", timedelta(days=2))
        ca.ensure_identity(tmp_path / "ca", tmp_path / "yesterday", "n1")
    shutil.copytree(tmp_path / "ca", tmp_path / "backup")
    ca.ensure_identity(tmp_path / "ca", tmp_path / "today", "n1")
    ca.check_member(tmp_path / "backup", "n1", (tmp_path / "today/cert.pem").read_text(), True)
    with pytest.raises(Forbidden):
        ca.check_member(tmp_path / "ca", "n1", (tmp_path / "yesterday/cert.pem").read_text(), True)


@pytest.mark.parametrize("field", ["key", "ssh_key"])
def test_what_is_no_key_is_not_certified_and_displaces_nobody(tmp_path, field):
    keep_head(tmp_path, "n0", "10.0.0.1")
    keys = {"key": identity.with_keys(tmp_path / "n1", imaged=False).key, field: "nonsense"}
    with pytest.raises(BadInput, match="not an Ed25519 key"):
        certify(tmp_path / "ca", "n1", "10.0.0.2", Identity(**keys))
    assert not ca.held_key(tmp_path / "ca", "n1")


def test_site_yml_tells_a_current_identity_from_its_public_files(tmp_path):
    keep_head(tmp_path, "n0", "10.0.0.1")
    issued = certify(
        tmp_path / "ca", "n1", "10.0.0.2", identity.with_keys(node := tmp_path / "n1", imaged=True)
    )
    identity.install(node, issued)
    listing = subprocess.check_output(["grep", "-H", "", *FILES.values()], cwd=node, text=True).replace(
        "\n", "\r\n"
    )
    known = {
        "authority": issued.authority,
        "known_hosts": issued.known_hosts,
        "latest_keys": {"n1": issued.key},
    }
    assert is_current_identity(listing, known, "n1", "10.0.0.2", imaged=True)
    assert not is_current_identity(listing, known, "n1", "10.0.0.3", imaged=True)
    assert not is_current_identity(listing, known, "n2", "10.0.0.2", imaged=True)
    assert not is_current_identity(
        listing, known | {"latest_keys": {"n1": "another"}}, "n1", "10.0.0.2", imaged=True
    )
    assert not is_current_identity("", {}, "n1", "10.0.0.2", imaged=False)
