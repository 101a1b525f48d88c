"""What the head records of nodes' images, and of how each image has fared."""

from msgspec import Struct

from controlplane.model.machines import Machine


class Arming(Struct, kw_only=True):
    """Leave to install one node, once."""

    image: str
    until: float
    wipe_disk: bool = False  # even if it holds something that is not Muster's
    wipe_state: bool = False  # even if it is Muster's own
    attempts: int = 0
    enrolled: str = ""  # the public keys that have used this attempt's one enrolment


class Trial(Struct, kw_only=True):
    """A diskless node's try of an image. A disk node keeps its own, in its boot loader."""

    image: str
    deadline: float
    booted: bool = False  # it has had its one boot, and the next is of the current image
    abandoned: bool = False  # the node has gone back, or has been told to


class Phase(Struct, frozen=True):
    at: float
    name: str
    detail: str = ""


class Imaging(Struct, kw_only=True):
    """One node. Images are named by id."""

    machine: Machine
    current: str | None = None  # none until it has been installed
    previous: str | None = None
    trial: Trial | None = None
    armed: Arming | None = None
    phases: list[Phase] = []


class Verdict(Struct, frozen=True, kw_only=True):
    image: str
    name: str
    approved: bool
    at: float
    report: str  # the smoke suite's result, or why it was rolled back
    speeds: dict[str, float] = {}  # what the suite measured, to compare the next image with
    kinds: tuple[str, ...] = ()  # of hardware, on which the suite has passed
    paired: bool = False  # it has passed on two nodes together
