"""A checked inventory, with what is known of the live cluster: all that the manual is written from."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from controlplane.manual.discretion import Discretion
from controlplane.manual.images import Catalogue, Wanted
from controlplane.manual.state import Seen, State
from controlplane.model.errors import BadInput
from controlplane.model.settings import HeadSettings, parse_settings
from controlplane.model.units import counted
from controlplane.provision.head_items import documented
from controlplane.provision.image_definition import Definition
from controlplane.provision.inventory import check, members_of
from controlplane.provision.inventory_readers import plain
from controlplane.provision.inventory_variables import VARIABLES
from controlplane.provision.plan import make_plan

# What `reading.read_host` adds to a host's variables.
HAS_BMC, VAULTED = "has_bmc", "vaulted"


@dataclass(frozen=True, kw_only=True)
class Node:
    """Its texts are fit to be shown."""

    name: str
    address: str
    mac: str
    kind: str  # how it boots, or `ssh`
    canary: bool
    slurm: bool
    has_bmc: bool
    slots: int | None
    labels: dict[str, str]
    hours: str
    comment: str
    wanted: Wanted | None  # none, if it keeps its own system
    seen: Seen | None

    @property
    def is_current(self) -> bool:
        return bool(self.wanted and self.seen and self.wanted.is_met_by(self.seen.image))

    @property
    def is_behind(self) -> bool:
        return bool(self.wanted and self.seen) and not self.is_current


class Site:
    def __init__(self, hosts: Mapping[str, Mapping[str, Any]], groups: Mapping[str, Sequence[str]]) -> None:
        if not hosts:
            raise BadInput("the inventory has no machines; describe yours in it, or start the lab")
        if mistakes := check(hosts, groups):
            lines = "".join(f"\n  {mistake}" for mistake in mistakes)
            raise BadInput(f"the inventory has {counted(len(mistakes), 'mistake')}:{lines}")
        self.hosts, self.groups = {plain(name): hosts[name] for name in hosts}, plain(groups)
        self.plan = make_plan(self.hosts, self.groups, look_up=False)
        self.name: str = self.plan["cluster"]["name"]
        self.settings = parse_settings(HeadSettings, self.plan["head_settings"])
        self.discreet = Discretion(text for host in hosts.values() for text in host.get(VAULTED, ()))

    def value(self, variable: str, default: Any = None, host: str | None = None) -> Any:
        """A variable in its plain form, by default the head's."""
        given = self.hosts[host or self.plan["head"]]
        return VARIABLES[variable](given[variable]) if variable in given else default

    def is_that_of(self, state: State) -> bool:
        return (state.cluster, state.head) == (self.name, self.plan["head"])


class Overview:
    """The inventory's machines, each beside what was last seen of it."""

    def __init__(self, site: Site, state: State | None) -> None:
        self.site, self.state = site, state
        self.images = Catalogue(state)
        self.head = self._node(site.plan["head"])
        workers = {*site.groups.get("compute", ()), *site.groups.get("ssh", ())}
        names = sorted((name for name in members_of(site.groups) if name in workers), key=naturally)
        self.nodes = [self._node(name) for name in names]
        self.machines = [self.head, *(node for node in self.nodes if node.name != self.head.name)]

    @cached_property
    def imaged(self) -> list[Node]:
        return [node for node in self.nodes if node.wanted and node.name != self.head.name]

    @cached_property
    def wanted(self) -> dict[Wanted, list[Node]]:
        """The nodes of each image, the commonest image first."""
        counts = Counter(node.wanted for node in self.imaged if node.wanted)
        return {
            image: [node for node in self.imaged if node.wanted == image] for image, _ in counts.most_common()
        }

    @cached_property
    def definitions(self) -> list[Definition]:
        """Those of the wanted images, and of their ancestors."""
        named = (node.wanted.definition for node in self.machines if node.wanted and node.wanted.definition)
        return list({step.name: step for definition in named for step in definition.lineage()}.values())

    def running(self, image: str) -> list[Node]:
        return [node for node in self.machines if node.seen and node.seen.image == image]

    def falling_back_to(self, image: str) -> list[Node]:
        return [node for node in self.machines if node.seen and node.seen.previous == image]

    def _node(self, name: str) -> Node:
        site, shown = self.site, self.site.discreet
        machine = site.plan["machines"].get(name, {"boot": "ssh", "image": None})
        seen = self.state.machines.get(name) if self.state else None
        items = documented(site.value("muster_head_items", [])) if name == site.plan["head"] else []
        packages = tuple(item.name for item in items if item.kind == "package")
        return Node(
            name=name,
            address=shown(site.plan["addresses"][name]),
            mac=shown(site.value("muster_mac", host=name)),
            kind=machine["boot"],
            canary=name in site.groups.get("canary", ()),
            slurm=name in site.groups.get("slurm", ()),
            has_bmc=bool(site.hosts[name].get(HAS_BMC)),
            slots=site.value("muster_slots", seen.slots if seen else None, name),
            labels={key: shown(text) for key, text in sorted(site.value("muster_labels", {}, name).items())},
            hours=shown(site.value("muster_hours", host=name)),
            comment=shown(site.value("muster_comment", host=name)),
            wanted=self.images.wanted(machine["image"], packages) if machine["image"] else None,
            seen=seen,
        )


def naturally(name: str) -> list[str | int]:
    """n2 before n10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split("([0-9]{1,18})", name))]
