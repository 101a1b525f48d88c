"""One of the head's steps in a run: stored whole or not at all, and only then acted on."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import msgspec

from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.images import Image
from controlplane.model.imaging import Verdict
from controlplane.model.nodes import REIMAGE
from controlplane.rollout import gate, runs, words


class Step:
    def __init__(self, ledger: Ledger, manifests: Mapping[str, Image], run: runs.Run) -> None:
        self.ledger, self.manifests, self.run = ledger, manifests, run
        self.drains: dict[str, str] = {}  # with their reasons
        self.resumed: list[str] = []

    def resume(self, name: str, detail: str) -> None:
        move = self.run.waves.moves.get(name)
        self.resumed.append(name)
        self.ledger.note(name, "released" if move and move.excused else "in service", detail)

    def title(self, image: str) -> str:
        return words.title(image, self.manifests)

    def reject(self, image: str, why: str) -> None:
        gate.reject(self.ledger, image, self.manifests[image].name if image in self.manifests else "", why)

    def is_rejected(self, image: str | None) -> bool:
        return gate.is_rejected(self.ledger.get(Verdict, image or ""))


@contextmanager
def stepping(ledger: Ledger, client: Client, manifests: Mapping[str, Image], run_id: str) -> Iterator[Step]:
    with ledger.transaction():
        run = runs.resume(ledger, run_id)
        before = msgspec.json.encode(run)
        yield (step := Step(ledger, manifests, run))
        if msgspec.json.encode(run) != before or time.time() - run.heard > runs.LEASE / 10:
            run.heard = time.time()
            ledger.put(run, run_id)
    if step.resumed:
        client.resume(step.resumed, REIMAGE)
    for reason in set(step.drains.values()):
        client.expect(names := [name for name, each in step.drains.items() if each == reason])
        client.drain(names, reason, REIMAGE, move=True)
