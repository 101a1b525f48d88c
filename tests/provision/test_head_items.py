"""The 0th-node items, and what a head on Debian must declare before it moves onto an image."""

import pytest

from controlplane.machine.debian_losses import mount_faults, network_faults
from controlplane.model.machines import Cluster, Description, Machine, Mount
from controlplane.provision.head_items import by_kind, documented, read_items
from controlplane.provision.inventory_readers import faults

SECRET = {"file": "/etc/licence", "content": "key=4711", "why": "The licence server reads it"}
MAC = "52:54:00:00:00:01"


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([{"package": "tmux"}], "it has no why"),
        ([{"package": "tmux", "why": " "}], "say why"),
        ([{"package": "tmux", "service": "tmux", "why": "x"}], "exactly one of"),
        ([{"package": "tmux-", "why": "x"}], "not a Debian package"),
        ([{"service": "nfs", "content": "4711", "why": "x"}], "there is no key content"),
        ([SECRET | {"source": "licence"}], "either content or source"),
        ([SECRET | {"content": 4711}], "it is not text"),
        ([SECRET | {"mode": 0o644}], "quote it"),
        ([SECRET | {"file": "/etc/resolv.conf"}], "give it a mode"),
        ([SECRET, SECRET], "listed twice"),
    ],
)
def test_a_mistake_in_an_item_is_named_without_its_contents(items, said):
    (fault,) = faults(read_items, items)
    assert said in fault
    assert "4711" not in fault


def test_a_file_is_secret_unless_it_says_otherwise(tmp_path):
    (tmp_path / "uplink").write_text("[Match]\n")
    uplink = {"file": "/etc/systemd/network/20-up.network", "source": "uplink", "mode": "0644", "why": "x"}
    tunnel = SECRET | {"file": "/etc/systemd/network/30-wg.netdev", "mode": "0640"}
    items = read_items([SECRET, uplink, tunnel])
    assert by_kind(items, tmp_path)["file"]["/etc/licence"]["mode"] == "0600"
    assert by_kind(items, tmp_path)["network"] == {uplink["file"]: "[Match]\n"}
    assert "4711" not in str(documented(items))


def head(*mounts):
    cluster = Cluster(name="bench", head="n0", addresses={"n0": "192.0.2.1"})
    return Description(cluster=cluster, machine=Machine(name="n0", mac=MAC, mounts=mounts))


def test_a_file_system_that_an_image_would_not_mount_is_named():
    fstab = (
        "# /old was here\nUUID=1 / ext4 defaults 0 1\nUUID=2 /boot/efi vfat umask=0077 0 1\n"
        "UUID=3 none swap sw 0 0\n/dev/sr0 /media/cdrom0 udf user,noauto 0 0\n"
        "UUID=4 /home/ ext4 defaults 0 2\n"
    )
    (fault,) = mount_faults(head(), fstab)
    assert 'add {path: /home, source: "UUID=4", type: ext4}' in fault
    declared = head(Mount("/home", "UUID=4", "ext4"), Mount("/var", "UUID=5", "ext4"))
    assert list(mount_faults(declared, fstab)) == []
    (fault,) = mount_faults(declared, f"{fstab}UUID=5 /var ext4 defaults 0 2\n")
    assert "/var/lib/muster must be on /" in fault


def test_network_settings_that_an_image_would_lack_are_named():
    def interface(name, address, **more):
        return {"ifname": name, "address": MAC, "addr_info": [{"local": address, "scope": "global", **more}]}

    own, leased = interface("eno1", "192.0.2.1"), interface("eno2", "198.51.100.7", dynamic=True)
    fixed, route = interface("eno2", "198.51.100.7"), {"dev": "eno2", "gateway": "198.51.100.1"}
    assert list(network_faults(head(), [], [own, leased], [route], "")) == []
    resolver, address = network_faults(head(), [], [own, fixed], [route], "nameserver 198.51.100.1")
    assert "/etc/resolv.conf" in resolver
    assert "eno2 the address 198.51.100.7" in address
    files = ["/etc/resolv.conf", "/etc/systemd/network/20-up.network"]
    assert list(network_faults(head(), files, [own, fixed], [route], "nameserver 198.51.100.1")) == []
    (gateway,) = network_faults(head(), [], [own], [{"dev": "eno1", "gateway": "192.0.2.254"}], "")
    assert "route by 192.0.2.254" in gateway
