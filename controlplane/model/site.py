"""What a submitter needs to know of the cluster."""

from pathlib import PurePath

from msgspec import Struct

HEAD_SOCKET = "/run/muster/head.sock"


class Site(Struct, frozen=True):
    readers: tuple[str, ...] = ("yaml", "sums", "sbatch")
    dispatcher: str = "nanny"
    shared: tuple[str, ...] = ()  # folders that the head and every node see under the same path
    in_place: bool = False  # whether a job submitted from a shared folder runs there by default

    def shares(self, path: PurePath) -> bool:
        return any(path.is_relative_to(folder) for folder in self.shared)
