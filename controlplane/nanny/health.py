"""Checks that drain this node while they fail."""

import asyncio
import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from controlplane.model.settings import NannySettings
from controlplane.model.units import format_duration, format_size
from controlplane.system.files import complaint, trouble
from controlplane.system.mounts import mount_points

SCRIPT_TIME = 20.0
GLANCE = 0.5  # how often to look for what is on its way
BUSY = 75


async def check(settings: NannySettings, skew: float) -> dict[str, str]:
    """The problems, by check."""
    scripts = sorted(path for path in Path(settings.health_scripts).glob("[!.]*") if _executable(path))
    found = {
        "scratch": scratch_problem(settings),
        "disk": await asyncio.to_thread(_disk_problem, Path(settings.state)),
        "clock": _clock_problem(skew, settings.max_skew),
        "roles": _roles_problem(settings),
        "mounts": await _mounts_problem(settings),
    }
    found |= zip(
        [path.name for path in scripts], await asyncio.gather(*map(_script_problem, scripts)), strict=True
    )
    return {name: problem for name, problem in found.items() if problem}


async def rest(settings: NannySettings, problems: dict[str, str]) -> None:
    """Until the next check, which comes early when a mount or a role that was missing arrives."""
    deadline = time.monotonic() + settings.health_every
    absent = {path for path in settings.mounts if _absence(path) in problems.get("mounts", "").split("; ")}
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(left, GLANCE) if absent or "roles" in problems else left)
        if (absent and absent & mount_points().keys()) or _roles_problem(settings) != problems.get("roles"):
            return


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


def _roles_problem(settings: NannySettings) -> str | None:
    delivered = []
    with suppress(OSError):
        delivered = Path(settings.delivered).read_text(errors="replace").split()
    awaited = ", ".join(role for role in settings.awaits if role not in delivered)
    return f"it is waiting for muster_node_roles ({awaited}); run site.yml" if awaited else None


async def _mounts_problem(settings: NannySettings) -> str | None:
    if not settings.mounts:
        return None
    mounted = mount_points()
    asked = await asyncio.gather(
        *(_ask_server(path, settings) for path in settings.mounts if path in mounted)
    )
    absent = [_absence(path) for path in settings.mounts if path not in mounted]
    return "; ".join(filter(None, [*absent, *asked]))


def _absence(path: str) -> str:
    return f"{path} is not mounted"


async def _ask_server(path: str, settings: NannySettings) -> str | None:
    """statfs reaches the server, and needs no right to any file. A process asks, so the nanny cannot hang.

    One that cannot even be killed keeps its lock, and no second one joins it, even after a restart.
    """
    lock = Path(settings.state, f"probe{path.replace('/', '-')}"[:200])
    command = ["flock", "--nonblock", f"--conflict-exit-code={BUSY}", "--no-fork", str(lock)]
    try:
        status, output = await _run([*command, "stat", "--file-system", path], settings.mount_timeout)
    except OSError as error:
        return f"{path} cannot be checked: {trouble(error)}"
    if status in (None, BUSY):
        return f"{path} hangs: it gave no answer within {format_duration(settings.mount_timeout)}"
    return f"{path} is broken: {complaint(output)}" if status else None


def _executable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK) and not path.name.endswith("~")


async def _script_problem(script: Path) -> str | None:
    try:
        status, output = await _run([str(script)], SCRIPT_TIME)
    except OSError as error:
        return trouble(error)
    if status is None:
        return f"gave no answer within {format_duration(SCRIPT_TIME)}"
    return (complaint(output) or f"exited with status {status}") if status else None


async def _run(command: list[str], seconds: float) -> tuple[int | None, bytes]:
    """Its status and output. With no status it was too slow, and is killed but not waited for."""
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), seconds)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return None, b""
    return process.returncode, output
