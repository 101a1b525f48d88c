"""A folder of units. It is only read: the ledger alone says which are taken."""

from pathlib import Path

from controlplane.feed.ledger import Claim, Ledger, Report
from controlplane.feed.source import NoUnit
from controlplane.feed.unit import JOB_FILE
from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput


class FolderSource:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.name = sendable(str(self._folder))
        self._next: list[str] = []
        if not folder.is_dir():
            raise BadInput(
                f"{folder} is not a folder; give one, or a URL that starts with http:// or https://"
            )
        if not self._units():
            if (folder / JOB_FILE).exists():
                raise BadInput(f"{folder} is one unit; give the folder that holds it, or use `muster submit`")
            raise BadInput(f"{folder} holds no unit; each is a folder in it with a {JOB_FILE}")

    def _units(self) -> set[str]:
        names = (path.parent.name for path in self._folder.glob(f"*/{JOB_FILE}"))
        return {sendable(name) for name in names if not name.startswith(".")}

    def take(self, claim: Claim, ledger: Ledger) -> str | NoUnit:
        self._next = self._next or sorted(self._units() - ledger.taken(), reverse=True)
        return self._next.pop() if self._next else NoUnit.EVER

    def fetch(self, claim: Claim, ledger: Ledger) -> Path:
        return self._folder / claim.unit

    def send_results(self, claim: Claim, results: Path) -> None:
        """They stay in the ledger, as the report does."""

    def send_report(self, claim: Claim, report: Report) -> None:
        pass
