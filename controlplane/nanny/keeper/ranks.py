"""MPI without SSH. mpirun is given an agent in place of ssh, whose commands the other nodes' keepers run."""

import os
import select
import shlex
import socket
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from controlplane.model.orders import Answer, Call, Control, Order
from controlplane.nanny.boards import Folder
from controlplane.nanny.keeper.launch import CannotRun, Launcher
from controlplane.nanny.keeper.tree import Tree
from controlplane.system import sockets

AGENT = Path(__file__).with_name("agent.py").read_text()
MAX_OUTPUT = 16 * 2**10


class Ranks:
    def __init__(self, order: Order, folder: Folder, launcher: Launcher, tree: Tree) -> None:
        self._order, self._folder, self._launcher, self._tree = order, folder, launcher, tree
        self.listener: socket.socket | None = None
        self._callers: dict[Call, socket.socket] = {}
        self.calls_made = 0
        self._serving: dict[int, int | Answer] = {}  # by call: its process, and then its answer

        if order.rank == 0 and (order.slots > 1 or len(order.nodes) > 1):
            self._describe_hosts()
        if order.rank == 0 and len(order.nodes) > 1:
            self._offer_agent()

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(self._callers)

    @property
    def answers(self) -> tuple[Answer, ...]:
        return tuple(answer for answer in self._serving.values() if isinstance(answer, Answer))

    def tend(self, control: Control) -> None:
        while self.listener and select.select([self.listener], [], [], 0)[0]:
            self._accept(self.listener.accept()[0])
        answers = {answer.id: answer for answer in control.answers}
        for call in [call for call in self._callers if call.id in answers]:
            _answer(self._callers.pop(call), answers[call.id])
        # An answer has arrived once the first node has dropped its call. A head that has just
        # restarted knows of no calls at all, which `calls_made` tells apart.
        wanted = {call.id: call for call in control.calls}
        for call_id, state in list(self._serving.items()):
            if isinstance(state, int):
                self._serving[call_id] = self._result(call_id, state) or state
            elif call_id not in wanted and call_id <= control.calls_made:
                del self._serving[call_id]
        for call in wanted.values():
            # The output files remain, as the mark of a call that was run before.
            if not self._output(call.id, "stdout").exists():
                self._serving[call.id] = self._serve(call)

    def close(self) -> None:
        for connection in filter(None, [self.listener, *self._callers.values()]):
            connection.close()

    def _describe_hosts(self) -> None:
        # MPI must recognise the first node as the one that it runs on.
        hosts = [socket.gethostname(), *self._order.nodes[1:]]
        hostfile = self._launcher.provide(
            "hosts", "".join(f"{host} slots={self._order.ranks}\n" for host in hosts)
        )
        self._launcher.env["MUSTER_HOSTFILE"] = hostfile
        self._set_mca("orte_default_hostfile", "prte_default_hostfile", hostfile)
        # Tasks share nodes, and each mpirun would bind its ranks to the same first cores.
        self._set_mca("hwloc_base_binding_policy", "hwloc_default_binding_policy", "none")
        # A slot is what the admin says it is, and a node may offer more than it has cores.
        self._set_mca("rmaps_base_mapping_policy", "rmaps_default_mapping_policy", "slot")

    def _offer_agent(self) -> None:
        self.listener = sockets.listen(self._folder.own / "calls", 0o600)
        source = self._launcher.provide("agent.py", AGENT)
        command = shlex.join([sys.executable, "-I", "-S", source])
        agent = self._launcher.provide("agent", f'#!/bin/sh\nexec {command} "$@"\n', 0o700)
        self._launcher.env["MUSTER_RSH"] = agent
        self._set_mca("plm_rsh_agent", "plm_ssh_agent", agent)
        self._set_mca("plm_rsh_no_tree_spawn", "plm_ssh_no_tree_spawn", "1")

    def _set_mca(self, open_mpi_4: str, open_mpi_5: str, value: str) -> None:
        self._launcher.env.setdefault(f"OMPI_MCA_{open_mpi_4}", value)
        self._launcher.env.setdefault(f"PRTE_MCA_{open_mpi_5}", value)

    def _accept(self, caller: socket.socket) -> None:
        caller.settimeout(1)
        try:
            with caller.makefile("rb") as lines:
                typed, command = msgspec.json.decode(lines.readline(2**20), type=tuple[str, str])
        except (OSError, msgspec.DecodeError):
            caller.close()
            return
        # Open MPI cuts the domain off a host's name.
        others = self._order.nodes[1:]
        if node := next((name for name in others if typed in (name, name.partition(".")[0])), None):
            self.calls_made += 1
            self._callers[Call(self.calls_made, node, command)] = caller
        else:
            _answer(
                caller,
                Answer(0, 255, b"", f"{typed} is not among the other nodes: {', '.join(others)}\n".encode()),
            )

    def _serve(self, call: Call) -> int | Answer:
        with (
            Path(os.devnull).open("rb") as stdin,
            self._output(call.id, "stdout").open("wb") as stdout,
            self._output(call.id, "stderr").open("wb") as stderr,
        ):
            try:
                return self._launcher.spawn(
                    ["/bin/sh", "-c", call.command], stdin.fileno(), stdout.fileno(), stderr.fileno()
                )
            except CannotRun as error:
                return Answer(call.id, error.exit_code, b"", f"{error}\n".encode())

    def _result(self, call_id: int, pid: int) -> Answer | None:
        if (status := self._tree.exits[pid]) is None:
            return None
        code = os.waitstatus_to_exitcode(status)
        stdout, stderr = (_tail(self._output(call_id, stream)) for stream in ("stdout", "stderr"))
        return Answer(call_id, code if code >= 0 else 128 - code, stdout, stderr)

    def _output(self, call_id: int, stream: str) -> Path:
        return self._folder.own / f"call-{call_id}.{stream}"


def _answer(caller: socket.socket, answer: Answer) -> None:
    with caller, suppress(OSError):
        caller.sendall(msgspec.json.encode(answer))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        cut = file.seek(max(0, path.stat().st_size - MAX_OUTPUT))
        return b"[muster: %d bytes left out]\n" % cut * bool(cut) + file.read(MAX_OUTPUT)
