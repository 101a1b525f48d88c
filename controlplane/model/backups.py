"""What a backup holds, and how often one is taken."""

from msgspec import Struct

STATE = "/var/lib/muster"
EVERY = 3600.0
KEEP = 24


class BackupSettings(Struct, frozen=True):
    """/etc/muster/backup.json"""

    to: str | None = None
    keep: int = KEEP


class Part(Struct, frozen=True):
    path: str  # under STATE
    what: str
    why: str


# The manual prints this table, and `muster backup` follows it.
PARTS = (
    Part(
        "head/muster.db", "The queue, the roster, the catalog and users' usage", "Nothing else records them"
    ),
    Part("boot", "The boot ledger, and the BMCs' passwords", "It says which images are approved, and where"),
    Part("head", "Inputs, checkpoints, undelivered results and logs", "Unfinished jobs need them"),
    Part("ca", "The certificate authorities for TLS and SSH", "Nodes trust no others"),
    Part("identity", "The head's own keys", "Nodes and admins know the head by them"),
    Part("ssh", "The ssh dispatcher's key", "Nodes admit no other"),
    Part("munge", "The munge key", "Slurm's nodes share it"),
    Part("slurm", "Slurm's own queue", "Slurm finds its running jobs by it"),
    Part("images", "The images in use", "A new build would have newer packages, and so another id"),
)
HOST_KEYS = Part("/etc/ssh", "The head's SSH host keys", "Users' and admins' known_hosts name them")
LEFT_OUT = (
    Part("/home", "Users' homes", "They outlive a rebuild, but not the head's disk: back them up yourself"),
    Part("", "The site's folder", "It is on the admin's machine: keep it in version control"),
    Part("/etc/muster", "Settings, accounts and the 0th-node items", "site.yml makes them again"),
)
