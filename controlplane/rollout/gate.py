"""Who may get which image. Every playbook that puts an image on a node asks here first."""

import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from controlplane.boot.ledger import Ledger
from controlplane.model.imaging import Imaging, Verdict

CANARIES = 2
REPORT_LINES = 100


class Admitted(Struct, frozen=True):
    """The nodes that an image was let onto before it was approved. Stored under the image's id."""

    nodes: frozenset[str] = frozenset()
    pardoned: bool = False  # it was rejected once, so having run it is no reason to get it again


class Barred(Struct, frozen=True):
    """The head has failed on an image that nodes use too. Stored under the image's id."""

    head: str
    report: str


def canaries(image: str, admitted: Admitted | None, nodes: Mapping[str, Imaging]) -> set[str]:
    """A place is kept until the image has a verdict, or the node has left the inventory."""
    running = {name for name, node in nodes.items() if node.current == image}
    return running | (nodes.keys() & (admitted or Admitted()).nodes)


def refusal(name: str, image: str, verdict: Verdict | None, taken: set[str]) -> str | None:
    """Why the node may not get the image, where `taken` are the image's canaries."""
    if verdict and not verdict.approved:
        return _rejection(image, verdict.report)
    if verdict or name in taken or len(taken) < CANARIES:
        return None
    return (
        f"the image {image[:12]} is not approved, and only {CANARIES} nodes may try it "
        f"({', '.join(sorted(taken)[:CANARIES])}); re-image those first, or use `muster rollout`"
    )


def _rejection(image: str, report: str, scope: str = "") -> str:
    why = report.partition("\n")[0].rstrip(".")
    return f"the image {image[:12]} was rejected{scope} ({why}); build a new one, or use --retry-rejected"


def admit(ledger: Ledger, images: Mapping[str, str]) -> dict[str, str]:
    """Lets nodes have images, first come first served. Returns the reason for each node that is refused."""
    refused = {}
    with ledger.transaction():
        nodes, verdicts = ledger.nodes(), ledger.verdicts()
        for name, image in images.items():
            ledger.node(name)
            if (barred := ledger.get(Barred, image)) and barred.head == name:
                refused[name] = _rejection(image, barred.report, " for the head")
                continue
            verdict = verdicts.get(image)
            admitted = ledger.get(Admitted, image) or Admitted()
            if not verdict and nodes[name].previous == image and not admitted.pardoned:
                continue  # it has run that image before
            taken = set() if verdict else canaries(image, admitted, nodes)
            if reason := refusal(name, image, verdict, taken):
                refused[name] = reason
            elif not verdict and nodes[name].current != image:
                ledger.put(replace(admitted, nodes=admitted.nodes | {name}), image)
    return refused


def withdraw(ledger: Ledger, name: str, image: str) -> None:
    """The node never got the image, so another may have its place."""
    with ledger.transaction():
        if admitted := ledger.get(Admitted, image):
            ledger.put(replace(admitted, nodes=admitted.nodes - {name}), image)


def pardon(ledger: Ledger, image: str) -> None:
    """A rejected image starts again as one that is not approved."""
    with ledger.transaction():
        ledger.remove(Barred, image)
        if is_rejected(ledger.get(Verdict, image)):
            ledger.remove(Verdict, image)
            ledger.put(Admitted(pardoned=True), image)


def approve(ledger: Ledger, passed: Verdict) -> None:
    """What passed on other kinds of hardware stays on record. A rejection is never overturned here."""
    with ledger.transaction():
        if earlier := ledger.get(Verdict, passed.image):
            if not earlier.approved:
                return
            lines = [*earlier.report.splitlines(), *passed.report.splitlines()]
            passed = replace(
                passed,
                report="\n".join(list(dict.fromkeys(lines))[-REPORT_LINES:]),
                speeds=earlier.speeds | passed.speeds,
                kinds=earlier.kinds + passed.kinds,
                paired=earlier.paired or passed.paired,
            )
        ledger.put(replace(passed, kinds=tuple(sorted(set(passed.kinds)))), passed.image)


def approve_inherited(ledger: Ledger, image: str, name: str, report: str) -> None:
    """For an image that machines ran before the gate knew of it, once a smoke job has passed there."""
    with ledger.transaction():
        if not (ledger.get(Verdict, image) or ledger.get(Admitted, image)):
            ledger.put(Verdict(image=image, name=name, approved=True, at=time.time(), report=report), image)


def reject(ledger: Ledger, image: str, name: str, why: str) -> None:
    """The first reason stands."""
    with ledger.transaction():
        if not is_rejected(ledger.get(Verdict, image)):
            ledger.put(Verdict(image=image, name=name, approved=False, at=time.time(), report=why), image)


def judge_by_head(ledger: Ledger, head: str, result: Verdict) -> None:
    """The head's trial says nothing of how nodes fare. An image that they use has their canaries to pass."""
    image = result.image
    with ledger.transaction():
        nodes = {name: node for name, node in ledger.nodes().items() if name != head}
        is_shared = canaries(image, ledger.get(Admitted, image), nodes) or any(
            node.machine.image in (result.name, image) or node.previous == image for node in nodes.values()
        )
        if result.approved:
            ledger.remove(Barred, image)
            if not is_shared:
                approve(ledger, result)
        elif is_shared:
            ledger.put(Barred(head, result.report), image)
            withdraw(ledger, head, image)
        else:
            reject(ledger, image, result.name, result.report)


def is_rejected(verdict: Verdict | None) -> bool:
    return bool(verdict and not verdict.approved)
