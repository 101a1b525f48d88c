"""Where the live cluster differs from the inventory."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from controlplane.manual.difference import Difference
from controlplane.manual.site import Node, Overview, Site, naturally
from controlplane.manual.survey import Survey
from controlplane.model import machines
from controlplane.model.nodes import Liveness
from controlplane.model.views import NodeView
from controlplane.provision.head_items import by_kind, documented
from controlplane.provision.plan import Plan

NOTHING = "none"


def differences(site: Site, plan: Plan, survey: Survey, sources: Mapping[str, bytes]) -> list[Difference]:
    """`plan` has the addresses looked up, and `sources` has the contents of the items that name one."""
    cluster, views = Overview(site, survey.state), {view.name: view for view in survey.roster}
    head, known = plan["head"], {node.name for node in cluster.nodes}
    known |= {host.name for host in site.settings.ssh_hosts}
    found = [(head, *row) for row in (*_of_head(plan, survey), *_of_items(site, survey, sources))]
    for node in cluster.machines:
        if node.name in known:
            found += [(node.name, *row) for row in _of_node(plan, node, views.get(node.name))]
        found += [(node.name, *row) for row in _of_image(cluster, node)]
        found += [(node.name, *row) for row in _of_description(plan, survey, node.name)]
    strangers = (views.keys() - known) | (survey.machines.keys() - known - {head})
    found += [(name, "node", "absent", "known to the head") for name in sorted(strangers, key=naturally)]
    return [Difference(node, what, *map(site.discreet, sides)) for node, what, *sides in found]


Rows = Iterator[tuple[str, object, object]]


def _of_node(plan: Plan, node: Node, view: NodeView | None) -> Rows:
    if not (view and node.seen):
        yield "node", "present", "never heard from"
        return
    if view.state in (Liveness.LOST, Liveness.LEFT):
        yield "node", "present", view.state.value
    offered = plan["nanny_settings"].get(node.name) or next(
        host for host in plan["head_settings"]["ssh_hosts"] if host["name"] == node.name
    )
    pairs = {
        "address": (plan["addresses"][node.name], view.host),
        "slots": (offered.get("slots") or view.slots, view.slots),
        "hours": (offered.get("hours", ""), view.hours),
        "comment": (offered.get("comment", ""), view.comment),
    }
    labels = offered.get("labels", {})
    pairs |= {
        f"label {key}": (labels.get(key), view.labels.get(key)) for key in sorted({*labels, *view.labels})
    }
    for what, (wanted, live) in pairs.items():
        if wanted != live:
            yield what, wanted or NOTHING, live or NOTHING


def _of_image(cluster: Overview, node: Node) -> Rows:
    if node.wanted and node.seen and node.is_behind:
        if build := node.wanted.build:
            wanted = cluster.images.title(build.id) + ", rejected" * cluster.images.is_rejected(build.id)
        elif node is cluster.head and node.seen.image and not cluster.images.has(node.seen.image):
            return  # it came with its image, which may well be the wanted one
        else:
            wanted = f"{node.wanted.reference}, not yet on the head"
        yield "image", wanted, cluster.images.title(node.seen.image) if node.seen.image else NOTHING


def _of_description(plan: Plan, survey: Survey, name: str) -> Rows:
    """What the head would tell the machine at its next boot."""
    if name in plan["machines"] and name not in survey.machines:
        yield "description", "present", "missing"
    elif name in plan["machines"]:
        wanted = msgspec.convert(plan["machines"][name], machines.Machine)
        yield from _of_fields("description", wanted, survey.machines[name], ("boot", "mac", "image"))


def _of_head(plan: Plan, survey: Survey) -> Rows:
    wanted = msgspec.convert(plan["cluster"], machines.Cluster)
    wanted = msgspec.structs.replace(wanted, root_keys=wanted.root_keys or survey.cluster.root_keys)
    yield from _of_fields("cluster", wanted, survey.cluster, ("name", "head", "network", "gateway"))
    settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(plan["head_settings"]))
    for key in sorted({*settings, *survey.head_settings}):
        if settings.get(key) != survey.head_settings.get(key):
            yield f"setting {key}", _brief(settings.get(key)), _brief(survey.head_settings.get(key))


def _of_fields(what: str, wanted: Struct, stored: Struct, printable: tuple[str, ...]) -> Rows:
    """The others are long, or may hold secrets, as a mount's options do."""
    for field in wanted.__struct_fields__:
        ours, theirs = getattr(wanted, field), getattr(stored, field)
        if ours != theirs and field in printable:
            yield f"{what}: {field}", ours or NOTHING, theirs or NOTHING
        elif ours != theirs:
            yield f"{what}: {field}", "as declared", "different"


def _of_items(site: Site, survey: Survey, sources: Mapping[str, bytes]) -> Rows:
    declared = site.value("muster_head_items", [])
    files = by_kind(declared, Path())["file"]
    for given, item, found in zip(declared, documented(declared), survey.items, strict=True):
        what = f"{item.kind} {item.name}"
        wanted = {"package": "installed", "service": "active", "file": "present"}.get(item.kind)
        if found.get("state") != wanted:
            yield what, wanted, found["state"]
        elif item.kind == "file":
            contents = given["content"].encode() if "content" in given else sources[given["source"]]
            if hashlib.sha256(contents).hexdigest() != found["contents"]:
                yield f"{what}: contents", "as declared", "different"
            access = {"mode": f"{int(files[item.name]['mode'], 8):04o}"}
            for key, text in (access | {key: given.get(key, "root") for key in ("owner", "group")}).items():
                if text != found.get(key):
                    yield f"{what}: {key}", text, found.get(key, NOTHING)


def _brief(value: object) -> str:
    if value is None:
        return "the default"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text if len(text) <= 60 else f"{len(text)} characters"
