"""The feeder's loop: take a unit, submit it, see it end, report it."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.client import Client
from controlplane.feed.ledger import Claim, Ledger, Report
from controlplane.feed.source import Declined, NoUnit, Source
from controlplane.feed.unit import MAX_TASKS, read_unit
from controlplane.model.errors import BadInput, Forbidden, MusterError, Unreachable
from controlplane.model.records import Outcome, State
from controlplane.model.views import JobView

# A pause lasts a quarter of the time since anything last happened, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
# So many units wait in the queue for each of the cluster's slots, so that a slot that comes free finds work.
WAITING_PER_SLOT = 0.25
LEAST_WAITING = 2
MAX_DETAIL = 2000


@dataclass
class Feeder:
    client: Client
    source: Source
    ledger: Ledger
    env: Mapping[str, str]
    max_units: int  # in flight; with 0, it only finishes those that it has
    max_failures: int  # in a row
    on_report: Callable[[Report], None]
    on_notice: Callable[[str], None]

    outcomes: Counter[str] = field(default_factory=Counter, init=False)
    gave_up: bool = field(default=False, init=False)
    _failures: int = field(default=0, init=False)
    _last_news: float = field(default_factory=time.monotonic, init=False)

    def run(self) -> None:
        """Until the source has no more, and all is reported. It waits for a head or a server that is away."""
        trouble = ""
        while True:
            try:
                if self._round():
                    return
                trouble = ""
            except Unreachable as error:
                if trouble != (trouble := str(error)):
                    self.on_notice(f"{trouble}; the feeder keeps trying")
            time.sleep(min(LONGEST_PAUSE, max(SHORTEST_PAUSE, (time.monotonic() - self._last_news) / 4)))

    def _round(self) -> bool:
        """Whether all is done."""
        unfinished = {job.id: job.state for job in self.client.queue()}
        for claim in self.ledger.claims.copy():
            if claim.unit and not claim.job and not claim.report:
                self._submit(claim)
            elif claim.job and not claim.report and claim.job not in unfinished:
                self._conclude(claim, claim.job)
            if claim.report:
                self._report(claim, claim.report)
        waiting = sum(
            unfinished.get(claim.job, State.WAITING) is State.WAITING
            for claim in self.ledger.claims
            if claim.job
        )
        slots = sum(node.slots for node in self.client.nodes() if node.available)
        for _ in range(max(LEAST_WAITING, int(slots * WAITING_PER_SLOT)) - waiting):
            taken = self._take()
            if isinstance(taken, NoUnit):
                return taken is NoUnit.EVER and not self.ledger.claims
            self._submit(taken)
            if taken.report:
                self._report(taken, taken.report)
        return False

    def _take(self) -> Claim | NoUnit:
        # A claim that has no unit is asked about again, since the answer may have been lost.
        claim = next((claim for claim in self.ledger.claims if not claim.unit), None)
        wanted = not self.gave_up and sum(bool(claim.unit) for claim in self.ledger.claims) < self.max_units
        if not (claim or wanted):
            return NoUnit.EVER
        claim = claim or self.ledger.new_claim()
        answer = self.source.take(claim, self.ledger)
        if isinstance(answer, NoUnit):
            if answer is NoUnit.EVER or not wanted:
                self.ledger.drop(claim)
            return answer
        claim.unit = answer
        self._save(claim)
        return claim

    def _submit(self, claim: Claim) -> None:
        try:
            folder = self.source.fetch(claim, self.ledger)
            job = read_unit(folder, claim.unit, self.ledger.results(claim), self.env)
        except (BadInput, Declined) as error:
            self._end(claim, Report(claim.unit, "bad_unit", str(error)))
            return
        try:
            accepted = self.client.submit(replace(job, key=f"feed-{claim.id}"))
        except (BadInput, Forbidden) as error:
            self._end(claim, Report(claim.unit, "refused", str(error)))
            return
        except MusterError as error:
            # The head's trouble and not the unit's, such as a full disk or a full queue.
            raise Unreachable(str(error)) from None
        claim.job = accepted.id
        self._save(claim)
        for notice in accepted.notices:
            self.on_notice(f"{claim.unit}: {notice}")

    def _conclude(self, claim: Claim, job: int) -> None:
        try:
            view = self.client.show(job, MAX_TASKS)
        except BadInput as error:
            # A missing record never means "run it".
            self._end(claim, Report(claim.unit, "forgotten", str(error), job=job))
        else:
            if view.state.final:
                outcome, exit_code = _ending(view)
                self._end(claim, Report(claim.unit, outcome, view.reason, exit_code, job))

    def _end(self, claim: Claim, report: Report) -> None:
        """From here on the report is fixed, so sending it again says the same."""
        detail = report.detail.replace(f"{self.ledger.place(claim)}/", "")  # no business of a server's
        claim.report = replace(report, detail=detail[:MAX_DETAIL].encode(errors="replace").decode())
        self._save(claim)

    def _report(self, claim: Claim, report: Report) -> None:
        if report.job and report.outcome != "results_declined":
            try:
                self.source.send_results(claim, self.ledger.results(claim))
            except Declined as error:
                detail = f"it ended as {report.outcome}, and {error}"
                claim.report = report = replace(report, outcome="results_declined", detail=detail)
                self._save(claim)
        try:
            self.source.send_report(claim, report)
        except Declined as error:
            self.on_notice(f"{claim.unit}: {error}, so the report is only kept here")
        self.ledger.close(claim)
        self.outcomes[report.outcome] += 1
        self.on_report(report)
        self._failures = 0 if report.outcome == Outcome.SUCCEEDED else self._failures + 1
        if self._failures == self.max_failures and not self.gave_up:
            self.gave_up = True
            self.on_notice(
                f"{self._failures} units in a row did not succeed, so no more are taken (--max-failures)"
            )

    def _save(self, claim: Claim) -> None:
        self.ledger.save(claim)
        self._last_news = time.monotonic()


def _ending(job: JobView) -> tuple[str, int | None]:
    """The outcome and the exit code of the first task that failed, if one did."""
    if job.state is State.CANCELLED:
        return Outcome.CANCELLED.value, None
    for task in job.tasks or ():
        if task.state is State.FAILED and task.attempts and (last := task.attempts[-1]).outcome:
            return "undelivered" if last.outcome is Outcome.SUCCEEDED else last.outcome.value, last.exit_code
    return job.state.value, 0 if job.state is State.SUCCEEDED else None
