import os
import subprocess
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: muster_chroot
short_description: Run tasks in an image's root folder
description:
  - Each command gets mount, process and host name spaces of its own, so it leaves no mount or daemon behind.
author: Muster
extends_documentation_fragment:
  - connection_pipelining
options:
  remote_addr:
    description: The root folder.
    required: true
    vars:
      - name: ansible_host
"""

ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
}


class Connection(ConnectionBase):
    transport = "muster_chroot"
    has_pipelining = True

    def _connect(self) -> "Connection":
        self._connected = True
        return self

    def exec_command(
        self, cmd: str, in_data: bytes | None = None, sudoable: bool = True
    ) -> tuple[int, bytes, bytes]:
        return self._run(["/bin/sh", "-c", cmd], in_data)

    # Both ends of a copy are opened from their own side, since links in the root mean nothing outside it.
    def put_file(self, in_path: str, out_path: str) -> None:
        self._copy(f"of={out_path}", Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        Path(out_path).write_bytes(self._copy(f"if={in_path}", None))

    def close(self) -> None:
        self._connected = False

    def _copy(self, operand: str, data: bytes | None) -> bytes:
        status, output, errors = self._run(["dd", operand, "bs=1M", "status=none"], data)
        if status:
            raise AnsibleError(errors.decode())
        return output

    def _run(self, command: list[str], data: bytes | None) -> tuple[int, bytes, bytes]:
        root = self.get_option("remote_addr")
        proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        done = subprocess.run(
            [
                "unshare",
                "--pid",
                "--kill-child",
                "--uts",
                "--ipc",
                "--mount-proc",
                f"--root={root}",
                *command,
            ],
            input=data or b"",
            capture_output=True,
            env=ENVIRONMENT | proxies,
            umask=0o022,
        )
        return done.returncode, done.stdout, done.stderr
