"""Why a job waits, in a sentence."""

import math
from collections import Counter

from controlplane.model.nodes import Node
from controlplane.model.records import State
from controlplane.model.units import counted, format_duration, format_size
from controlplane.scheduler.floor import Floor, capacity
from controlplane.scheduler.placement import Placer
from controlplane.scheduler.queue import Line
from controlplane.scheduler.work import LiveJob, LiveStep, Room, Shape


def why(placer: Placer, job: LiveJob, now: float) -> str:
    running, waiting = job.record.count(State.RUNNING), job.record.count(State.WAITING)
    if job.record.cancelled:
        return f"is cancelled, and waits for {counted(running + waiting, 'task')} to end"
    if job.awaited:
        others = sorted({dependency.job for dependency in job.awaited})
        more = f" and {len(others) - 5} more" if len(others) > 5 else ""
        return f"waits for job{'s' * (len(others) > 1)} {', '.join(map(str, others[:5]))}{more} to finish"
    if not waiting:
        return f"waits for nothing: {counted(running, 'task')} running"
    steps = [step for step in job.steps.values() if step.record.count(State.WAITING)]
    step = next((step for step in steps if step.record.ready_at is not None), steps[0])
    cause = _step_waits(placer, step, now)
    subject = f"has {running} running and {waiting} waiting; " if running else ""
    if len(job.steps) > 1:
        return f"{subject}{'' if running else 'waits, as '}step {step.spec.name} {cause}"
    return f"{subject}the next {cause}" if running else cause


def impossible(floor: Floor, shape: Shape, now: float) -> str | None:
    """Why no known node could ever run it, if none could."""
    if len(capable := floor.capable(shape, now)) >= shape.nodes:
        return None
    roster = floor.roster
    nodes = [node for node in roster.nodes.values() if roster.serves(node, shape.dispatcher)]
    if not nodes:
        return f"needs a node, and the {shape.dispatcher} dispatcher knows none"
    needs = {
        str(criterion): sum(map(criterion.holds, nodes)) for criterion in sorted(shape.criteria, key=str)
    }
    for words, room in _amounts(shape.room).items():
        needs[words] = sum(capacity(node).holds(room) for node in nodes)
    if shape.time:
        long_enough = sum(roster.longest_window(node, now) >= shape.time for node in nodes)
        needs[f"{format_duration(shape.time)} within a node's hours"] = long_enough
    scarce = {need: count for need, count in needs.items() if count < len(nodes)}
    if not scarce:
        return f"needs {shape.nodes} nodes, and the cluster has {len(nodes)}"
    rarest = min(scarce, key=scarce.__getitem__)
    need, count = (
        (rarest, scarce[rarest]) if scarce[rarest] < shape.nodes else (" and ".join(scarce), len(capable))
    )
    return f"needs {need}{_on_each(shape)}: {count} of {counted(len(nodes), 'node')} have that"


def _step_waits(placer: Placer, step: LiveStep, now: float) -> str:
    job, floor = step.job, placer.floor
    if unfinished := [job.steps[name] for name in step.spec.after if not job.steps[name].record.succeeded]:
        first = unfinished[0].record
        return f"comes after step {unfinished[0].spec.name}: {first.count(State.SUCCEEDED)} of {first.size} tasks are done"
    if step.throttled:
        return f"is held by its limit of {counted(step.open_attempts, 'task')} at once"
    if job.record.dispatcher in placer.engines:
        return f"waits in the queue of {job.record.dispatcher}"

    shape = step.shape(next((task for task in step.tasks.values() if task.wants_attempt), None))
    if reason := impossible(floor, shape, now):
        return reason
    if len(usable := floor.usable(shape, now)) < shape.nodes:
        return _unusable(floor, shape, now)

    user = job.record.owner.name
    lines = placer.queue.lines().get(user, [])
    if any(placer.over_cap(user, line.shape) for line in lines):
        return (
            f"waits for its owner's cap: {placer.shares.slots[user]} of {placer.user_slots} slots are in use"
        )
    line = next((line for line in lines if line.shape == shape), Line(user, shape))
    return _busy(placer, line, step, usable, now)


def _unusable(floor: Floor, shape: Shape, now: float) -> str:
    capable = floor.capable(shape, now)
    obstacles = Counter(
        floor.roster.obstacle(node, now, shape.dispatcher)
        or (None if floor.in_window(node, shape, now) else "too near the end of its hours")
        for node in capable
    )
    listed = ", ".join(f"{count} {obstacle}" for obstacle, count in obstacles.most_common() if obstacle)
    available = f"{obstacles[None]} of the {len(capable)} that could run it are available"
    return f"needs {counted(shape.nodes, 'node')}: {available} ({listed})"


def _busy(placer: Placer, line: Line, step: LiveStep, usable: list[Node], now: float) -> str:
    shape, reservations = line.shape, placer.reservations
    free = [node for node in usable if placer.floor.free(node).holds(shape.room)]
    need = " and ".join(_amounts(shape.room))
    sentence = f"needs {need} free{_on_each(shape)}: {len(free)} of {counted(len(usable), 'suitable node')} have that now"
    blocking = [other for node in free if (other := reservations.in_the_way(line, node, now))]
    if blocking and (front := blocking[0].front()):
        sentence += f", with {len(blocking)} reserved for job {front.step.job.record.id}"

    turn = (-step.job.spec.priority, step.job.record.id)
    earlier = {entry.step.job for entry in line.entries if entry.turn[:2] < turn and not entry.stale}
    if earlier:
        sentence += f"; {counted(len(earlier), 'job')} of the same owner will go first"
    elif line in reservations.held:
        start = reservations.start(line, now)
        sentence += f"; it has reserved {', '.join(reservations.held[line].nodes)}"
        sentence += f" and should start within {format_duration(start - now)}" if start < math.inf else ""
    elif others := len(placer.queue.lines().keys() - {line.user}):
        sentence += f"; it takes turns with {counted(others, 'other user')}"
    return sentence


def _amounts(room: Room) -> dict[str, Room]:
    amounts = {counted(room.slots, "slot"): Room(slots=room.slots)}
    if room.memory:
        amounts[f"{format_size(room.memory)} of memory"] = Room(memory=room.memory)
    if room.gpus:
        amounts[counted(room.gpus, "GPU")] = Room(gpus=room.gpus)
    return amounts


def _on_each(shape: Shape) -> str:
    return f" on each of {shape.nodes} nodes" if shape.nodes > 1 else ""
