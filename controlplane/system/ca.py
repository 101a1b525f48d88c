"""The cluster's certificate authority. A key is made where it is used, and only its public half travels."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.model.errors import BadInput, Forbidden
from controlplane.model.identity import AUTHORITY, CERTIFICATE, HEAD_NAME, KEY
from controlplane.system.files import write_whole

AUTHORITY_LIFE = timedelta(days=30 * 365)
CERTIFICATE_LIFE = timedelta(days=3 * 365)
# So a machine may stay off for this long, and still come back by itself.
RENEW_WITHIN = timedelta(days=2 * 365)
# A new machine's clock may be set to local time.
BACKDATE = timedelta(days=1)

PEM = serialization.Encoding.PEM
# In the CA's folder: the first certificate of each node's latest key.
HOLDERS = "holders"


def ensure_key(folder: Path) -> str:
    """Make the folder's key unless it has one. Returns the public key."""
    if not (folder / KEY).exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / CERTIFICATE).unlink(missing_ok=True)
        key = Ed25519PrivateKey.generate()
        pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        write_whole(folder / KEY, pem.decode())
    return _as_text(private_key(folder).public_key())


def ensure_authority(folder: Path) -> str:
    """Make the CA in this folder unless it is there. Returns its certificate."""
    if not (folder / AUTHORITY).exists():
        ensure_key(folder)
        key = private_key(folder)
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # signing alone
        builder = (
            _builder("Muster CA", key.public_key(), AUTHORITY_LIFE)
            .issuer_name(_name("Muster CA"))
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        write_whole(folder / AUTHORITY, builder.sign(key, None).public_bytes(PEM).decode())
    return (folder / AUTHORITY).read_text()


def sign(authority: Path, public_key: str, name: str) -> str:
    """A certificate for a node, or for the head under HEAD_NAME. Neither can pass for the other."""
    try:
        subject_key = serialization.load_pem_public_key(public_key.encode())
    except (ValueError, UnsupportedAlgorithm):
        subject_key = None
    if not isinstance(subject_key, Ed25519PublicKey):
        raise BadInput(f"the key of {name} is not an Ed25519 key; remove it, and a new one is made")
    key = private_key(authority)
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if name == HEAD_NAME else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = (
        _builder(name, subject_key, CERTIFICATE_LIFE)
        .issuer_name(_load((authority / AUTHORITY).read_text()).subject)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
    )
    certificate = builder.sign(key, None).public_bytes(PEM).decode()
    if held_key(authority, name) != key_of(certificate):
        write_whole(authority / HOLDERS / name, certificate)
    return certificate


def key_of(certificate: str) -> str:
    return _as_text(_load(certificate).public_key())


def held_key(authority: Path, name: str) -> str:
    """The latest key that was certified for this name, if any was."""
    holder = authority / HOLDERS / name
    return key_of(holder.read_text()) if holder.exists() else ""


def check_member(authority: Path, name: str, certificate: str, in_inventory: bool) -> None:
    """A good certificate is not enough, once its node is removed or another key has taken its place."""
    if not in_inventory:
        raise Forbidden(f"{name} is not in the inventory; add it, and run site.yml")
    if (holder := authority / HOLDERS / name).exists():
        shown, latest = _load(certificate), _load(holder.read_text())
        # A CA from a backup has not heard of the keys that it certified later.
        if (
            shown.public_key() != latest.public_key()
            and shown.not_valid_before_utc <= latest.not_valid_before_utc
        ):
            raise Forbidden(f"{name} has had a new key since this one; if this is {name}, run site.yml")


def is_current(certificate: str, authority_certificate: str, name: str, public_key: str) -> bool:
    """Whether it is for this name and key, from this CA, and not due for renewal."""
    try:
        loaded = _load(certificate)
        loaded.verify_directly_issued_by(_load(authority_certificate))
    except (ValueError, InvalidSignature):
        return False
    return (
        loaded.subject == _name(name)
        and key_of(certificate) == public_key
        and loaded.not_valid_after_utc > datetime.now(UTC) + RENEW_WITHIN
    )


def ensure_identity(authority: Path, folder: Path, name: str) -> bool:
    """All the steps, for an identity on the CA's own machine. Returns whether anything changed."""
    authority_certificate, key = ensure_authority(authority), ensure_key(folder)
    if has_identity(authority, folder, name):
        return False
    write_whole(folder / AUTHORITY, authority_certificate)
    write_whole(folder / CERTIFICATE, sign(authority, key, name))
    return True


def has_identity(authority: Path, folder: Path, name: str) -> bool:
    try:
        issuer, key = (authority / AUTHORITY).read_text(), _as_text(private_key(folder).public_key())
        trusted, certificate = (folder / AUTHORITY).read_text(), (folder / CERTIFICATE).read_text()
    except FileNotFoundError:
        return False
    return trusted == issuer and is_current(certificate, issuer, name, key)


def _load(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def _as_text(key: CertificatePublicKeyTypes) -> str:
    return key.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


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


def private_key(folder: Path) -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key((folder / KEY).read_bytes(), password=None)
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(f"{folder / KEY} is not an Ed25519 key; remove it, and a new one is made")
    return key
