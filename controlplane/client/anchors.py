"""The folders that delivery may rely on, and never makes anew."""

import os
from pathlib import Path
from string import Template

from controlplane.model.jobs import DISCARD, Job


def anchors(job: Job) -> tuple[str, ...]:
    """For each destination, the nearest folder that exists now."""
    templates = {
        text for step in job.steps for text in (step.to, step.stdout, step.stderr) if text != DISCARD
    }
    templates |= {output.to for step in job.steps for output in step.outputs or ()}
    paths = {Path(Template(text).safe_substitute()) for text in templates if text} | {Path(job.folder)}
    return tuple(sorted({str(next(filter(os.path.isdir, (path, *path.parents)))) for path in paths}))
