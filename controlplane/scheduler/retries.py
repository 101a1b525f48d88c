"""Whether a task runs again, and how long a silent node is waited for."""

from controlplane.model.jobs import Step
from controlplane.model.records import Attempt, Ending, Outcome

NOT_THE_PROGRAMS_FAULT = (Outcome.LOST, Outcome.STALLED, Outcome.STAGING_FAILED)
# Beyond the lease, the head waits this share of the work that a restart would discard, up to a limit.
PATIENCE = 0.1
MAX_PATIENCE = 3600.0
AT_ONCE = 300.0
CANNOT_RUN = (126, 127)


def allowed(step: Step, site_retries: int) -> int:
    if step.retries is not None:
        return step.retries
    # Half-written files lie where a second attempt would read them.
    return 0 if step.in_place and not step.checkpoint else site_retries


def worth_retrying(step: Step, ending: Ending) -> bool:
    if ending.hopeless or ending.outcome in (Outcome.SUCCEEDED, Outcome.CANCELLED):
        return False
    return step.retries is not None or ending.outcome in NOT_THE_PROGRAMS_FAULT


def doubts_checkpoint(attempt: Attempt, ending: Ending, now: float) -> bool:
    """Whether an attempt that resumed from a checkpoint went wrong before it got anywhere."""
    if attempt.saved_at or attempt.stop or ending.exit_code in CANNOT_RUN:
        return False
    at_once = now - ending.ago - attempt.started_at < AT_ONCE
    return ending.outcome is Outcome.STALLED or (
        at_once and ending.outcome in (Outcome.FAILED, Outcome.KILLED)
    )


def patience(attempt: Attempt, last_seen: float) -> float:
    if attempt.stop:
        return 0.0
    unsaved = max(0.0, last_seen - (attempt.saved_at or attempt.started_at))
    return min(MAX_PATIENCE, PATIENCE * unsaved)
