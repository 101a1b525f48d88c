"""Fixing a job's inputs at submission. This runs as the user, so it reads only what the user can."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from controlplane.model.errors import BadInput
from controlplane.model.jobs import Input, Job, Step
from controlplane.model.site import Site
from controlplane.system.files import complaint, fingerprint, pack_command, trouble

PIECE = 2**20


def fix_inputs(job: Job, site: Site, upload: Callable[[Iterable[bytes]], str]) -> Job:
    """What lies on shared storage gets a fingerprint. Of the rest, the head gets a snapshot."""
    fixed: dict[str, Input] = {}

    def fix(item: Input) -> Input:
        if item.path is None:
            return item
        if item.path not in fixed:
            fixed[item.path] = _fix(item, Path(item.path).resolve(), site, upload)
        return replace(fixed[item.path], name=item.name, copies=item.copies)

    def fix_step(step: Step) -> Step:
        parts = tuple(replace(part, inputs=tuple(map(fix, part.inputs))) for part in step.parts)
        return replace(step, inputs=tuple(map(fix, step.inputs)), parts=parts)

    return replace(job, steps=tuple(step if step.in_place else fix_step(step) for step in job.steps))


def _fix(item: Input, path: Path, site: Site, upload: Callable[[Iterable[bytes]], str]) -> Input:
    try:
        if not (path.is_file() or path.is_dir()):
            path.stat()
            raise BadInput(f"the input {item.path} is neither a file nor a folder")
        if site.shares(path):
            return replace(item, path=str(path), fingerprint=fingerprint(path))
    except OSError as error:
        raise BadInput(f"cannot read the input {trouble(error)}") from None
    return replace(item, bundle=upload(_bundle(path)))


def _bundle(path: Path) -> Iterator[bytes]:
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            pack_command(path), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as tar,
    ):
        assert tar.stdout
        while piece := tar.stdout.read(PIECE):
            yield piece
        # That includes a file that changed while it was read.
        if tar.wait():
            errors.seek(0)
            raise BadInput(f"cannot take a copy of the input {path}: {complaint(errors.read())}")
