"""The head's service that re-images, as they start, the nodes that were off during a rollout.

The head has neither Ansible nor a key to the nodes, so their own steps run as root's jobs, past the drain.
"""

import logging
import pwd
import sqlite3
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Thread

from controlplane.boot.images import stored_images
from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.imaging import Imaging, Verdict
from controlplane.model.jobs import Job, Step
from controlplane.model.nodes import REIMAGE, Liveness
from controlplane.model.records import Outcome, State
from controlplane.provision.smoke import SmokeJobs
from controlplane.rollout import gate, runs
from controlplane.rollout.director import Director
from controlplane.rollout.hardware import holds
from controlplane.rollout.node import Node, Order, Report, take_step
from controlplane.rollout.proof import Proof, QuickJobs
from controlplane.rollout.proposal import Request
from controlplane.system.accounts import acting_as

log = logging.getLogger(__name__)
POLL = 2.0
RETRY = 60.0
AT_ONCE = 25
START_WITHIN = 120.0  # a node's step, once it is submitted


def run_as_root(client: Client, name: str, command: str) -> str:
    def is_up() -> bool:
        return any(view.name == name and view.state is Liveness.UP for view in client.nodes())

    if not is_up():
        raise Unreachable("its nanny is not connected")
    step = Step(command=("sh", "-c", command), require=(f"name={name}",), outputs=(), retries=0)
    env = {"PATH": "/usr/sbin:/usr/bin"}
    job = Job(runs.CATCH_UP, "/", (step,), dispatcher="nanny", env=env, deliver_logs=False)
    client.wave_through(number := client.submit(job).id, [REIMAGE])
    while not (view := client.wait(number, POLL, tasks=1)).state.final:
        if not is_up() or (not view.started_at and time.time() - view.submitted_at > START_WITHIN):
            client.cancel(number)
            raise Unreachable("it takes no job")
    if view.state is State.SUCCEEDED:
        return client.log(number)
    if any(each.outcome is Outcome.FAILED for task in view.tasks or () for each in task.attempts):
        raise MusterError(client.log(number).strip())
    raise Unreachable(client.why(number))


def catch_up(ledger: Ledger, client: Client, images: Mapping[str, str]) -> str:
    """The steps of the role muster_reimage. Returns the report."""
    manifests, quick = {image.id: image for image in stored_images()}, ledger.get(QuickJobs)
    if not quick:
        raise MusterError("no smoke job is on record; run `muster rollout`")
    director = Director(ledger, client, manifests, runs.CATCH_UP)
    smoke = SmokeJobs(client, quick.timeout, partial(acting_as, pwd.getpwnam("nobody")))
    reports = {name: Report(node=name, step="") for name in images}

    def on_nodes(step: str, orders: Mapping[str, Order | None]) -> None:
        def take(name: str) -> Report:
            return take_step(
                Node(partial(run_as_root, client, name), lambda: None), reports[name], step, orders[name]
            )

        with ThreadPoolExecutor(AT_ONCE) as pool:
            reports.update({report.node: report for report in pool.map(take, orders)})

    runs.start(ledger, runs.CATCH_UP, runs.CATCH_UP, "the head", images, dead=())
    try:
        on_nodes("status", dict.fromkeys(images))
        director.plan(Request(named=dict(images), ids={image: image for image in images.values()}), reports)
        failures: dict[str, str] = {}
        while not (turn := director.next(reports, failures, POLL)).over:
            on_nodes("fetch", turn.fetch)
            on_nodes("reboot", turn.wave)
            on_nodes("confirm", turn.wave)
            booted, proof = director.booted(reports), Proof(smoke, ledger, manifests)
            proof.try_nodes({name: move.image for name, move in booted.items()}, (), (), quick.files, {})
            failures = proof.failures
            on_nodes("commit", {name: turn.wave[name] for name in booted if name not in failures})
        for name in ledger.every(runs.Behind).keys() & runs.resume(ledger, runs.CATCH_UP).waves.failures:
            ledger.put(runs.Behind(images[name], unaided=False), name)  # one try each
        return director.finish()[0]
    finally:
        ledger.remove(runs.Run, runs.CATCH_UP)


def _keep_lock() -> None:
    ledger = Ledger()
    while True:
        time.sleep(runs.RENEWAL)
        with suppress(sqlite3.OperationalError):  # the disk may have room next time
            runs.renew(ledger, runs.CATCH_UP)


def main() -> None:
    """Ends when no node is left to wait for."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    ledger, client = Ledger(), Client()
    ledger.remove(runs.Run, runs.CATCH_UP)  # that of a service that was killed
    Thread(target=_keep_lock, daemon=True).start()
    while waiting := {
        name: behind.image
        for name, behind in ledger.every(runs.Behind).items()
        if behind.unaided
        and ledger.get(Imaging, name) is not None
        and not gate.is_rejected(ledger.get(Verdict, behind.image))
    }:
        try:
            ready = [
                view.name
                for view in client.nodes()
                if view.state is Liveness.UP and view.idle and not holds(view)
            ]
            if images := {name: waiting[name] for name in ready if name in waiting}:
                log.info("%s", catch_up(ledger, client, images))
                time.sleep(RETRY if ledger.every(runs.Behind).keys() & images else 0)
        except MusterError as error:
            log.warning("Nodes cannot catch up for now: %s.", error)
            time.sleep(RETRY)
        time.sleep(POLL)


if __name__ == "__main__":
    main()
