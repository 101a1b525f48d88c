"""The head's own steps in its change of image. They run on the head."""

import pwd
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from controlplane.boot.images import stored_images
from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.head.fallback import ON_TRIAL
from controlplane.machine.boot import boot
from controlplane.machine.changes import Changes, output_of
from controlplane.machine.configure import IMAGE, STATE, STORED
from controlplane.machine.services import KEPT
from controlplane.model.epochs import Holds
from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.imaging import Verdict
from controlplane.model.machines import Cluster
from controlplane.model.nodes import REIMAGE, Liveness
from controlplane.model.settings import HeadSettings, read_settings
from controlplane.model.units import counted, format_duration
from controlplane.model.views import NodeView
from controlplane.provision.progress import folded
from controlplane.provision.smoke import COURTESY, SmokeJobs, run_smoke
from controlplane.provision.smoke_files import Packed
from controlplane.rollout import gate, runs
from controlplane.system.accounts import acting_as

SETTINGS = Path("/etc/muster/head.json")
# What the head was before its trial: the nodes that it had, and what each boot sets it up from.
BEFORE = STATE / "before-trial"
SMOKED_NODES = 2  # a free slot may be reserved for a job that waits
SLURM_COURTESY = 30.0  # a controller that has just started takes some seconds to place a job
CONNECTED = (Liveness.UP, Liveness.LEAVING)


class Checked(NamedTuple):
    report: str
    held: str


def leave() -> None:
    """A run that was cut short during the trial comes here again, and must keep the first one's notes."""
    for run in Ledger().every(runs.Run).values():
        if SETTINGS.exists() and run.command != runs.CATCH_UP and time.time() - run.heard < runs.LEASE:
            raise runs.Locked(run)
    if BEFORE.exists() and '"on_trial": true' in output_of("/usr/sbin/muster-disk", "status"):
        return
    shutil.rmtree(BEFORE, ignore_errors=True)
    BEFORE.mkdir(mode=0o700)
    for path in filter(Path.exists, (Path(KEPT), STORED)):
        output_of("cp", "--archive", str(path), str(BEFORE))
    with suppress(Unreachable):  # a new image may be the very cure for a head that does not run
        connected = [node.name for node in Client().nodes() if node.state in CONNECTED]
        (BEFORE / "nodes").write_text("\n".join(connected))
    if SETTINGS.exists():
        output_of("systemctl", "stop", "muster-head")
        _trial_mark().touch()


def check(jobs: Mapping[str, Packed], register_time: float, smoke_time: float) -> Checked:
    """Every node that was connected must be back. After a restore it is not known which those are."""
    client, noted = Client(), BEFORE / "nodes"
    needed = set(noted.read_text().split()) if noted.exists() else set()
    awaited = (
        needed if noted.exists() else {node.name for node in client.nodes() if node.seen_at and node.port}
    )
    deadline = time.monotonic() + register_time
    while (missing := awaited - _connected(client).keys()) and time.monotonic() < deadline:
        time.sleep(0.2)
    if missing & needed:
        raise MusterError(
            f"{folded(sorted(missing))} did not reconnect within {format_duration(register_time)} "
            "(muster_register_timeout)"
        )
    _resume_own_node(client)
    report = f"{counted(len(_connected(client)), 'node')} reconnected"
    report += f", and {folded(sorted(missing))} did not." if missing else "."
    return Checked(f"{report} {_smoke(client, jobs, smoke_time)}", _held(client))


def passed(image: str, previous: str | None, report: str) -> None:
    ledger = Ledger()
    with ledger.changing(_own_name(ledger)) as own:
        own.current, own.previous = image, previous
        _judge(ledger, image, report, approved=True)
    _trial_mark().unlink(missing_ok=True)
    shutil.rmtree(BEFORE)


def failed(image: str, report: str) -> None:
    """On the former system. The trial may have left settings that this Muster does not know."""
    _judge(Ledger(), image, report, approved=False)
    shutil.rmtree(KEPT, ignore_errors=True)
    for path in filter(lambda path: (BEFORE / path.name).exists(), (Path(KEPT), STORED)):
        (BEFORE / path.name).replace(path)
    shutil.rmtree(BEFORE)
    if IMAGE.exists():
        boot(Changes())
    if SETTINGS.exists():
        output_of("systemctl", "start", "muster-head")
        _trial_mark().unlink(missing_ok=True)
        _resume_own_node(Client())


def _judge(ledger: Ledger, image: str, report: str, *, approved: bool) -> None:
    result = Verdict(image=image, name=_name_of(image), approved=approved, at=time.time(), report=report)
    gate.judge_by_head(ledger, _own_name(ledger), result)


def _smoke(client: Client, jobs: Mapping[str, Packed], timeout: float) -> str:
    """Each engine is tried, since a head may have lost the use of one alone."""
    smoke = SmokeJobs(client, timeout, partial(acting_as, pwd.getpwnam("nobody")))
    engines = dict.fromkeys(node.engine for node in _connected(client).values())
    lines = [line for engine in engines for line in _smoke_engine(smoke, jobs, engine)]
    return " ".join(lines) or "No node has a slot free for the smoke job."


def _smoke_engine(smoke: SmokeJobs, jobs: Mapping[str, Packed], engine: str | None) -> list[str]:
    """Users' tasks are not made to give way, so an engine that is full is excused."""

    def free() -> list[NodeView]:
        nodes = (node for node in _connected(smoke.client).values() if node.engine == engine)
        return sorted(filter(_is_free, nodes), key=lambda node: node.busy - node.slots)

    if engine == "slurm":
        output_of("sinfo")  # or a Slurm that is out of reach would pass for a full one
    names = [node.name for node in free()[:SMOKED_NODES]]
    outcome = run_smoke(smoke, jobs, names, excuse_after=SLURM_COURTESY if engine else COURTESY)
    if not (outcome.passed or outcome.failures) and (idle := [node.name for node in free() if node.idle]):
        outcome = run_smoke(smoke, jobs, idle[:1], excuse_after=None)
    if outcome.failures:
        raise MusterError("\n".join(outcome.failures))
    return outcome.passed or outcome.excused


def _held(client: Client) -> str:
    if not (jobs := client.ask(Holds, "GET", "/holds").jobs):
        return "No job is held."
    return f"{counted(len(jobs), 'job')} may have run already. On the head, see `muster held`."


def _is_free(node: NodeView) -> bool:
    """A machine with neither an engine nor a nanny is the ssh dispatcher's, and gets no smoke job."""
    return bool(node.engine or node.has_nanny) and node.available and node.busy < node.slots


def _connected(client: Client) -> dict[str, NodeView]:
    return {node.name: node for node in client.nodes() if node.state in CONNECTED}


def _resume_own_node(client: Client) -> None:
    if (name := _own_name(Ledger())) in {node.name for node in client.nodes()}:
        client.resume([name], REIMAGE)


def _own_name(ledger: Ledger) -> str:
    cluster = ledger.get(Cluster)
    assert cluster  # site.yml has stored it, or the restore
    return cluster.head


def _name_of(image: str) -> str:
    return next(stored.name for stored in stored_images() if stored.id == image)


def _trial_mark() -> Path:
    return Path(read_settings(HeadSettings, SETTINGS).state) / ON_TRIAL
