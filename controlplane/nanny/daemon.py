"""The nanny: it announces its node, and runs what the head sends."""

import asyncio
import hashlib
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from cryptography import x509

from controlplane.model.epochs import Testimony
from controlplane.model.errors import MusterError
from controlplane.model.identity import CERTIFICATE
from controlplane.model.messages import (
    PROTOCOL,
    Health,
    Hello,
    Instruction,
    Leave,
    Lend,
    News,
    Refused,
    Release,
    Run,
    SignOff,
    Steer,
)
from controlplane.model.nodes import Profile
from controlplane.model.orders import Control
from controlplane.model.settings import NannySettings
from controlplane.nanny import facts, health
from controlplane.nanny.attempt import Attempt, Services
from controlplane.nanny.boards import LEASE, Board
from controlplane.nanny.cache import Cache
from controlplane.nanny.confine import Confinement
from controlplane.nanny.diary import Diary, Stamp
from controlplane.nanny.link import Link
from controlplane.nanny.scratch import Scratch
from controlplane.nanny.transfers import Transfers
from controlplane.roster.hours import parse_hours
from controlplane.system import daemon, streams
from controlplane.system.claims import claim
from controlplane.system.helpers import Accounts, Helpers

log = logging.getLogger(__name__)


class Nanny:
    def __init__(self, settings: NannySettings) -> None:
        parse_hours(settings.hours)
        state, identity = Path(settings.state), Path(settings.identity)
        claim(state)
        transfers = Transfers(settings.head_host, settings.head_port, daemon.tls(identity, server=False))
        self._stamp = Stamp(state)
        transfers.present(self._stamp.text)
        self._listener = socket.create_server((settings.host, settings.port))
        self._profile = _profile(settings, self._listener.getsockname()[1])
        self._attempts: dict[str, Attempt] = {}
        self._problems: dict[str, str] | None = None
        self._may_go = asyncio.Event()

        lease = Board(state / LEASE, float, os.O_RDWR | os.O_CREAT)
        name, confinement = _name(identity), Confinement(self._profile.slots)
        self._on = Services(
            node=name,
            boot=facts.boot(),
            settings=settings,
            accounts=Accounts(name),
            keepers=Helpers("controlplane.nanny.keeper", state, on_exit=confinement.forget),
            scratch=Scratch(state, settings.keep_undeclared),
            cache=Cache(state / "cache", settings.cache),
            diary=Diary(state, self._attempts.keys),
            confinement=confinement,
            transfers=transfers,
            tell=lambda news: self._link.tell(news),
        )
        self._link: Link = Link(
            transfers, lease, self._greeting, self._obey, self._lose_lease, self._join_epoch
        )

    async def serve(self) -> None:
        await self._adopt()
        probes = web.Application()
        probes.router.add_get("/health", self._answer_probe)
        probes.router.add_get("/metrics", self._answer_prometheus)
        runner = web.AppRunner(probes, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, self._listener).start()
        # Before the first word to the head, so that a sick node gets no task in the meantime.
        self._problems = await health.check(self._on.settings, 0.0)
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self._obey, Leave())
        log.info(
            "Nanny of %s, with %d slots and %d tasks adopted.",
            self._on.node,
            self._profile.slots,
            len(self._attempts),
        )
        daemon.ready()
        await daemon.until_stopped(
            self._link.run(), self._look_after_node(), self._on.scratch.keep_trash_empty(), self._sign_off()
        )
        await runner.cleanup()
        await self._on.transfers.close()

    async def _adopt(self) -> None:
        for attempt_id in self._on.scratch.attempts():
            attempt = Attempt(self._on, attempt_id, Control())
            if await attempt.examine():
                self._follow(attempt, attempt.adopt())
            else:
                self._on.scratch.clear(attempt_id)
        # A lease from before a reboot is on a clock that has started again.
        if not any(each.record and each.record.boot == self._on.boot for each in self._attempts.values()):
            self._link.set_lease(0.0)

    def _lose_lease(self) -> None:
        for attempt in self._attempts.values():
            attempt.lose_lease()

    async def _join_epoch(self) -> None:
        """With a head that is new to this node, or was restored from a backup."""
        departed, forgotten = self._on.diary.departed()
        testimony = Testimony(
            incarnation=self._profile.incarnation,
            present={attempt.id: attempt.sighting for attempt in self._attempts.values()},
            departed=departed,
            forgotten=forgotten,
        )
        self._stamp.advance(await self._on.transfers.testify(msgspec.json.encode(testimony)))
        self._on.transfers.present(self._stamp.text)
        for attempt in self._attempts.values():
            attempt.start_over()

    def _follow(self, attempt: Attempt, life: Coroutine[Any, Any, None]) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            del self._attempts[attempt.id]
            self._may_go.set()

        self._attempts[attempt.id] = attempt
        daemon.background(life).add_done_callback(forget)

    def _greeting(self) -> list[News]:
        news: list[News] = [
            Hello(PROTOCOL, self._profile, tuple(self._attempts)),
            Health(self._problems or {}),
        ]
        return news + [item for attempt in self._attempts.values() for item in attempt.news()]

    def _obey(self, instruction: Instruction) -> None:
        match instruction:
            case Run(order, control) if order.attempt not in self._attempts:
                # Another part of a task on several nodes may have begun.
                if self._link.leaving and len(order.nodes) == 1:
                    self._link.tell(Refused(order.attempt))
                else:
                    attempt = Attempt(self._on, order.attempt, control)
                    self._follow(attempt, attempt.run(order))
            case Steer(attempt_id, control) if attempt_id in self._attempts:
                self._attempts[attempt_id].steer(control)
            case Release(attempt_id, keep) if attempt_id in self._attempts:
                self._attempts[attempt_id].release(keep)
            case Release(attempt_id, keep=False):
                self._on.scratch.delivered(attempt_id)
            case Lend():
                daemon.background(self._lend(instruction))
            case Leave():
                log.info("Leaving, once %d tasks have ended.", len(self._attempts))
                self._link.leaving = True
                self._link.tell()
                self._may_go.set()

    async def _sign_off(self) -> None:
        # Once the head has stored that this node is leaving, no more tasks are on their way.
        for last_word in ((), (SignOff(),)):
            while not self._link.leaving or self._attempts:
                self._may_go.clear()
                await self._may_go.wait()
            self._link.tell(*last_word)
            await self._link.flushed()

    async def _lend(self, loan: Lend) -> None:
        upload = self._on.transfers.upload
        try:
            account = msgspec.json.encode(await self._on.accounts.of(loan.user)).decode()
            command = [
                sys.executable,
                "-I",
                "-m",
                "controlplane.nanny.lending",
                account,
                loan.path,
                str(loan.submitted_at),
            ]
            await upload(f"/loans/{loan.token}", partial(streams.output_of, command, Path("/")))
        except MusterError as error:
            with suppress(MusterError):
                await self._on.transfers.ask(f"/loans/{loan.token}/failure", str(error))

    async def _look_after_node(self) -> None:
        settings = self._on.settings
        # The skew is known only once the head has answered.
        await self._link.flushed()
        while True:
            try:
                self._on.scratch.expire()
                await self._on.scratch.empty_trash()
                if health.scratch_problem(settings):
                    self._on.cache.shrink(0)
            except OSError as error:
                log.warning("Scratch space could not be tidied: %s.", error)
            if (problems := await health.check(settings, self._link.skew)) != self._problems:
                self._problems = problems
                self._link.tell(Health(problems))
            await health.rest(settings, problems)

    async def _answer_probe(self, request: web.Request) -> web.Response:
        return web.json_response({"name": self._on.node, "healthy": not self._problems})

    async def _answer_prometheus(self, request: web.Request) -> web.StreamResponse:
        from controlplane.nanny.metrics import report  # only a nanny that is scraped pays for the library

        counts = self._profile.slots, len(self._attempts), len(self._problems or ())
        return await report(request, self._link, self._on.settings.state, *counts)


def _name(identity: Path) -> str:
    certificate = x509.load_pem_x509_certificate((identity / CERTIFICATE).read_bytes())
    return str(certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value)


def _profile(settings: NannySettings, port: int) -> Profile:
    gpus = facts.gpus() if settings.gpus is None else settings.gpus
    found = facts.gather(len(gpus))
    birth = Path(settings.state) / "birth"
    if not birth.exists():
        birth.write_text(secrets.token_hex(8))
    return Profile(
        facts=found,
        host=settings.host,
        port=port,
        slots=settings.slots or len(facts.cores()),
        memory=settings.memory or found.memory,
        gpus=gpus,
        labels=settings.labels,
        comment=settings.comment,
        hours=settings.hours,
        incarnation=hashlib.sha256((facts.boot() + birth.read_text()).encode()).hexdigest()[:16],
    )


async def serve(settings: NannySettings) -> None:
    await Nanny(settings).serve()
