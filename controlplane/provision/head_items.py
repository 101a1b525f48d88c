"""The 0th-node items: what the head has beyond the common image. One list is applied, and documented."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from controlplane.provision.inventory_readers import (
    Reader,
    Wrong,
    each,
    line,
    list_of,
    mapping,
    matching,
    plain_name,
    record,
)

KINDS = ("package", "file", "role", "service")  # in the order in which they are applied


class Item(NamedTuple):
    """All that may be shown of one. A file's contents may be secret, and are not here."""

    kind: str
    name: str
    why: str


def documented(items: Iterable[Mapping[str, Any]]) -> list[Item]:
    """From the checked value of `muster_head_items`."""
    return [Item(kind, item[kind], item["why"]) for item in items for kind in KINDS if kind in item]


def read_items(value: object) -> list[dict[str, Any]]:
    given = list_of(lambda item: item)(value)
    items = each((f"item {number}", _item, item) for number, item in enumerate(given, 1))
    counts = Counter(f"the {item.kind} {item.name}" for item in documented(items))
    if twice := [f"{item} is listed twice; keep one" for item, count in counts.items() if count > 1]:
        raise Wrong(*twice)
    return items


def _contents(value: object) -> str:
    """They may be secret, so no complaint quotes them."""
    if not isinstance(value, str):
        raise Wrong("it is not text; quote it, or write it as a block after `|`")
    return "".join(value)


_ITEM: dict[str, Reader] = {
    "package": matching(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", "a Debian package", "give one name an item"),
    "file": matching(r"(/[^/\x00-\x1f]+)+", "a file's full path", "write it as in /etc/motd"),
    "role": plain_name,
    "service": matching(r"\w[\w:.@-]*", "a systemd unit", "copy it from `systemctl list-unit-files`"),
    "why": matching(r"[^\x00]{1,1024}", "a short note", "say why the head has this"),
}
_FILE: dict[str, Reader] = {
    "content": _contents,
    "source": line,
    "mode": matching("0?[0-7]{3}", "a file's mode", 'write it as in "0644"'),
    "owner": plain_name,
    "group": plain_name,
}


def _item(value: object) -> dict[str, Any]:
    item = record(_ITEM | _FILE if "file" in mapping(value) else _ITEM, value, needed=("why",))
    if sum(kind in item for kind in KINDS) != 1:
        raise Wrong(f"an item is one thing; give it exactly one of {', '.join(KINDS)}")
    if "file" in item and ("content" in item) == ("source" in item):
        raise Wrong("a file needs its contents; give either content or source")
    if _is_for_network(item.get("file", "")) and "mode" not in item:
        raise Wrong('programs other than root\'s read this file; give it a mode, such as "0644"')
    return item


def _is_for_network(path: str) -> bool:
    return path == "/etc/resolv.conf" or path.startswith("/etc/systemd/network/")


def by_kind(items: Iterable[Mapping[str, Any]], site: Path) -> dict[str, Any]:
    """For the role that applies them. `network` has the files without which nobody could reach the head."""
    listed = list(items)
    files = {item["file"]: _file(item, site) for item in listed if "file" in item}
    network = {
        path: file["content"] if "content" in file else Path(file["source"]).read_text("utf-8-sig")
        for path, file in files.items()
        if _is_for_network(path) and int(file["mode"], 8) & 0o004
    }
    names = {kind: [item[kind] for item in listed if kind in item] for kind in KINDS}
    return names | {"file": files, "network": network}


def _file(item: Mapping[str, Any], site: Path) -> dict[str, Any]:
    """It may hold a secret, so only its owner can read it unless it says otherwise."""
    source = {"source": str(site / item["source"])} if "source" in item else {}
    return {"mode": "0600", **item, **source}
