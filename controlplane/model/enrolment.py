"""What a machine and the boot service say to each other."""

from msgspec import Struct

from controlplane.model.identity import AUTHORITY, CERTIFICATE, KEY
from controlplane.model.imaging import Arming
from controlplane.model.machines import Description

# Relative to a machine's state folder.
NODE, HEAD, CA = "identity/node", "identity/head", "ca"
NODE_KEY, HOST_KEY = f"{NODE}/{KEY}", "identity/ssh/ssh_host_ed25519_key"
FILES = {
    "authority": f"{NODE}/{AUTHORITY}",
    "known_hosts": "identity/known_hosts",
    "ssh_key": f"{HOST_KEY}.pub",
    "ssh_certificate": f"{HOST_KEY}-cert.pub",
    "certificate": f"{NODE}/{CERTIFICATE}",
}


class Identity(Struct, frozen=True, kw_only=True):
    """The public half of a node's identity. All but `key` are the texts of FILES, or empty."""

    key: str = ""
    certificate: str = ""
    authority: str = ""
    known_hosts: str = ""
    ssh_key: str = ""  # an adopted machine keeps its own host keys, and has none here
    ssh_certificate: str = ""


class Answer(Struct, frozen=True, kw_only=True):
    now: float
    description: Description
    arming: Arming | None = None
    identity: Identity = Identity()
