"""`muster local`: the real daemons, on loopback, as whoever starts them."""

import fcntl
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from controlplane.client import Client
from controlplane.client.transport import LOCAL_SOCKET
from controlplane.lab.local_plan import FORMAT, Plan
from controlplane.model.errors import BadInput, MusterError, Unreachable, suggest
from controlplane.model.identity import HEAD_NAME
from controlplane.model.nodes import Liveness
from controlplane.model.settings import HeadSettings, NannySettings, parse_settings
from controlplane.roster.hours import parse_hours
from controlplane.system import ca, plugins
from controlplane.system.claims import holder

HEAD = "head"
START_TIME = 120.0
STOP_TIME = 40.0
# Below the ports that Linux hands out by itself, so that it is still free when the head restarts.
PORTS = range(20000, 32000)


class LocalCluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._plan = folder / "local.json"

    def plan(self) -> Plan | None:
        with self._usable():
            if not self._plan.exists():
                return None
            # Nobody else may look into the daemons' folders, or signal them.
            if os.geteuid() not in (0, self._plan.stat().st_uid):
                raise BadInput(
                    f"the cluster in {self.folder} is another user's; set MUSTER_DIR to a folder of yours"
                )
            plan = msgspec.json.decode(self._plan.read_bytes(), type=Plan)
        if plan.format > FORMAT:
            raise MusterError(f"{self.folder} was made by a newer Muster; upgrade this one")
        return plan

    def pids(self) -> tuple[int | None, dict[str, int | None]]:
        nodes = {name: holder(self._state(name)) for name in self._existing().nodes}
        return holder(self._state(HEAD)), nodes

    def start(self, plan: Plan) -> None:
        if "port" not in plan.head:
            plan.head["port"] = _free_port()
        configs = self._configs(plan)
        # Root would run programs that the owner chose, and leave files that the owner cannot replace.
        if self._plan.exists() and self._plan.stat().st_uid != os.geteuid():
            raise BadInput(f"the cluster in {self.folder} is another user's; start it as that user")
        with self._alone():
            earlier = self.plan() or Plan()
            for name in earlier.nodes.keys() - plan.nodes.keys():
                self._halt(name)
            self._plan.write_bytes(msgspec.json.encode(plan))
            began = time.time()
            started = {
                name: process for name, config in configs.items() if (process := self._ensure(name, config))
            }
            self._await_nodes(plan, started, began)

    def kill(self, node: str) -> None:
        if node not in (known := self._existing().nodes):
            raise BadInput(f"there is no node {node!r}; {suggest(node, known)}")
        self._halt(node)
        # What a task made read-only would be in the way.
        subprocess.run(["chmod", "-R", "u+rwX", self._state(node)], capture_output=True)
        shutil.rmtree(self._state(node), ignore_errors=True)

    def stop(self) -> None:
        if plan := self.plan():
            with self._alone():
                self._stop_daemon(HEAD)
                for name in plan.nodes:
                    self._halt(name)

    def _existing(self) -> Plan:
        if not (plan := self.plan()):
            raise Unreachable(f"there is no local cluster in {self.folder}; try `muster local start`")
        return plan

    def _state(self, name: str) -> Path:
        return self.folder / (HEAD if name == HEAD else f"nodes/{name}")

    def _log(self, name: str) -> Path:
        return self.folder / f"logs/{name}.log"

    @contextmanager
    def _usable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BadInput(
                f"cannot use {self.folder}: {error.strerror}; set MUSTER_DIR to a folder of yours"
            ) from None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._usable():
            for folder, mode in (("nodes", 0o755), ("logs", 0o700), ("settings", 0o700)):
                (self.folder / folder).mkdir(mode=mode, parents=True, exist_ok=True)
        with (self.folder / "settings/lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _configs(self, plan: Plan) -> dict[str, dict[str, Any]]:
        """Checked, so that a bad setting changes nothing."""

        def places(name: str) -> dict[str, str]:
            return {"state": str(self._state(name)), "identity": str(self.folder / "identity" / name)}

        usual = {"cluster": "local", "time_zone": _time_zone(), "socket": str(self.folder / LOCAL_SOCKET)}
        configs = {HEAD: usual | plan.head | places(HEAD)}
        head = parse_settings(HeadSettings, configs[HEAD])
        named = {"policies": [head.policy], "statuses": [head.status], "readers": head.readers}
        for group, names in (named | {"dispatchers": [head.dispatcher, *head.dispatchers]}).items():
            for name in names:
                plugins.find(group, name)
        for name, own in plan.nodes.items():
            wiring = {
                "head_host": head.host,
                "head_port": head.port,
                "health_scripts": str(self.folder / "health.d"),
            }
            configs[name] = wiring | plan.nannies | own | places(name)
            parse_hours(parse_settings(NannySettings, configs[name]).hours)
        return configs

    def _ensure(self, name: str, config: dict[str, Any]) -> subprocess.Popen[bytes] | None:
        """Starts the daemon, unless it is running with these settings."""
        file, wanted = self.folder / f"settings/{name}.json", msgspec.json.format(msgspec.json.encode(config))
        if holder(self._state(name)) and file.exists() and file.read_bytes() == wanted:
            return None
        self._stop_daemon(name)
        file.write_bytes(wanted)
        ca.ensure_identity(self.folder / "ca", Path(config["identity"]), HEAD_NAME if name == HEAD else name)
        command = [
            sys.executable,
            "-m",
            "controlplane",
            "head" if name == HEAD else "nanny",
            "--config",
            str(file),
        ]
        with self._log(name).open("ab") as log:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True
            )

    def _await_nodes(self, plan: Plan, started: dict[str, subprocess.Popen[bytes]], began: float) -> None:
        client, end = Client(self.folder / LOCAL_SOCKET), time.monotonic() + START_TIME
        missing = {HEAD}
        while missing and time.monotonic() < end:
            time.sleep(0.03)
            for name, process in started.items():
                if process.poll() is not None:
                    last_words = (
                        self._log(name).read_text().strip().rpartition("\n")[2].removeprefix("muster: ")
                    )
                    for other in started:
                        self._stop_daemon(other)
                    raise MusterError(f"{name} did not start: {last_words} (see {self._log(name)})")
            with suppress(Unreachable):
                present = [node for node in client.nodes() if node.state in (Liveness.UP, Liveness.LEAVING)]
                missing = plan.nodes.keys() - {
                    node.name for node in present if node.name not in started or node.seen_at > began
                }
        if missing:
            raise MusterError(f"{min(missing)} has not come up; see {self._log(min(missing))}")

    def _stop_daemon(self, name: str) -> None:
        if pid := holder(self._state(name)):
            with suppress(psutil.NoSuchProcess):
                daemon, end = psutil.Process(pid), time.monotonic() + STOP_TIME
                daemon.terminate()
                daemon.resume()
                while holder(self._state(name)):
                    if time.monotonic() > end:
                        daemon.kill()
                    time.sleep(0.01)

    def _halt(self, node: str) -> None:
        """Kills its nanny and its keepers, with all below them, giving none the time to see another die."""
        stopped: list[psutil.Process] = []
        while found := [process for process in self._processes(node) if process not in stopped]:
            stopped += found
            for process in found:
                with suppress(psutil.Error):
                    process.suspend()
        for process in stopped:
            with suppress(psutil.Error):
                process.kill()
        while holder(self._state(node)) or self._processes(node):
            time.sleep(0.01)

    def _processes(self, node: str) -> list[psutil.Process]:
        state, found = self._state(node).resolve(), []
        nanny = holder(state)
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid == nanny or (
                    "controlplane.nanny.keeper" in process.cmdline() and Path(process.cwd()) == state
                ):
                    found += [process, *process.children(recursive=True)]
        return found


def _free_port() -> int:
    for port in random.sample(PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise MusterError("no port is free for the head")


def _time_zone() -> str:
    zone = (
        os.environ.get("TZ", "").lstrip(":")
        or str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    )
    return zone if zone and Path("/usr/share/zoneinfo", zone).is_file() and zone[0] != "/" else "UTC"
