import pytest

from controlplane.provision.image_contents import secrets
from controlplane.system.ca import ensure_key


def put(root, place, text):
    (root / place).parent.mkdir(parents=True, exist_ok=True)
    (root / place).write_text(text)


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("etc/machine-id", "0123456789abcdef0123456789abcdef\n"),
        ("etc/ssh/ssh_host_ed25519_key.pub", "ssh-ed25519 AAAA"),
        ("etc/munge/munge.key", "random"),
        ("etc/shadow", "daemon:*:1::::::\nroot:$y$j9T$salt$hash:1::::::\n"),
        ("etc/apt/sources.list.d/site.list", "deb https://ada:hunter2@apt.example.org/ trixie main\n"),
        ("etc/apt/auth.conf.d/site.conf", "machine apt.example.org login ada password hunter2\n"),
        ("var/lib/muster/identity/node/cert.pem", "a node's"),
    ],
)
def test_what_belongs_to_one_machine_is_found(tmp_path, place, text):
    put(tmp_path, place, text)
    assert [found.split()[0] for found in secrets(tmp_path)] == [f"/{place}"]


def test_a_private_key_is_found_under_any_name(tmp_path):
    ensure_key(tmp_path / "opt/licence")
    assert list(secrets(tmp_path)) == ["/opt/licence/key.pem holds a private key"]


def test_a_sealed_root_has_no_secrets(tmp_path):
    put(tmp_path, "etc/machine-id", "")
    put(tmp_path, "etc/shadow", "root:*:1::::::\nsshd:!:1::::::\n")
    put(tmp_path, "etc/apt/sources.list", "deb http://apt.example.org:3142/ trixie main\n")
    put(tmp_path, "opt/parser.py", 'START = b"-----BEGIN OPENSSH PRIVATE KEY-----"\n')
    assert list(secrets(tmp_path)) == []
