"""Why a job waits, in a sentence."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

from controlplane.model.nodes import Liveness
from controlplane.model.records import State
from controlplane.model.units import counted, format_duration, format_size
from controlplane.roster.criteria import BUILT_IN_KEYS
from controlplane.scheduler.floor import Floor, Suits, capacity
from controlplane.scheduler.placement import Placer
from controlplane.scheduler.queue import Line, Lines, Turn, turn_of
from controlplane.scheduler.work import LiveJob, LiveStep, Room, Shape

MAX_LISTED = 5


def why(placer: Placer, job: LiveJob, now: float) -> str:
    """What follows "Job 7"."""
    running, waiting = job.record.count(State.RUNNING), job.record.count(State.WAITING)
    if job.record.cancelled:
        return f"is cancelled, and waits for {counted(running + waiting, 'task')} to end"
    if (hold := job.record.hold) and waiting:
        job_id = job.record.id
        choice = f"an admin can `muster release {job_id}` to run what waits, or `muster cancel {job_id}`"
        return f"is held since the head was restored from a backup: {hold.reason}; {choice}"
    if job.awaited:
        others = [str(other) for other in sorted({dependency.job for dependency in job.awaited})]
        return f"waits for {'jobs' if others[1:] else 'job'} {_listed(others)} to finish"
    if not waiting and (silent := _silent_nodes(placer.floor, job)):
        return f"has {counted(running, 'task')} running, but the head hears nothing from {_listed(silent)}"
    if not waiting:
        return f"waits for nothing: {counted(running, 'task')} {_be(running)} running"
    steps = [step for step in job.steps.values() if step.record.count(State.WAITING)]
    step = next((step for step in steps if step.record.ready_at is not None), steps[0])
    cause = _step_waits(placer, step, now)
    subject = f"step {step.spec.name}" if len(job.steps) > 1 else "the next"
    if running:
        return f"has {counted(running, 'task')} running and {waiting} waiting; {subject} {cause}"
    return f"waits, as {subject} {cause}" if len(job.steps) > 1 else cause


def impossible(floor: Floor, shape: Shape, now: float) -> str | None:
    """Why no known node could ever run it, if none could."""
    if len(capable := list(islice(floor.capable(shape, now), shape.nodes))) >= shape.nodes:
        return None
    nodes = [
        node
        for node in floor.roster.nodes.values()
        if floor.roster.serves(node, shape.dispatcher, shape.passes)
    ]
    if not nodes:
        return f"needs a node, and the {shape.dispatcher} dispatcher knows none"
    if len(nodes) < shape.nodes:
        return f"needs {shape.nodes} nodes, and the cluster has {len(nodes)}"
    needs = {
        str(criterion): sum(map(criterion.holds, nodes)) for criterion in sorted(shape.criteria, key=str)
    }
    for words, room in _amounts(shape.room).items():
        needs[words] = sum(capacity(node).holds(room) for node in nodes)
    if shape.time:
        long_enough = sum(floor.ever_in_window(node, shape, now) for node in nodes)
        needs[f"more than {format_duration(shape.time)} of unbroken working hours"] = long_enough
    rarest = min(needs, key=needs.__getitem__)
    if needs[rarest] < shape.nodes:
        sentence = f"needs {rarest}{_on_each(shape)}: {_have(needs[rarest], len(nodes), 'node')} that"
        key = next((criterion.key for criterion in shape.criteria if str(criterion) == rarest), None)
        near = key and _meant_key(key, (label for node in nodes for label in node.profile.labels))
        return f"{sentence}, and {key} may be a misspelling of {near}" if near else sentence
    scarce = _listed([need for need, count in needs.items() if count < len(nodes)])
    return f"needs {scarce}{_on_each(shape)}: {_have(len(capable), len(nodes), 'node')} all of that"


def _silent_nodes(floor: Floor, job: LiveJob) -> list[str]:
    attempts = filter(None, (task.record.open_attempt for task in job.tasks))
    nodes = filter(
        None, map(floor.roster.nodes.get, {name for attempt in attempts for name in attempt.nodes})
    )
    return sorted(node.name for node in nodes if node.state in (Liveness.SUSPECT, Liveness.LOST))


def _meant_key(key: str, labels: Iterable[str]) -> str | None:
    """Any word may be a label, so a misspelt key is no error. This is the known one that it resembles."""
    known = {*BUILT_IN_KEYS, *map(str.lower, labels)}
    return None if key in known else next(iter(get_close_matches(key, known, n=1, cutoff=0.75)), None)


def _step_waits(placer: Placer, step: LiveStep, now: float) -> str:
    job, floor = step.job, placer.floor
    if unfinished := [job.steps[name] for name in step.spec.after if not job.steps[name].record.succeeded]:
        name, record = unfinished[0].spec.name, unfinished[0].record
        done = _have(record.count(State.SUCCEEDED), record.size, "task")
        return f"comes after step {name}, where {done} succeeded"
    task = next((task for task in step.tasks.values() if task.wants_attempt), None)
    if step.throttled and (task or step.has_unopened):
        return f"is held by its limit of {counted(step.spec.throttle or 0, 'task')} at once"
    if job.record.dispatcher in placer.engines:
        return f"waits in the queue of {job.record.dispatcher}"

    shape, turn, user = step.shape(task), turn_of(step, task), job.record.owner.name
    if reason := impossible(floor, shape, now):
        return reason
    if not (suits := floor.suitability(shape, now)):
        return _unavailable(floor, shape, now)
    lines = placer.queue.to_place.get(user, Lines()).by_shape
    line = lines.get(shape, Line(user, shape))
    return _capped(placer, line, list(lines.values()), turn, now) or _busy(placer, line, turn, suits, now)


def _unavailable(floor: Floor, shape: Shape, now: float) -> str:
    capable = sorted(floor.capable(shape, now), key=lambda node: node.name)
    obstacles = Counter(
        floor.roster.obstacle(node, now, shape.dispatcher, shape.passes)
        or (None if floor.in_window(node, shape, now) else "too near the end of its hours")
        for node in capable
    )
    available = obstacles.pop(None, 0)
    if len(capable) == 1:
        return f"needs 1 node, and the only one that could run it is {next(iter(obstacles))}"
    listed = ", ".join(
        f"{count} {obstacle}" if count == 1 else f"{count} {obstacle}".replace(" its ", " their ")
        for obstacle, count in obstacles.most_common()
    )
    some = f"{available} of the {len(capable)} that could run it {_be(available)} available"
    return f"needs {counted(shape.nodes, 'node')}: {some} ({listed})"


def _capped(placer: Placer, line: Line, own: Sequence[Line], turn: Turn, now: float) -> str | None:
    if not placer.user_slots:
        return None
    in_use = placer.shares.slots[line.user]
    cap = f"its owner's cap of {counted(placer.user_slots, 'slot')}, with {in_use} in use"
    if placer.over_cap(line.user, line.shape):
        return f"needs {counted(line.shape.slots, 'slot')}, and is held by {cap}"
    held_up = (
        placer.over_cap(line.user, other.shape) and placer.floor.suitability(other.shape, now)
        for other in own
        if (front := other.front()) and front.turn < turn
    )
    if any(held_up) or placer.yields_cap(line, now):
        return f"is held by {cap} and the rest kept for a task that goes first"
    return None


def _busy(placer: Placer, line: Line, turn: Turn, suits: Suits, now: float) -> str:
    shape, floor, reservations = line.shape, placer.floor, placer.reservations
    suitable = list(filter(suits, floor.roster.nodes.values()))
    free = {node.name for node in suitable if floor.free(node).holds(shape.room)}
    need = f"{_listed(list(_amounts(shape.room)))} free{_on_each(shape)}"
    sentence = f"needs {need}: {_have(len(free), len(suitable), 'suitable node')} that now"
    blocking = [other.front() for other in reservations.in_the_way(line, free, now).values()]
    if jobs := sorted({front.step.job.record.id for front in blocking if front}):
        whose = f"{'jobs' if jobs[1:] else 'job'} {_listed([str(job) for job in jobs])}"
        sentence += f", but {len(blocking)} {_be(len(blocking))} reserved for {whose}"

    if earlier := {
        entry.step.job for entry in line.entries if entry.turn[:2] < turn[:2] and line.holds(entry)
    }:
        return f"{sentence}; {counted(len(earlier), 'job')} of the same owner will go first"
    if line in reservations.held:
        sentence += f"; it has reserved {_listed(sorted(reservations.held[line].nodes))}"
        wait = reservations.start(line, now) - now
        return sentence + (
            f", and should start within {format_duration(wait)}" if 0 < wait < math.inf else ""
        )
    if others := len(placer.queue.to_place.keys() - {line.user}):
        return f"{sentence}; it takes turns with {counted(others, 'other user')}"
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


def _have(count: int, total: int, noun: str) -> str:
    return f"{count} of {counted(total, noun)} {'has' if 1 in (count, total) else 'have'}"


def _be(count: int) -> str:
    return "is" if count == 1 else "are"


def _listed(words: Sequence[str]) -> str:
    if len(words) > MAX_LISTED:
        words = [*words[:MAX_LISTED], f"{len(words) - MAX_LISTED} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]
