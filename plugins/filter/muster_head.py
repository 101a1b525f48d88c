"""Filters for the head's own roles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from controlplane.provision.head_items import by_kind, read_items


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"muster_item_kinds": lambda items, site: by_kind(read_items(items), Path(site))}
