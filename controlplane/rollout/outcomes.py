"""What the head makes of the nodes' reports."""

from collections.abc import Mapping

from controlplane.rollout import runs
from controlplane.rollout.node import Report
from controlplane.rollout.planning import way_back
from controlplane.rollout.step import Step
from controlplane.rollout.waves import Move, Stage


def _report(reports: Mapping[str, Report], name: str, step: str) -> Report:
    """One that is of an earlier step, and yet tells of no trouble, is stale."""
    if (report := reports.get(name)) and (report.step == step or report.trouble):
        return report
    return Report(node=name, step=step, trouble="it dropped out of the play", unreachable=True)


def on_fetched(step: Step, reports: Mapping[str, Report]) -> None:
    waves = step.run.waves
    for name, move in waves.at(Stage.FETCHING).items():
        report = _report(reports, name, "fetch")
        if not report.trouble:
            move.stage = Stage.READY
        elif report.unreachable and not move.canary and step.run.command != "reimage":
            move.stage = Stage.OFF
            if report.obstacle:
                step.run.obstacles[name] = report.obstacle
        else:
            why = f"It could not get the image: {report.trouble}"
            step.ledger.note(name, "failed", why)
            waves.fail(name, why)
            move.stage = Stage.DROPPED


def on_booted(step: Step, reports: Mapping[str, Report]) -> None:
    waves = step.run.waves
    for name, move in waves.at(Stage.GOING).items():
        report = _report(reports, name, "confirm")
        if not report.trouble:
            step.ledger.note(name, "booted", step.title(move.image))
            continue
        why = f"At the step {report.step}, {report.trouble}"
        if report.step == "confirm" and report.left and not move.back:
            why = f"Its trial boot failed: {report.trouble}"
            if move.canary:
                step.reject(move.image, f"{name} failed. {why}")
        step.ledger.note(name, "failed", why)
        fail(step, name, why)
        if move.back and report.unreachable and waves.moves[name].stage is Stage.STUCK:
            # Its own deadline may yet bring it back, and the head can then put it in service.
            step.ledger.put(runs.Behind(move.image, name not in step.run.needs_playbook), name)
    for name, move in waves.at(Stage.GOING).items():
        if move.canary and step.is_rejected(move.image):
            fail(step, name, "The image failed on the other canary.")


def on_committed(step: Step, reports: Mapping[str, Report], smoke_failures: Mapping[str, str]) -> None:
    for name, move in step.run.waves.at(Stage.GOING).items():
        report, trial = _report(reports, name, "commit"), step.ledger.node(name).trial
        ended = trial and trial.image == move.image and trial.abandoned
        if name in smoke_failures:
            fail(step, name, smoke_failures[name])
        elif report.trouble or ended or not report.status or report.status.booted != move.image:
            why = f"The image was not committed: {report.trouble or 'its trial had ended'}"
            step.ledger.note(name, "failed", why)
            fail(step, name, why)
        else:
            with step.ledger.changing(name) as node:
                if node.current != move.image:
                    node.previous, node.current = node.current, move.image
                node.trial = None
            step.ledger.remove(runs.Behind, name)
            step.resume(name, step.title(move.image))
            move.stage = Stage.DONE


def fail(step: Step, name: str, why: str) -> None:
    """The node goes back once. If that fails too, it stays as it is, and drained."""
    waves, current = step.run.waves, step.ledger.node(name).current
    assert current
    waves.fail(name, why)
    if (move := waves.moves[name]).image == current and not move.canary:
        move.stage = Stage.STUCK
        step.drains[name] = f"its re-image failed: {why.splitlines()[0][:500]}"
        step.ledger.remove(runs.Behind, name)
        step.ledger.note(name, "left drained")
    else:
        step.ledger.note(name, "going back", step.title(current))
        waves.moves[name] = Move(
            image=current,
            stage=Stage.DRAINING,
            free=True,
            back=True,
            excused=move.excused,
            stays_drained=True,
        )


def recall_canaries(step: Step) -> None:
    """Those that had passed go back too, when the image fails on a later one."""
    waves = step.run.waves
    for name, move in waves.at(Stage.DONE).items():
        if move.canary and step.is_rejected(move.image):
            image = way_back(move.image, step.ledger.node(name).previous, step.ledger.verdicts())
            waves.moves[name] = Move(image=image, free=True, back=True) if image else move
