"""Thousands of simulated nannies. Each has its own certificate and a real nanny's link, and runs nothing."""

import asyncio
import json
import logging
import os
import resource
import tempfile
import time
from collections.abc import Awaitable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import uvloop

from benchmarks.figures import Figure, at_most
from benchmarks.rig import MIB, Cluster, Rig, cpu, insist
from benchmarks.throughput import growth
from controlplane.model.epochs import NO_STAMP, Testimony
from controlplane.model.messages import PROTOCOL, Ended, Health, Hello, Instruction, News, Release, Run
from controlplane.model.nodes import Profile
from controlplane.model.records import Ending, Outcome
from controlplane.model.settings import HeadSettings, read_settings
from controlplane.nanny import facts
from controlplane.nanny.boards import Board
from controlplane.nanny.link import Link
from controlplane.nanny.transfers import Transfers
from controlplane.system import ca, daemon

SLOTS = 4
TASKS_EACH = 10
JOINING_AT_ONCE = 50
GIVE_UP = 60


class Simulated:
    def __init__(self, identity: Path, port: int, profile: Profile, lease: Board[float]) -> None:
        self._profile = profile
        self._attempts: dict[str, Ended] = {}
        self.ran: list[int] = []
        self.greeted_at = 0.0
        self.transfers = Transfers("127.0.0.1", port, daemon.tls(identity, server=False))
        self.transfers.present(NO_STAMP)
        self.link = Link(self.transfers, lease, self._greeting, self._obey, lambda: None, self._join_epoch)

    def _greeting(self) -> list[News]:
        self.greeted_at = time.monotonic()
        return [Hello(PROTOCOL, self._profile, tuple(self._attempts)), Health({}), *self._attempts.values()]

    async def _join_epoch(self) -> None:
        testimony = Testimony(incarnation=self._profile.incarnation, present={}, departed={})
        self.transfers.present(await self.transfers.testify(msgspec.json.encode(testimony)))

    def _obey(self, instruction: Instruction) -> None:
        match instruction:
            case Run(order):
                self.ran.append(int(order.env["MUSTER_INDEX"]))
                self._attempts[order.attempt] = Ended(order.attempt, Ending(Outcome.SUCCEEDED, exit_code=0))
                self.link.tell(self._attempts[order.attempt])
            case Release(attempt):
                self._attempts.pop(attempt, None)


class Findings(NamedTuple):
    joining: float  # this and the next two are the head's CPU seconds
    idling: float  # in each second
    working: float
    memory: int
    back_after: float
    lost: int


def fleet(rig: Rig) -> Iterator[Figure]:
    logging.disable()  # each link's complaints of the restart
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    few, lease = rig.size(200, 2), HeadSettings().lease
    small, large = _measure(rig, few), _measure(rig, count := 10 * few)

    def per_node(found: Findings, nodes: int) -> float:
        return (found.joining + 60 * found.idling + found.working) / nodes

    yield growth("nodes", few, per_node(small, few), per_node(large, count))
    text = f"{large.idling:.1%} of a core, in {large.memory / MIB:.0f} MiB"
    yield at_most(15, f"The head of {count:,} idle nannies", 100 * large.idling, text, "%")
    back = f"all back {large.back_after:.1f} s" if large.back_after < GIVE_UP else f"not all back {GIVE_UP} s"
    text, target = f"{back} after the kill, {large.lost} lost", f"within {lease:g} s, 0 lost"
    met = large.back_after <= lease and not large.lost
    yield Figure("That head killed and started again", round(large.back_after, 1), text, target, met)
    for found, nodes in ((small, few), (large, count)):
        cost = 1e3 * found.working / (nodes * TASKS_EACH)
        yield Figure(f"The head's CPU for a task, among {nodes:,} nodes", round(cost, 3), f"{cost:.2f} ms")


def _measure(rig: Rig, count: int) -> Findings:
    names = [f"s{number}" for number in range(count)]
    # In memory, since making an identity syncs four files.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as keys, rig.cluster(nodes=0) as cluster:
        authority = cluster.state / "ca"
        (authority / ca.HOLDERS).rename(authority / "earlier-holders")
        (authority / ca.HOLDERS).symlink_to(keys)
        for name in names:
            ca.ensure_identity(authority, Path(keys, "identity", name), name)
        # As site.yml has it, so that the head checks each certificate against the CA's records.
        cluster.muster("local", "start", f"--set=members={json.dumps(names)}", f"--set=authority={authority}")
        return uvloop.run(_simulate(rig, cluster, [Path(keys, "identity", name) for name in names]))


async def _simulate(rig: Rig, cluster: Cluster, identities: list[Path]) -> Findings:
    port = read_settings(HeadSettings, cluster.state / "settings/head.json").port
    profile = Profile(facts.gather(0), "127.0.0.1", 0, SLOTS, 2**30, incarnation="simulated")
    lease = Board(os.devnull, float, os.O_RDWR)
    nannies = [Simulated(identity, port, profile, lease) for identity in identities]
    links, tasks, idle_for = [], len(nannies) * TASKS_EACH, 0.2 if rig.tiny else 15

    async def cost(work: Awaitable[object]) -> float:
        before = cpu([cluster.head])
        await work
        return cpu([cluster.head]) - before

    async def join() -> None:
        for start in range(0, len(nannies), JOINING_AT_ONCE):
            batch = nannies[start : start + JOINING_AT_ONCE]
            links.extend(asyncio.create_task(nanny.link.run()) for nanny in batch)
            await asyncio.wait_for(asyncio.gather(*(nanny.link.flushed() for nanny in batch)), 60)

    def work() -> None:
        cluster.succeed([cluster.client.submit(["true"], array=f"1-{tasks}").id])

    def restart() -> float:
        killed_at, head = time.monotonic(), cluster.head
        head.kill()
        head.wait(10)
        cluster.muster("local", "start")
        # Listing the nodes costs the head time, so not until each has said Hello.
        while time.monotonic() < killed_at + GIVE_UP and not (
            all(nanny.greeted_at > killed_at for nanny in nannies)
            and all(node.available for node in cluster.client.nodes())
        ):
            time.sleep(0.1)
        return time.monotonic() - killed_at

    joining = await cost(join())
    working = await cost(asyncio.to_thread(work))
    ran = sorted(index for nanny in nannies for index in nanny.ran)
    insist(ran == list(range(1, tasks + 1)), f"{tasks} tasks were to be handed out once; {len(ran)} were")
    idling = await cost(asyncio.sleep(idle_for)) / idle_for
    memory = cluster.head.memory_info().rss
    back_after = await asyncio.to_thread(restart)
    lost = (cluster.state / "logs/head.log").read_text().count("is now lost")
    for link in links:
        link.cancel()
    await asyncio.gather(*links, return_exceptions=True)
    await asyncio.gather(*(nanny.transfers.close() for nanny in nannies))
    return Findings(joining, idling, working, memory, back_after, lost)
