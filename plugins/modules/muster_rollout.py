import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_rollout
short_description: Take one of the head's steps in a re-image, a rollout or a rollback, or lock for an install
description:
  - It runs on the head. The action plugin of the same name adds the run's id, and the nodes' latest reports.
  - Each step returns phases, which are those that it has recorded.
author: Muster
options:
  step:
    description:
      - lock takes the lock, which the action plugin then keeps by renew for as long as the playbook lives.
      - insist fails if the lock is gone. sweep drops the locks of runs that the action plugin finds dead.
      - plan returns text, reboots, needs_leave and has_work; with none, it unlocks.
      - next records the last turn, waits for the next, and returns fetch, wave, baselines, waiting and over.
      - depart follows the baselines. booted returns the images, canaries and excused for the smoke jobs.
      - finish gives up the lock, and returns text, well and behind. withdraw only gives up the lock.
    choices: [lock, renew, insist, sweep, plan, next, depart, booted, finish, withdraw]
    required: true
  command:
    description: For lock and plan.
    choices: [install, reimage, rollout, rollback]
  nodes:
    description: For lock, the nodes that the run may change. For other steps, those whose reports count.
    type: list
    elements: str
    default: []
  request:
    description: For plan, from the filter muster_request.
    type: dict
  failures:
    description: For next, those of the last smoke jobs.
    type: dict
    default: {}
"""

STEPS = ["lock", "renew", "insist", "sweep", "plan", "next", "depart", "booted", "finish", "withdraw"]
LONGEST_WAIT = 60


def lock(module: AnsibleModule, ledger: Any) -> dict[str, Any]:
    from controlplane.rollout import runs

    given = module.params
    while True:
        try:
            runs.start(ledger, given["run"], given["command"], given["by"], given["nodes"], given["dead"])
            return {"held": True}
        except runs.Locked as error:
            if error.holder.command != runs.CATCH_UP:
                return {"failed": True, "msg": str(error), "holders": [error.holder.id]}
        time.sleep(1)


def plan(module: AnsibleModule, director: Any, reports: dict[str, Any]) -> dict[str, Any]:
    """A run that is refused, or has nothing to do, gives up its lock."""
    import msgspec

    from controlplane.rollout import runs
    from controlplane.rollout.proposal import Request

    given, ledger, proposed = module.params, director.ledger, None
    try:
        with ledger.transaction(keep=not module.check_mode):
            if module.check_mode:
                runs.start(ledger, given["run"], given["command"], given["by"], (), ledger.every(runs.Run))
            proposed = director.plan(msgspec.convert(given["request"], Request), reports)
    finally:
        if not (proposed and proposed.has_work):
            ledger.remove(runs.Run, given["run"])
    return msgspec.structs.asdict(proposed)


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.images import stored_images
    from controlplane.boot.ledger import LEDGER, Ledger
    from controlplane.client import Client
    from controlplane.model.images import Image
    from controlplane.rollout import runs
    from controlplane.rollout.director import Director
    from controlplane.rollout.node import Report
    from controlplane.rollout.phases import PhaseLog

    if module.check_mode and not LEDGER.exists():
        return {}
    given, ledger = module.params, Ledger()
    step, log = given["step"], PhaseLog(ledger)
    if step == "lock":
        return {} if module.check_mode else lock(module, ledger)
    if step == "renew":
        return {"held": runs.renew(ledger, given["run"])}
    if step == "insist":
        runs.resume(ledger, given["run"])
        return {}
    if step == "sweep":
        for dead in given["dead"]:
            ledger.remove(runs.Run, dead)
        return {"holders": list(ledger.every(runs.Run))}
    if step == "withdraw":
        ledger.remove(runs.Run, given["run"])
        return {}
    unsent = msgspec.json.decode(given["manifests"], type=list[Image])
    director = Director(
        ledger, Client(), {each.id: each for each in (*stored_images(), *unsent)}, given["run"]
    )
    reports = {report.node: report for report in msgspec.convert(given["reports"], list[Report])}
    result: dict[str, Any] = {}
    if step == "plan":
        return plan(module, director, reports)
    if step == "next":
        result = msgspec.to_builtins(director.next(reports, given["failures"], LONGEST_WAIT))
    elif step == "depart":
        director.depart()
    elif step == "booted":
        moves = director.booted(reports)
        result["images"] = {name: move.image for name, move in moves.items()}
        result["canaries"] = [name for name, move in moves.items() if move.canary]
        result["excused"] = [name for name, move in moves.items() if move.excused]
    else:
        result["text"], result["well"] = director.finish()
        result["behind"] = any(each.unaided for each in ledger.every(runs.Behind).values())
    phases = log.news(ledger.nodes())
    return {**result, "phases": phases, "changed": bool(phases)}


if __name__ == "__main__":
    run_with_muster(
        act,
        step={"required": True, "choices": STEPS},
        command={"choices": ["install", "reimage", "rollout", "rollback"]},
        nodes={"type": "list", "elements": "str", "default": []},
        request={"type": "dict"},
        failures={"type": "dict", "default": {}},
        # From the action plugin
        run={"required": True},
        by={"required": True},
        dead={"type": "list", "elements": "str", "default": []},
        reports={"type": "list", "elements": "dict", "default": []},
        manifests={"default": "[]"},
    )
