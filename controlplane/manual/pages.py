"""Writes the manual. The same input gives the same bytes."""

import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import jinja2

from controlplane.manual import head
from controlplane.manual.discretion import HIDDEN
from controlplane.manual.drawing import draw
from controlplane.manual.site import Node, Overview, Site
from controlplane.manual.state import STATE, State
from controlplane.model import backups
from controlplane.model.units import counted, format_duration, format_size
from controlplane.provision.head_items import documented
from controlplane.provision.progress import folded

PAGES = {
    "0th-node.html": "The head",
    "cluster-imaging.html": "Images",
    "index.html": "The nodes",
    "users.html": "Running jobs",
}
KINDS = {
    "disk": "On disk",
    "diskless": "Diskless",
    "adopted": "Adopted",
    "ssh": "By SSH",
}


def sites_copy(site: Site, state: State | None) -> dict[str, str]:
    """The pages, and the state from which `muster docs` can write them again."""
    return render(site, state) | ({STATE: state.filtered(site.discreet).encoded()} if state else {})


def render(site: Site, state: State | None) -> dict[str, str]:
    """Each page's text, by its file's name."""
    cluster = Overview(site, state)
    zone = ZoneInfo(site.settings.time_zone)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("controlplane.manual"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "counted": counted,
        "discreet": site.discreet,
        "duration": format_duration,
        "folded": _folded,
        "moment": lambda at: f"{datetime.fromtimestamp(at, UTC).astimezone(zone):%Y-%m-%d %H:%M %Z}",
        "quoted": shlex.quote,
        "size": format_size,
    }
    context = {
        "pages": PAGES,
        "kinds": KINDS,
        "hidden": HIDDEN,
        "site": site,
        "plan": site.plan,
        "settings": site.settings,
        "state": state,
        "cluster": cluster,
        "head": cluster.head,
        "nodes": cluster.nodes,
        "drawing": draw(cluster.nodes),
        "items": documented(site.value("muster_head_items", [])),
        "services": list(head.services(site)),
        "manual_place": head.manual_place(site),
        "backups": backups,
        "labels": _labels(cluster.nodes),
    }
    return {name: templates.get_template(f"{name}.j2").render(context, page=name) for name in PAGES}


def _folded(nodes: Iterable[Node]) -> str:
    return folded([node.name for node in nodes])


def _labels(nodes: Iterable[Node]) -> dict[str, dict[str, list[Node]]]:
    """The nodes that have each value of each label."""
    found: dict[str, dict[str, list[Node]]] = {}
    for node in nodes:
        for key, value in node.labels.items():
            if value != HIDDEN:
                found.setdefault(key, {}).setdefault(value, []).append(node)
    return dict(sorted(found.items()))
