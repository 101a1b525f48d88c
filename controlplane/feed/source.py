"""Where units come from. Asked again about the same claim, a source does nothing new."""

from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from controlplane.feed.ledger import Claim, Ledger, Report
from controlplane.model.errors import MusterError


class NoUnit(Enum):
    YET = auto()
    EVER = auto()


class Declined(MusterError):
    """The source will never do this for this claim."""


class Source(Protocol):
    """Its methods raise Unreachable for whatever is worth trying again."""

    name: str

    def take(self, claim: Claim, ledger: Ledger) -> str | NoUnit:
        """The name of the claim's unit."""

    def fetch(self, claim: Claim, ledger: Ledger) -> Path:
        """The unit's folder. BadInput blames the unit."""

    def send_results(self, claim: Claim, results: Path) -> None: ...

    def send_report(self, claim: Claim, report: Report) -> None: ...
