"""From a unit's folder to a Job that takes files from nowhere else, and delivers where the feeder says."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from controlplane.jobspec import Context, Source, read_job, yamltree
from controlplane.jobspec.keys import KEYS, items, spelt_alike, text
from controlplane.jobspec.reading import Misread, Typed, at
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job, literal
from controlplane.model.site import Site
from controlplane.model.units import format_size

JOB_FILE = "job.yml"
MAX_JOB_FILE = 2**20
MAX_TASKS = 10_000
# These would reach beyond the unit: to the user's files, other jobs or place in the queue.
NOT_FOR_A_UNIT = ("in_place", "after", "priority", "dispatcher")


def read_unit(folder: Path, name: str, results: Path, env: Mapping[str, str]) -> Job:
    """`env` is all that its tasks inherit."""
    folder = folder.resolve()
    # Before it is read as a job: that already looks for its inputs, and tells what it finds near them.
    _check_keys(_parse(folder / JOB_FILE), top=True)
    context = Context(folder=folder, env=env, site=Site(readers=("yaml",)))
    job = read_job(JOB_FILE, context, {"name": name, "to": results}).job
    if (tasks := sum(step.size for step in job.steps)) > MAX_TASKS:
        raise BadInput(f"a unit may have {MAX_TASKS:,} tasks, not {tasks:,}; make several of it")
    for item in {item for step in job.steps for item in step.all_inputs()}:
        if not (item.path and Path(item.path).resolve().is_relative_to(folder)):
            raise BadInput(f"the input {item.name} links to outside the unit's folder; put a copy there")
    to = literal(str(results)) + "/${MUSTER_TASK}"
    return replace(job, steps=tuple(replace(step, to=to) for step in job.steps))


def _parse(file: Path) -> Typed:
    if not file.is_file():
        raise BadInput(f"there is no {JOB_FILE} at the top of the unit")
    with at(JOB_FILE):
        if file.stat().st_size > MAX_JOB_FILE:
            raise BadInput(
                f"a unit's job file may have {format_size(MAX_JOB_FILE)}; name inputs by their folder"
            )
        return yamltree.parse(Source(JOB_FILE, file, file.read_bytes()))


def _check_keys(typed: Typed, top: bool) -> None:
    """Of the job or of a step. Whatever has the wrong shape is left for the reader to refuse."""
    if not isinstance(typed.value, dict):
        return
    for key, given in spelt_alike(typed.value, {**KEYS, "steps": None}).items():
        if key in NOT_FOR_A_UNIT and (top or key != "after"):
            raise Misread(given.place, f"a unit may not set {key}; leave it out")
        if key in ("inputs", "common_inputs"):
            for item in items(given):
                path = text(item)
                if path.startswith(("/", "~", "catalog:")) or ".." in PurePosixPath(path).parts:
                    raise Misread(
                        item.place, f"{path[:200]!r} is outside the unit's folder; put a copy there"
                    )
        if key == "steps" and isinstance(given.value, dict):
            for step in given.value.values():
                _check_keys(step, top=False)
