"""The two daemons' settings. Each reads a JSON file, which a role or `muster local` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from controlplane.model.errors import BadInput, suggest
from controlplane.model.jobs import AbsolutePath
from controlplane.model.nodes import NODE_NAME
from controlplane.model.site import HEAD_SOCKET, Site
from controlplane.model.units import parse_duration, parse_size

Port = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=1)]
# These mark the fields that are typed with a unit.
Duration = Annotated[float, Meta(gt=0, title="duration")]
Size = Annotated[int, Meta(ge=0, title="size")]
_PARSERS = {
    Duration: parse_duration,
    Duration | None: parse_duration,
    Size: parse_size,
    Size | None: parse_size,
}


class SshHost(Struct, frozen=True, forbid_unknown_fields=True):
    """A machine with no nanny."""

    name: Annotated[str, Meta(pattern=rf"\A{NODE_NAME}\Z")]
    host: str
    port: Port | None = None
    slots: Count | None = None
    labels: dict[str, str] = {}
    comment: str = ""
    hours: str = ""


class HeadSettings(Struct, frozen=True, kw_only=True):
    """docs/settings.md explains each."""

    cluster: str = "muster"
    state: str = "/var/lib/muster/head"
    identity: str = "/var/lib/muster/identity/head"
    authority: str = "/var/lib/muster/ca"
    members: tuple[str, ...] | None = None
    socket: str = HEAD_SOCKET
    host: str = "127.0.0.1"
    port: Port = 7621
    metrics_port: Port | None = None
    admins: tuple[str, ...] = ()
    time_zone: str = "UTC"

    heartbeat: Duration = 5.0
    jitter: Annotated[float, Meta(ge=0, le=0.5)] = 0.2
    lease: Duration = 30.0
    planned_lease: Duration = 900.0
    liveness_quiet: Duration = 10.0
    liveness_latest: Duration = 60.0

    readers: tuple[str, ...] = Site().readers
    dispatcher: str = Site().dispatcher
    dispatchers: tuple[str, ...] = ()
    shared: tuple[AbsolutePath, ...] = ()
    in_place: bool = False

    policy: str = "least-loaded"
    status: str = "slots"
    default_time: Duration | None = None
    max_time: Duration | None = None
    user_slots: Count | None = None
    user_jobs: Count = 100_000
    half_life: Duration = 86400.0
    retries: Annotated[int, Meta(ge=0)] = 3
    kill_grace: Duration = 10.0
    stall_notice: Duration = 300.0
    quarantine_after: Count = 3
    checkpoint_generations: Count = 3
    checkpoint_budget: Size = 100 * 2**30
    spool_reserve: Size = 256 * 2**20
    retention: Duration = 30 * 86400.0

    ssh_key: str | None = None
    ssh_known_hosts: str = "/etc/ssh/ssh_known_hosts"
    ssh_login: str = "root"
    ssh_port: Port = 22
    ssh_hosts: tuple[SshHost, ...] = ()
    ssh_scratch: AbsolutePath = "/var/tmp"
    slurm_spool: AbsolutePath | None = None
    slurm_options: tuple[str, ...] = ()
    poll: Duration = 2.0

    yacs_port: Port | None = None
    yacs_user: str = "nobody"
    yacs_max_duration: Duration = 600.0
    yacs_max_tasks: Count = 10_000

    def __post_init__(self) -> None:
        if self.lease < 2 * self.heartbeat:
            raise ValueError("lease must be at least twice heartbeat, or one late heartbeat ends it")
        if self.planned_lease < self.lease:
            raise ValueError("planned_lease must not be shorter than lease")
        if self.default_time and self.max_time and self.default_time > self.max_time:
            raise ValueError("default_time must not exceed max_time")
        try:
            ZoneInfo(self.time_zone)
        except (LookupError, OSError, ValueError):
            raise ValueError(f"time_zone {self.time_zone!r} is not a name such as Europe/Berlin") from None


class NannySettings(Struct, frozen=True, kw_only=True):
    """The node's name is not here: its certificate says it."""

    head_host: str
    head_port: Port = 7621
    state: str = "/var/lib/muster/nanny"
    identity: str = "/var/lib/muster/identity/node"
    host: str = "127.0.0.1"
    port: Port = 0
    slots: Count | None = None
    memory: Size | None = None
    gpus: tuple[str, ...] | None = None
    labels: dict[str, str] = {}
    comment: str = ""
    hours: str = ""
    nice: Annotated[int, Meta(ge=0, le=19)] = 0
    cache: Size = 10 * 2**30
    keep_undeclared: Duration = 3 * 86400.0

    health_every: Duration = 30.0
    health_scripts: str = "/etc/muster/health.d"
    min_scratch: Size = 64 * 2**20
    max_skew: Duration = 30.0
    mounts: tuple[AbsolutePath, ...] = ()
    mount_timeout: Duration = 20.0
    awaits: tuple[str, ...] = ()
    delivered: str = "/etc/muster/delivered"


Settings = TypeVar("Settings", HeadSettings, NannySettings)


def parse_settings(kind: type[Settings], typed: Mapping[str, Any]) -> Settings:
    """Settings from values as people type them: `30s`, `4G`, `off`."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    values = {}
    for key, value in typed.items():
        if key not in fields:
            raise BadInput(f"there is no setting {key!r}; {suggest(key, fields)}")
        # YAML reads a bare `off` as false.
        if fields[key].default is None and str(value).lower() in ("off", "false", "none"):
            continue
        if isinstance(value, str):
            value = _split(key, value, fields[key].type)
        parse = _PARSERS.get(fields[key].type)
        try:
            values[key] = parse(str(value)) if parse else value
        except BadInput as error:
            raise BadInput(f"setting {key}: {error}") from None
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"bad setting: {str(error).replace('$.', '')}") from None


def _split(key: str, typed: str, kind: Any) -> Any:
    """`a,b` for a list, and `a=1,b=2` for a mapping."""
    shapes = {get_origin(each) for each in (kind, *get_args(kind))}
    items = [item.strip() for item in typed.split(",") if item.strip()]
    if dict not in shapes:
        return items if tuple in shapes else typed
    if wrong := [item for item in items if "=" not in item]:
        raise BadInput(f"setting {key}: {wrong[0]!r} is not NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}


def read_settings(kind: type[Settings], path: Path) -> Settings:
    try:
        return parse_settings(kind, msgspec.json.decode(path.read_text("utf-8-sig"), type=dict))
    except (OSError, ValueError, msgspec.DecodeError, BadInput) as error:
        raise BadInput(f"{path}: {error}") from None
