"""An NFS server on the lab's switch, for the VMs. It needs no NFS in this machine's kernel."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SWITCH, SWITCH_ADDRESS
from controlplane.lab.network import inside
from controlplane.model.errors import MusterError
from controlplane.provision.host import require_tools

# Version 4 alone, which needs no rpcbind. Root is squashed, as on a real site's server.
SETTINGS = """
NFS_CORE_PARAM {{ Bind_addr = {address}; Protocols = 4; Enable_NLM = false; Enable_RQUOTA = false; }}
NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = "{work}"; }}
EXPORT {{
    Export_Id = 1; Path = "{folder}"; Pseudo = /export; Protocols = 4; Transports = TCP;
    Access_Type = RW; Squash = root_squash; SecType = sys; Anonymous_Uid = 65534; Anonymous_Gid = 65534;
    Attr_Expiration_Time = 0;
    FSAL {{ Name = VFS; }}
}}
MDCACHE {{ Dir_Chunk = 0; }}
"""
SOURCE = f"{SWITCH_ADDRESS}:/export"


@contextmanager
def serving(folder: Path, switch: Path = SWITCH) -> Iterator[subprocess.Popen[bytes]]:
    """Exports the folder as SOURCE. Nothing is cached, since containers change it directly."""
    require_tools(**{"ganesha.nfsd": "nfs-ganesha nfs-ganesha-vfs"})
    with tempfile.TemporaryDirectory() as work:
        settings, log = Path(work, "ganesha.conf"), Path(work, "log")
        settings.write_text(SETTINGS.format(address=SWITCH_ADDRESS, folder=folder, work=work))
        command = ["ganesha.nfsd", "-F", "-f", str(settings), "-L", str(log), "-p", f"{work}/pid"]
        with subprocess.Popen([*inside(switch), *command]) as server:

            def is_ready() -> bool:
                if server.poll() is not None:
                    raise MusterError(f"the lab's NFS server did not start:\n{log.read_text()}")
                return log.exists() and ("NFS SERVER INITIALIZED" in log.read_text())

            try:
                wait_until(is_ready, "the lab's NFS server")
                yield server
            finally:
                server.kill()
