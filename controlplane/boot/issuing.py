"""Keeping identities current: a node's, from the public half that it shows, and the head's own."""

from pathlib import Path

from msgspec.structs import replace

from controlplane.machine import identity
from controlplane.model.enrolment import CA, FILES, HEAD, HOST_KEY, Identity
from controlplane.model.identity import AUTHORITY, HEAD_NAME
from controlplane.system import ca, ssh_ca
from controlplane.system.files import write_whole


def certify(authority: Path, name: str, address: str, held: Identity) -> Identity:
    """The same keys with current certificates. Those that are current already stay as they are."""
    fresh = replace(
        held, authority=(authority / AUTHORITY).read_text(), known_hosts=ssh_ca.known_hosts(authority)
    )
    fresh = _with_host_certificate(authority, name, address, fresh)
    if not (
        ca.held_key(authority, name) == held.key
        and ca.is_current(held.certificate, fresh.authority, name, held.key)
    ):
        fresh = replace(fresh, certificate=ca.sign(authority, held.key, name))
    return fresh


def is_current(held: Identity, wanted: Identity, name: str, address: str, imaged: bool) -> bool:
    """`wanted` has what the CA knows: its own certificate and line, and the node's latest key."""
    return (
        (held.authority, held.known_hosts) == (wanted.authority, wanted.known_hosts)
        and ca.is_current(held.certificate, held.authority, name, wanted.key)
        and (
            not imaged
            or ssh_ca.is_current(held.ssh_certificate, held.known_hosts, (name, address), held.ssh_key)
        )
    )


def keep_head(state: Path, name: str, address: str, rehearse: bool = False) -> bool:
    """The CA, the head's identity, and an imaged head's host certificate. Returns whether any changed."""
    authority = state / CA
    stale = not ca.has_identity(authority, state / HEAD, HEAD_NAME)
    if stale and rehearse:
        return True
    ca.ensure_identity(authority, state / HEAD, HEAD_NAME)

    held = identity.read(state)
    fresh = replace(held, known_hosts=ssh_ca.known_hosts(authority))
    if (state / HOST_KEY).exists():
        fresh = _with_host_certificate(
            authority, name, address, replace(fresh, ssh_key=ssh_ca.ensure_key(state / HOST_KEY))
        )
    published = authority / Path(FILES["known_hosts"]).name
    changed = stale or fresh != held or not published.exists()
    if changed and not rehearse:
        identity.install(state, fresh)
        write_whole(published, fresh.known_hosts, 0o644)
    return changed


def _with_host_certificate(authority: Path, name: str, address: str, held: Identity) -> Identity:
    if not held.ssh_key or ssh_ca.is_current(
        held.ssh_certificate, held.known_hosts, (name, address), held.ssh_key
    ):
        return held
    return replace(held, ssh_certificate=ssh_ca.sign(authority, held.ssh_key, (name, address)))
