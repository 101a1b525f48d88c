"""usage: python -m controlplane.machine boot | apply | rehearse

apply and rehearse read a description, and print what they changed or would change. Both are JSON.
"""

import fcntl
import os
import sys

import msgspec

from controlplane.machine.boot import boot
from controlplane.machine.changes import Changes
from controlplane.machine.configure import apply
from controlplane.model.errors import MusterError
from controlplane.model.machines import Description


def main(verb: str) -> None:
    changes = Changes(rehearsal=verb == "rehearse", booting=verb == "boot")
    if changes.booting:
        boot(changes)
        for line in (*changes.made[:40], *changes.warnings):
            print(line.encode(errors="replace").decode())
        return
    failure = {}
    try:
        apply(msgspec.json.decode(sys.stdin.buffer.read(), type=Description), changes)
    except MusterError as error:
        failure = {"failed": True, "msg": str(error)}
    except msgspec.DecodeError as error:
        failure = {"failed": True, "msg": f"this machine's Muster cannot read that ({error}); re-image it"}
    sys.stdout.buffer.write(msgspec.json.encode(changes.report() | failure) + b"\n")


if __name__ == "__main__":
    if sys.argv[1:] not in (["boot"], ["apply"], ["rehearse"]):
        sys.exit(__doc__)
    if os.geteuid():
        sys.exit("muster: only root can set a machine up; run this with sudo")
    os.umask(0o022)
    with os.fdopen(os.open("/run/muster-applying", os.O_CREAT | os.O_WRONLY, 0o600), "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        main(sys.argv[1])
