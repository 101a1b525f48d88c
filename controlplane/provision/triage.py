"""What site.yml has to do on which node."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from controlplane.machine.configure import digest_of
from controlplane.model.machines import Cluster, Description, Machine
from controlplane.provision.canaries import choose_canaries
from controlplane.provision.logins import login_fault
from controlplane.provision.plan import Plan
from controlplane.provision.survey import Survey


class Triage(TypedDict):
    groups: dict[str, str]  # the one that each node joins; none, if there is nothing to do on it
    needs: dict[str, list[str]]  # of those nodes, as the role muster_node takes them
    absent: dict[str, list[str]]  # imaged nodes that cannot be set up now, by the reason


def triage(
    surveys: Mapping[str, Survey | str],
    declared: Sequence[str],
    known: Sequence[Mapping[str, Any]],
    ledger: Mapping[str, Any],
    plan: Plan,
) -> Triage:
    """A node that was not reached has the error for its survey. `ledger` is from the module muster_ledger."""
    imaged, absent = set(plan["imaged"]), dict[str, list[str]]()
    never_installed = set(ledger.get("never_installed", ()))
    reached = {}
    for name, survey in surveys.items():
        if isinstance(survey, str):
            absent.setdefault(_why_unreached(survey, name in never_installed), []).append(name)
        elif survey["on_image"] or name not in imaged:
            reached[name] = survey
        else:
            absent.setdefault("they are running a system of their own", []).append(name)
    groups = {name: "muster_absent" for names in absent.values() for name in names}
    canaries = choose_canaries(list(reached), [name for name in declared if name not in groups], known, plan)

    common = msgspec.convert(plan["cluster"] | {"root_keys": ledger.get("root_keys", ())}, Cluster)
    extras = {*plan["node_roles"], *(node["name"] for node in plan["slurm_nodes"])}
    # The head may be refusing the identity of a node that it does not hear.
    heard = {view["name"] for view in known if view["state"] in ("up", "leaving")}
    needs = {}
    for name, survey in reached.items():
        wanted = Description(cluster=common, machine=msgspec.convert(plan["machines"][name], Machine))
        needed = [] if name in imaged or name == plan["head"] else ["runtime"]
        if (
            name not in imaged
            or name not in heard
            or not _is_settled(survey, wanted, ledger.get("authority"))
        ):
            needed.append("description")
        if name in extras or plan["makes_ssh_key"]:
            needed.append("extras")
        if needed or name in canaries:
            needs[name], groups[name] = needed, "muster_canaries" if name in canaries else "muster_others"
    return Triage(groups=groups, needs=needs, absent=absent)


def _why_unreached(error: str, never_installed: bool) -> str:
    if never_installed:
        return "they are not installed yet"
    return f"Ansible cannot log in ({fault})" if (fault := login_fault(error)) else "they are off"


def _is_settled(survey: Survey, wanted: Description, authority: str | None) -> bool:
    return (
        survey["applied"] == digest_of(wanted)
        and survey["authority"] == authority
        and survey["nanny"]
        and all(mount.path in survey["mounted"] for mount in wanted.machine.mounts)
    )
