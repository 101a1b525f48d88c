"""What a step asks of Slurm."""

import math
import shlex
from collections.abc import Sequence

from controlplane.dispatch.orders import fill
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job, Step
from controlplane.model.nodes import Node
from controlplane.roster.criteria import parse_criterion
from controlplane.scheduler.admission import describe
from controlplane.scheduler.floor import capacity
from controlplane.scheduler.work import LiveStep, Room

KNOWN_TO_SLURM = ("name", "cpus", "memory", "gpus")
UNPLACED = {"MUSTER_NODE": "", "MUSTER_NODES": ""}


def check(job: Job, nodes: Sequence[Node], offered: dict[str, Node]) -> None:
    """`offered` has each node as Slurm describes it. While Slurm has not answered yet, there are none."""
    if job.priority > 0:
        raise BadInput(
            "the slurm dispatcher cannot honour a priority above 0; give other jobs a negative one"
        )
    for step in job.steps:
        if any(fill(output.pattern, {}) != fill(output.pattern, UNPLACED) for output in step.outputs or ()):
            raise BadInput(
                "the slurm dispatcher cannot honour MUSTER_NODE in an output's name; use a wildcard"
            )
        for criterion in map(parse_criterion, step.require):
            if criterion.key not in KNOWN_TO_SLURM and not all(node.profile.has_nanny for node in nodes):
                raise BadInput(
                    f"the slurm dispatcher cannot honour require {criterion}: "
                    f"of a node with no nanny it knows only {', '.join(KNOWN_TO_SLURM)}"
                )
        need = Room(step.slots, step.memory, step.gpus)
        fitting = [node for node in nodes if _suits(step, node) and capacity(offered[node.name]).holds(need)]
        if nodes and len(fitting) < step.nodes:
            criteria = f" and {', '.join(step.require)}" if step.require else ""
            raise BadInput(f"Slurm has no place for {describe(step)}{criteria}; see `muster nodes`")


def options(step: LiveStep, nodes: Sequence[Node]) -> list[str]:
    """For sbatch. Its criteria become the list of the nodes that do not meet them."""
    spec, job = step.spec, step.job.spec
    ranks = spec.ranks or (spec.slots if spec.nodes > 1 else 1)
    asked = {
        "job-name": job.name,
        "nodes": spec.nodes,
        "ntasks": spec.nodes * ranks,
        "ntasks-per-node": ranks if spec.nodes * ranks > 1 else 0,
        "cpus-per-task": spec.slots // ranks,
        "mincpus": spec.slots if spec.slots % ranks else 0,
        "mem": math.ceil(spec.memory / 2**20),
        "gres": spec.gpus and f"gpu:{spec.gpus}",
        "time": minutes(step),
        "nice": -job.priority,
        "exclude": ",".join(node.name for node in nodes if not _suits(spec, node)),
    }
    return [f"--{option}={value}" for option, value in asked.items() if value]


def minutes(step: LiveStep) -> int:
    return math.ceil((step.record.time or 0) / 60)


def script(root: str, attempts: Sequence[str]) -> str:
    """For an array with one element for each attempt. That array is nothing to the task, so it is hidden."""
    return f"""#!/bin/sh
set -- {shlex.join(attempts)}
shift "$SLURM_ARRAY_TASK_ID"
# On a node that lacks the shared folder, anyone could have made this one.
cd {shlex.quote(root)} && [ -O . ] && cd "./$1" || exit
unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_ARRAY_TASK_COUNT
unset SLURM_ARRAY_TASK_MIN SLURM_ARRAY_TASK_MAX SLURM_ARRAY_TASK_STEP
nodes=$SLURMD_NODENAME
[ "$SLURM_JOB_NUM_NODES" = 1 ] || nodes=$(scontrol show hostnames | paste -sd ,)
exec sh ./task.sh run "$SLURMD_NODENAME" "$nodes"
"""


def _suits(step: Step, node: Node) -> bool:
    return all(parse_criterion(text).holds(node) for text in step.require)
