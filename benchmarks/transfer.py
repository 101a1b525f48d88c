"""A large input and a large output through a local cluster, beside scp of the same file both ways.

Run as root, with Debian's openssh-server installed:  python benchmarks/transfer.py [GIB]
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROUNDS = 3


def timed(*command: object, **options: object) -> float:
    began = time.monotonic()
    subprocess.run([str(word) for word in command], check=True, **options)
    return time.monotonic() - began


@contextmanager
def scp_on_loopback(folder: Path) -> Iterator[list[object]]:
    for key in ("host", "user"):
        timed("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\nPidFile none\nSubsystem sftp internal-sftp\n"
    )
    # sshd wants a folder in /run, which it gets in a mount namespace of its own.
    start = 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec /usr/sbin/sshd -D -e -f "$0"'
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", start, folder / "sshd_config"], stderr=subprocess.PIPE
    ) as sshd:
        sshd.stderr.readline()
        try:
            yield [
                "scp",
                "-q",
                "-F",
                "none",
                "-P",
                port,
                "-i",
                folder / "user",
                f"-oUserKnownHostsFile={folder}/known",
            ]
        finally:
            sshd.terminate()


@contextmanager
def memory_watch(folder: Path) -> Iterator[dict[str, tuple[int, int]]]:
    """The least and the most memory of each kind of process that works in the folder or for it."""
    seen: dict[str, tuple[int, int]] = {}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    words = process.cmdline()
                    if "-m" in words and (process.cwd().startswith(str(folder)) or str(folder) in words[-1]):
                        module, *rest = words[words.index("-m") + 1 :]
                        kind, size = (
                            rest[0] if module == "controlplane" else module,
                            process.memory_info().rss,
                        )
                        least, most = seen.get(kind, (size, size))
                        seen[kind] = min(least, size), max(most, size)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def main(gibibytes: float) -> None:
    with tempfile.TemporaryDirectory() as name, scp_on_loopback(folder := Path(name)) as scp:
        os.environ["MUSTER_DIR"] = str(folder / "cluster")
        muster = [sys.executable, "-m", "controlplane"]
        timed(*muster, "local", "start", "--nodes", 1)
        try:
            with memory_watch(folder) as memory:
                for _ in range(ROUNDS):
                    with (folder / "in").open("wb") as file:
                        timed("head", "-c", int(gibibytes * 2**30), "/dev/urandom", stdout=file)
                    os.sync()
                    by_scp = timed(*scp, folder / "in", f"127.0.0.1:{folder}/there")
                    by_scp += timed(*scp, f"127.0.0.1:{folder}/there", folder / "back")
                    for copy in ("there", "back"):
                        (folder / copy).unlink()
                    os.sync()
                    by_muster = timed(
                        *muster, "run", "--input", "in", "--to", ".", "--", "mv", "in", "out", cwd=folder
                    )
                    timed("cmp", folder / "in", folder / "out")
                    (folder / "out").unlink()
                    print(f"scp {by_scp:.1f} s, Muster {by_muster:.1f} s: {by_scp / by_muster:.2f} as fast")
        finally:
            timed(*muster, "local", "stop")
    for kind, (least, most) in sorted(memory.items()):
        print(f"{kind}: {least >> 20} to {most >> 20} MiB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 2)
