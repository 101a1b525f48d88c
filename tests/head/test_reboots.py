"""A node that is back from a power cut before the head has noticed its silence."""

import json
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager

from tests.local_cluster import until


@contextmanager
def cable_to(port, cut):
    """Yields a port that leads there. Once `cut` is set, the head learns of it only by sending something."""

    class Carry(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as head:
                other_end = {self.request: head, head: self.request}
                try:
                    while data := (speaker := select.select(other_end, [], [])[0][0]).recv(2**16):
                        other_end[speaker].sendall(data)
                except ConnectionError:
                    speaker = self.request
                if speaker is self.request:
                    while select.select([head], [], [], 1)[0] and head.recv(2**16):
                        pass  # answers that were on their way
                    cut.set()
                    head.recv(1)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Carry) as cable:
        cable.daemon_threads = True
        threading.Thread(target=cable.serve_forever).start()
        try:
            yield cable.server_address[1]
        finally:
            cable.shutdown()


def test_a_rebooted_node_replaces_its_former_self_without_waiting_for_the_silence(new_cluster):
    cluster = new_cluster.start(nodes=1, heartbeat="1h", lease="2h", planned_lease="2h")
    settings = json.loads((cluster.folder / "settings/n1.json").read_text())
    cluster.signal("n1")

    @contextmanager
    def booted(boot, port):
        own = {"state": str(cluster.cwd / boot), "head_port": port, "comment": boot}
        (config := cluster.cwd / f"{boot}.json").write_text(json.dumps(settings | own))
        with subprocess.Popen(cluster.command("nanny", "--config", config), stderr=subprocess.PIPE) as nanny:
            try:
                until(lambda: cluster.node("n1").comment == boot)
                next(line for line in nanny.stderr if b"Connected" in line)
                yield
            finally:
                nanny.kill()

    with cable_to(settings["head_port"], cut := threading.Event()) as port:
        with booted("first", port):
            pass
        assert cut.wait(60)
        assert cluster.node("n1").state == "up"
        with booted("second", settings["head_port"]):
            cluster.wait(cluster.submit("--retries=0", "--", "true"))
