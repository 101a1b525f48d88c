"""SSH host keys and their certificates. The cluster's one CA key signs these too."""

import time
from collections.abc import Sequence
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import (
    SSHCertificate,
    SSHCertificateBuilder,
    SSHCertificateType,
    SSHPublicKeyTypes,
)

from controlplane.model.errors import BadInput
from controlplane.system import ca
from controlplane.system.files import write_whole


def ensure_key(path: Path) -> str:
    """Make the host key unless it is there. Returns the public key."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        form = serialization.PrivateFormat.OpenSSH
        write_whole(
            path,
            Ed25519PrivateKey.generate().private_bytes(ca.PEM, form, serialization.NoEncryption()).decode(),
        )
    return _as_text(serialization.load_ssh_private_key(path.read_bytes(), password=None).public_key())


def known_hosts(authority: Path) -> str:
    """The line that makes ssh trust the CA's host certificates."""
    return f"@cert-authority * {_as_text(ca.private_key(authority).public_key())}"


def sign(authority: Path, public_key: str, principals: Sequence[str]) -> str:
    if not (key := _load(public_key)):
        raise BadInput(
            f"the host key of {principals[0]} is not an Ed25519 key; remove it, and a new one is made"
        )
    builder = (
        SSHCertificateBuilder()
        .public_key(key)
        .type(SSHCertificateType.HOST)
        .key_id(principals[0].encode())
        .valid_principals([principal.encode() for principal in principals])
        .valid_after(int(time.time() - ca.BACKDATE.total_seconds()))
        .valid_before(int(time.time() + ca.CERTIFICATE_LIFE.total_seconds()))
    )
    return builder.sign(ca.private_key(authority)).public_bytes().decode() + "\n"


def is_current(certificate: str, trusted: str, principals: Sequence[str], public_key: str) -> bool:
    """Whether it is for these names and this key, from the CA of that known_hosts line, and not due."""
    try:
        loaded = serialization.load_ssh_public_identity(certificate.encode())
        if not isinstance(loaded, SSHCertificate):
            return False
        loaded.verify_cert_signature()
    except (ValueError, UnsupportedAlgorithm, InvalidSignature):
        return False
    return (
        trusted.endswith(_as_text(loaded.signature_key()))
        and loaded.public_key() == _load(public_key)
        and loaded.valid_principals == [principal.encode() for principal in principals]
        and loaded.valid_before > time.time() + ca.RENEW_WITHIN.total_seconds()
    )


def _load(public_key: str) -> Ed25519PublicKey | None:
    try:
        key = serialization.load_ssh_public_key(public_key.encode())
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PublicKey) else None


def _as_text(key: SSHPublicKeyTypes) -> str:
    return (
        key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode() + "\n"
    )
