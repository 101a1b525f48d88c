"""A program that writes a catalogued file as a bundle, with its user's rights, for another node's task."""

import os
import sys
from pathlib import Path

import msgspec

from controlplane.nanny.keeper.workdir import InputChanged, changed_since
from controlplane.system.accounts import Account
from controlplane.system.files import pack_command, trouble


def main(account: str, path: str, submitted_at: str) -> None:
    msgspec.json.decode(account, type=Account).assume()
    try:
        if changed_since(Path(path), float(submitted_at)):
            sys.exit(str(InputChanged(path)))
    except OSError as error:
        sys.exit(trouble(error))
    os.execvp("tar", pack_command(Path(path)))


if __name__ == "__main__":
    main(*sys.argv[1:])
