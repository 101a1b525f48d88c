"""Which images `muster rollback` rejects. Nodes then leave them as they would any rejected image."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.imaging import Verdict
from controlplane.rollout.planning import Standing, way_back

ROLLED_BACK = "It was rolled back"


class Spread(Struct, frozen=True):
    """When the run began that last sent a node forward to an image. Stored under the image's id."""

    at: float


def spread_last(
    spreads: Mapping[str, Spread], nodes: Collection[Standing], verdicts: Mapping[str, Verdict]
) -> list[str]:
    """Images that no node has kept do not count, unless a rollback did that: a second goes no further."""
    counting = {image for node in nodes for image in (node.current, node.booted)}
    counting |= {image for image, verdict in verdicts.items() if verdict.report.startswith(ROLLED_BACK)}
    if not (times := {image: spread.at for image, spread in spreads.items() if image in counting}):
        raise MusterError("no node has been re-imaged yet, so there is nothing to roll back")
    return [image for image, at in times.items() if at == max(times.values())]


def must_have_way_back(image: str, nodes: Collection[Standing], verdicts: Mapping[str, Verdict]) -> None:
    on_it = [node for node in nodes if node.current == image]
    if on_it and not any(way_back(image, node.previous, verdicts) for node in on_it):
        raise MusterError(
            f"the nodes on {image[:12]} have no earlier image that is not rejected; "
            "name one with `muster rollout IMAGE`"
        )
