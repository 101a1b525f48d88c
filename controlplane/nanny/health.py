"""Checks that drain this node while they fail."""

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from controlplane.model.settings import NannySettings
from controlplane.model.units import format_duration, format_size
from controlplane.system.files import complaint, trouble

SCRIPT_TIME = 20.0


async def check(settings: NannySettings, skew: float) -> dict[str, str]:
    """The problems, by check."""
    scripts = sorted(path for path in Path(settings.health_scripts).glob("[!.]*") if _executable(path))
    found = {
        "scratch": scratch_problem(settings),
        "disk": await asyncio.to_thread(_disk_problem, Path(settings.state)),
        "clock": _clock_problem(skew, settings.max_skew),
    }
    found |= zip(
        [path.name for path in scripts], await asyncio.gather(*map(_script_problem, scripts)), strict=True
    )
    return {name: problem for name, problem in found.items() if problem}


def scratch_problem(settings: NannySettings) -> str | None:
    free = shutil.disk_usage(settings.state).free
    if free >= settings.min_scratch:
        return None
    return f"{format_size(free)} is free, and min_scratch is {format_size(settings.min_scratch)}"


def _disk_problem(state: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=state, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        return f"cannot write in {state}: {error.strerror}"
    return None


def _clock_problem(skew: float, limit: float) -> str | None:
    if abs(skew) <= limit:
        return None
    return f"clock skew: it is {format_duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} the head"


def _executable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK) and not path.name.endswith("~")


async def _script_problem(script: Path) -> str | None:
    try:
        process = await asyncio.create_subprocess_exec(
            script,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return trouble(error)
    try:
        output, _ = await asyncio.wait_for(process.communicate(), SCRIPT_TIME)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return f"gave no answer within {format_duration(SCRIPT_TIME)}"
    return (complaint(output) or f"exited with status {process.returncode}") if process.returncode else None
