"""The cluster's certificate authority. A key is made where it is used, and only its public half travels."""

import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.model.errors import BadInput
from controlplane.model.identity import AUTHORITY, CERTIFICATE, HEAD_NAME, KEY

AUTHORITY_LIFE = timedelta(days=30 * 365)
CERTIFICATE_LIFE = timedelta(days=10 * 365)
RENEW_WITHIN = timedelta(days=365)
# A new machine's clock may be set to local time.
BACKDATE = timedelta(days=1)

PEM = serialization.Encoding.PEM


def ensure_key(folder: Path) -> str:
    """Make the folder's key unless it has one. Returns the public key."""
    if not (folder / KEY).exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        key = Ed25519PrivateKey.generate()
        pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        _write(folder / KEY, pem.decode())
    return (
        _key(folder).public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    )


def ensure_authority(folder: Path) -> str:
    """Make the CA in this folder unless it is there. Returns its certificate."""
    if not (folder / AUTHORITY).exists():
        ensure_key(folder)
        key = _key(folder)
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # signing alone
        builder = (
            _builder("Muster CA", key.public_key(), AUTHORITY_LIFE)
            .issuer_name(_name("Muster CA"))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        _write(folder / AUTHORITY, builder.sign(key, None).public_bytes(PEM).decode())
    return (folder / AUTHORITY).read_text()


def sign(authority: Path, public_key: str, name: str) -> str:
    """A certificate for a node, or for the head under HEAD_NAME. Neither can pass for the other."""
    subject_key = serialization.load_pem_public_key(public_key.encode())
    if not isinstance(subject_key, Ed25519PublicKey):
        raise BadInput(f"the key of {name} is not an Ed25519 key; remove it, and a new one is made")
    key = _key(authority)
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if name == HEAD_NAME else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = (
        _builder(name, subject_key, CERTIFICATE_LIFE)
        .issuer_name(x509.load_pem_x509_certificate((authority / AUTHORITY).read_bytes()).subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
    )
    return builder.sign(key, None).public_bytes(PEM).decode()


def is_current(folder: Path, authority_certificate: str, name: str) -> bool:
    """Whether the folder's certificate is for this name and key, from this CA, and not near its end."""
    try:
        certificate = x509.load_pem_x509_certificate((folder / CERTIFICATE).read_bytes())
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority_certificate.encode()))
        return (
            certificate.subject == _name(name)
            and certificate.public_key() == _key(folder).public_key()
            and certificate.not_valid_after_utc > datetime.now(UTC) + RENEW_WITHIN
            and (folder / AUTHORITY).read_text() == authority_certificate
        )
    except (FileNotFoundError, ValueError, InvalidSignature):
        return False


def install(folder: Path, certificate: str, authority_certificate: str) -> None:
    _write(folder / AUTHORITY, authority_certificate)
    _write(folder / CERTIFICATE, certificate)


def ensure_identity(authority: Path, folder: Path, name: str) -> bool:
    """All the steps, for an identity on the CA's own machine. Returns whether anything changed."""
    authority_certificate = ensure_authority(authority)
    if is_current(folder, authority_certificate, name):
        return False
    install(folder, sign(authority, ensure_key(folder), name), authority_certificate)
    return True


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(name: str, key: Ed25519PublicKey, life: timedelta) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=_name(name),
        public_key=key,
        serial_number=x509.random_serial_number(),
        not_valid_before=now - BACKDATE,
        not_valid_after=now + life,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _key(folder: Path) -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key((folder / KEY).read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(f"{folder / KEY} is not an Ed25519 key; remove it, and a new one is made")
    return key


def _write(path: Path, text: str) -> None:
    """Whole or not at all, and readable by the owner alone."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
