"""`$MUSTER_RSH NODE COMMAND...`. It is copied beside the keeper's socket, and needs nothing of Muster."""

import base64
import json
import os
import socket
import sys
from itertools import dropwhile
from pathlib import Path


def main() -> int:
    # Callers may put ssh's flags first.
    node, *words = dropwhile(lambda word: word.startswith("-"), sys.argv[1:])
    os.chdir(Path(__file__).parent)
    with socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect("calls")
        keeper.sendall(json.dumps([node, " ".join(words)]).encode() + b"\n")
        answer = json.load(keeper.makefile("rb"))
    sys.stdout.buffer.write(base64.b64decode(answer["stdout"]))
    sys.stderr.buffer.write(base64.b64decode(answer["stderr"]))
    return int(answer["exit_code"])


if __name__ == "__main__":
    sys.exit(main())
