"""What a node that boots is told while a change of the inventory has not passed the canaries."""

from msgspec import Struct
from msgspec.structs import replace

from controlplane.model.machines import Cluster, Description, Machine


class Proven(Struct, frozen=True):
    """The inventory as it was for these nodes before the change."""

    cluster: Cluster
    machines: dict[str, Machine]

    def instead_of(self, newest: Description) -> Description:
        """Only settings are held back. Who and where a machine is, and who may log in as root, never are."""
        old = Description(cluster=self.cluster, machine=self.machines[newest.machine.name])
        if _place(old) != _place(newest):
            return newest
        return Description(
            cluster=replace(newest.cluster, users=old.cluster.users, gateway=old.cluster.gateway),
            machine=replace(
                newest.machine,
                **{field: getattr(old.machine, field) for field in ("users", "mounts", "nanny", "roles")},
                kernel_options=old.machine.kernel_options,
                scratch=old.machine.scratch,
            ),
        )


def _place(description: Description) -> tuple[object, ...]:
    nanny = description.machine.nanny or {}
    return description.address, description.head_address, description.cluster.network, nanny.get("head_port")
