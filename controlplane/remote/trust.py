"""Checks a host's key against known_hosts, with the certificates and revocations that Paramiko lacks."""

import os
import socket
import subprocess
import time
from base64 import b64encode
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ssh
from paramiko.pkey import PublicBlob

from controlplane.model.errors import MusterError
from controlplane.remote.route import Route

PLAIN, AUTHORITY, REVOKED = "", "@cert-authority", "@revoked"


class Trust(paramiko.MissingHostKeyPolicy):
    """Paramiko is given no keys, so it asks this about every host. Keys are held as `TYPE BASE64`."""

    def __init__(self, route: Route) -> None:
        self._name = route.key_alias or route.host
        with_port = route.port != 22 and not route.key_alias
        self._keys = _entries(route, f"[{self._name}]:{route.port}") if with_port else defaultdict(set)
        if not self._keys[PLAIN] | self._keys[AUTHORITY]:
            revoked, self._keys = self._keys[REVOKED], _entries(route, self._name)
            self._keys[REVOKED] |= revoked
        if not self._keys[PLAIN] | self._keys[AUTHORITY]:
            raise MusterError("its host key is not in known_hosts; check the name, or log in once with ssh")

    def transport(self, sock: socket.socket, **options: Any) -> paramiko.Transport:
        """One that asks the host for a kind of key that can be checked."""
        certified, known = bool(self._keys[AUTHORITY]), {key.split()[0] for key in self._keys[PLAIN]}

        def rank(algorithm: str) -> int:
            if "-cert-" in algorithm:
                return 0 if certified else 3
            return 1 if ("ssh-rsa" if algorithm.startswith("rsa-") else algorithm) in known else 2

        class Transport(paramiko.Transport):
            @property
            def preferred_keys(self) -> list[str]:
                return sorted(super().preferred_keys, key=rank)

        return Transport(sock, **options)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        # A key that came with a certificate was read out of it, so the certificate is for this key.
        plain = f"{key.get_name()} {key.get_base64()}"
        if plain in self._keys[REVOKED]:
            raise MusterError("its host key is revoked in known_hosts")
        if key.public_blob:
            fault = self._fault_of(key.public_blob)
        else:
            fault = "its host key is not one that known_hosts vouches for"
        if fault and plain not in self._keys[PLAIN]:
            raise MusterError(f"{fault}; find out why before you trust it")

    def _fault_of(self, blob: PublicBlob) -> str | None:
        try:
            certificate = ssh.load_ssh_public_identity(
                blob.key_type.encode() + b" " + b64encode(blob.key_blob)
            )
            assert isinstance(certificate, ssh.SSHCertificate)
            certificate.verify_cert_signature()
        except (InvalidSignature, UnsupportedAlgorithm, ValueError):
            return "its host certificate is not properly signed"
        signer = certificate.signature_key().public_bytes(ssh.Encoding.OpenSSH, ssh.PublicFormat.OpenSSH)
        names = [name.decode(errors="replace") for name in certificate.valid_principals]
        if signer.decode() in self._keys[REVOKED]:
            raise MusterError("the authority of its host certificate is revoked in known_hosts")
        if signer.decode() not in self._keys[AUTHORITY]:
            return "its host certificate is from an authority that known_hosts does not name for it"
        if certificate.type != ssh.SSHCertificateType.HOST or certificate.critical_options:
            return "its certificate is not a plain host certificate"
        if not certificate.valid_after <= time.time() < certificate.valid_before:
            return "its host certificate has expired, or is not valid yet"
        if not any(fnmatchcase(self._name, name) for name in names):
            return f"its host certificate is for {', '.join(names) or 'no name'}, and not for {self._name}"
        return None


def _entries(route: Route, name: str) -> dict[str, set[str]]:
    """The keys for that name, by marker. ssh-keygen knows hashed names, patterns and negations."""
    keys: dict[str, set[str]] = defaultdict(set)
    for file in filter(os.path.isfile, route.known_hosts):
        found = subprocess.run(["ssh-keygen", "-F", name, "-f", file], capture_output=True)
        for line in found.stdout.decode(errors="replace").splitlines():
            if (fields := line.split()) and not line.startswith("#"):
                marker = fields.pop(0) if fields[0].startswith("@") else PLAIN
                keys[marker].add(" ".join(fields[1:3]))
    return keys
