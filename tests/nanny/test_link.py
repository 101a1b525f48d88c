"""A real nanny, heard by a head that only listens."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from itertools import pairwise

import msgspec
import psutil
from aiohttp import web

from controlplane.model.identity import HEAD_NAME
from controlplane.model.messages import Leave, Reply, Report, Run
from controlplane.model.orders import Control, Order
from controlplane.model.records import User
from controlplane.nanny.boards import Board
from controlplane.nanny.link import Link
from controlplane.nanny.transfers import Transfers
from controlplane.system import ca
from controlplane.system.daemon import tls


async def listen(folder, link):
    for name in (HEAD_NAME, "n1"):
        ca.ensure_identity(folder / "ca", folder / name, name)
    (app := web.Application()).router.add_get("/link", link)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls(folder / HEAD_NAME, server=True)).start()
    return runner


@asynccontextmanager
async def nanny_on_the_line(cluster):
    dialled, done = asyncio.Future(), asyncio.Event()

    async def link(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        dialled.set_result(socket)
        await done.wait()
        return socket

    runner = await listen(cluster.cwd, link)
    settings = {"head_host": "127.0.0.1", "head_port": runner.addresses[0][1]}
    settings |= {"state": str(cluster.cwd / "state"), "identity": str(cluster.cwd / "n1")}
    (cluster.cwd / "nanny.json").write_text(json.dumps(settings))
    with subprocess.Popen(cluster.command("nanny", "--config", cluster.cwd / "nanny.json")) as nanny:
        try:
            yield await dialled
        finally:
            nanny.kill()
            done.set()
            await runner.cleanup()


async def exchange(socket, heartbeat, jitter, *instructions):
    report = msgspec.msgpack.decode(await socket.receive_bytes(), type=Report)
    await socket.send_bytes(
        msgspec.msgpack.encode(Reply(report.sent_at, 60, heartbeat, jitter, time.time(), instructions))
    )
    return report


def test_a_nanny_announces_its_facts_and_offers_its_physical_cores(new_cluster):
    async def hello():
        async with nanny_on_the_line(new_cluster) as socket:
            return (await exchange(socket, 5, 0)).news[0]

    profile = asyncio.run(hello()).profile
    assert (profile.facts.sysname, profile.facts.release) == (os.uname().sysname, os.uname().release)
    assert (profile.slots, profile.facts.cpus) == (psutil.cpu_count(logical=False), psutil.cpu_count())
    assert profile.port > 0


def test_heartbeats_are_jittered_by_the_heads_fraction(new_cluster):
    """Load can only lengthen a gap, so the shortest one tells."""

    async def shortest_gap(jitter):
        async with nanny_on_the_line(new_cluster) as socket:
            reports = [await exchange(socket, 0.05, jitter) for _ in range(45)]
        return min(b.sent_at - a.sent_at for a, b in pairwise(reports[5:]) if not b.news)

    assert 0.023 < asyncio.run(shortest_gap(0.5)) < 0.045 < asyncio.run(shortest_gap(0))


def test_no_heartbeat_is_sent_while_other_traffic_shows_life(new_cluster):
    """A nanny that is leaving, but still has a task, answers each order with a refusal."""

    def run(number):
        order = Order(
            attempt=f"1.main.{number}.f",
            user=User("no-such-user", 1),
            nodes=("n1",),
            submitted_at=0,
            command=("true",),
            env={},
            umask=0,
            restartable=False,
            kill_grace=1,
            stall_notice=1,
        )
        return Run(order, Control())

    async def reports():
        async with nanny_on_the_line(new_cluster) as socket:
            heard = [await exchange(socket, 1, 0, run(0), Leave())]
            while heard[-1].sent_at - heard[0].sent_at < 2.5:
                heard.append(await exchange(socket, 1, 0, run(len(heard))))
        return heard[5:]

    heard = asyncio.run(reports())
    assert len(heard) > 10
    assert [b for a, b in pairwise(heard) if not b.news and b.sent_at - a.sent_at < 0.99] == []


def test_a_head_that_is_slow_to_answer_every_hello_is_reached_in_the_end(tmp_path):
    """It takes longer than the silence after which an established link is given up."""
    delays = iter([0])

    async def busy_head(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await asyncio.sleep(next(delays, 2.3))
        with suppress(ConnectionError, TypeError):  # the nanny has hung up
            await exchange(socket, 0.1, 0)
        return socket

    async def connect_twice():
        runner = await listen(tmp_path, busy_head)
        transfers = Transfers("127.0.0.1", runner.addresses[0][1], tls(tmp_path / "n1", server=False))
        link = Link(transfers, Board(tmp_path / "lease", float, os.O_RDWR | os.O_CREAT), list, *[None] * 3)
        running = asyncio.create_task(link.run())
        try:
            for _ in range(2):
                await asyncio.wait_for(link.flushed(), 50)
            return link.lease_left()
        finally:
            running.cancel()
            await transfers.close()
            await runner.cleanup()

    assert asyncio.run(connect_twice()) > 0


# The dial is cancelled as it sends its first word, and the answer is there before it wakes.
GIVES_UP = """
import asyncio, contextlib, pathlib, socket, ssl, sys
from controlplane.model.identity import HEAD_NAME
from controlplane.system import ca, daemon

async def main(folder):
    ca.ensure_identity(folder / "ca", folder / "head", HEAD_NAME)
    ours, theirs = socket.socketpair()
    heard, said = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = daemon.tls(folder / "head", server=True).wrap_bio(heard, said, server_side=True)
    tls = daemon.tls(folder / "head", server=False)
    tls.check_hostname, wrap = False, tls.wrap_bio

    def wrap_and_give_up(incoming, outgoing, **options):
        client = wrap(incoming, outgoing, **options)
        for side, words, carry in ((client, outgoing, heard.write), (server, said, theirs.send)):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
            carry(words.read())
        dial.cancel()
        return client

    tls.wrap_bio = wrap_and_give_up
    dial = asyncio.create_task(asyncio.open_unix_connection(sock=ours, ssl=tls, server_hostname="head"))
    await asyncio.wait([dial])
    asyncio.get_running_loop().call_soon(lambda: 1 / 0)
    await asyncio.sleep(0)

daemon.run(main(pathlib.Path(sys.argv[1])))
"""


def test_a_dial_that_is_given_up_as_its_handshake_ends_is_no_error(tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", GIVES_UP, tmp_path]
    logged = subprocess.run(command, capture_output=True, text=True).stderr
    assert "ZeroDivisionError" in logged
    assert logged.count("Traceback") == 1
