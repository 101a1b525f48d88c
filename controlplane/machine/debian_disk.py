"""Lets a machine that has Debian start Muster's images from the same file system. Nothing is wiped.

While no image is current, GRUB starts Debian, so that is what a first trial goes back to.
"""

import os
import shutil
from pathlib import Path

from controlplane.machine import disk
from controlplane.machine.changes import output_of, replace
from controlplane.machine.configure import STATE
from controlplane.model.enrolment import HOST_KEY
from controlplane.model.errors import MusterError
from controlplane.model.machines import Machine

HOME, TOOL = Path("/muster"), Path("/usr/sbin/muster-disk")
DEBIANS_KEY = Path("/etc/ssh") / Path(HOST_KEY).name
NO_IMAGE = "# GRUB Environment Block\nformat=1\ncurrent=\nonce=\n"
# After Debian's own entries, which so keep their numbers. A one shot counts only if GRUB can use it up.
BOOT_ENTRY = """\
#!/bin/sh
cat <<'END'
{modules}
search --no-floppy --fs-uuid --set=muster_disk {uuid}
export muster_disk
load_env --file ($muster_disk)/muster/grubenv current once
if [ -n "$current" ]; then
    set default=muster
elif [ -n "$once" ]; then
    if save_env --file ($muster_disk)/muster/grubenv once; then
        set default=muster
    fi
fi
menuentry Muster --id muster {{
    set root=$muster_disk
    configfile /muster/grub.cfg
}}
END
"""


def boot_entry() -> str:
    """For /etc/grub.d."""
    modules = [f"part_{kind}" for kind in probe("partmap").split()]
    insmod = "\n".join(f"insmod {module}" for module in dict.fromkeys([*modules, "ext2"]))
    return BOOT_ENTRY.format(modules=insmod, uuid=probe("fs_uuid"))


def probe(target: str) -> str:
    return output_of("grub-probe", f"--target={target}", "/").strip()


def share(machine: Machine, image: Path, tool: str, script: str) -> None:
    """`tool` and `script` are muster-disk and GRUB's script, as images have them."""
    environment = HOME / "grubenv"
    if environment.exists() and "\ncurrent=\n" not in environment.read_text():
        raise MusterError("this machine has an image already, but was started on Debian; reboot it")
    disk.record(Path("/"), machine)
    replace(environment, NO_IMAGE.ljust(disk.BLOCK_SIZE, "#"), 0o600)
    for folder in (HOME / "images", HOME / "overlays"):
        shutil.rmtree(folder, ignore_errors=True)  # what a trial that failed has left
        folder.mkdir()
    shutil.copytree(image, HOME / "images" / image.name, copy_function=os.link)
    shutil.copyfile("/etc/machine-id", HOME / "machine-id")
    replace(HOME / "grub.cfg", f"{script}\n", 0o644)
    replace(TOOL, f"{tool}\n", 0o755)
    # Where muster-disk looks for the disk.
    replace(link := Path("/etc/tmpfiles.d/muster-disk.conf"), f"L {disk.DISK} - - - - /\n", 0o644)
    output_of("systemd-tmpfiles", "--create", str(link))

    if not (STATE / HOST_KEY).exists():
        (STATE / HOST_KEY).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DEBIANS_KEY, STATE / HOST_KEY)
    replace(Path("/etc/grub.d/42_muster"), boot_entry(), 0o755)
    output_of("update-grub")
