"""A machine's identity on its own disk. `state` is the folder that is, or will be, /var/lib/muster."""

from pathlib import Path

from msgspec.structs import replace

from controlplane.model.enrolment import FILES, HOST_KEY, NODE, Identity
from controlplane.system.files import write_whole


def read(state: Path) -> Identity:
    return Identity(
        **{field: (state / name).read_text() for field, name in FILES.items() if (state / name).exists()}
    )


def with_keys(state: Path, imaged: bool) -> Identity:
    """Make the keys that are missing."""
    from controlplane.system import ca, ssh_ca  # slow to import, and most boots do without

    key = ca.ensure_key(state / NODE)
    return replace(read(state), key=key, ssh_key=ssh_ca.ensure_key(state / HOST_KEY) if imaged else "")


def install(state: Path, identity: Identity) -> bool:
    """Returns whether anything changed."""
    held = read(state)
    news = {
        name: text
        for field, name in FILES.items()
        if (text := getattr(identity, field)) not in ("", getattr(held, field))
    }
    for name, text in news.items():
        write_whole(state / name, text, 0o644)
    return bool(news)
