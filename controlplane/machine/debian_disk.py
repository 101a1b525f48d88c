"""Lets a machine that has Debian start Muster's images from the same file system. Nothing is wiped.

While no image is current, GRUB starts Debian, which is so what a first trial goes back to.
"""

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
    shutil.rmtree(HOME / "images", ignore_errors=True)  # what a trial that failed has left
    shutil.rmtree(HOME / "overlays", ignore_errors=True)
    environment.unlink(missing_ok=True)

    disk.record(Path("/"), machine)
    shutil.copyfile("/etc/machine-id", HOME / "machine-id")
    replace(HOME / "grub.cfg", f"{script}\n", 0o644)
    replace(TOOL, f"{tool}\n", 0o755)
    output_of(str(TOOL), "format", "--beside", "/", image.name, str(image))
    # Where muster-disk looks for the disk.
    replace(link := Path("/etc/tmpfiles.d/muster-disk.conf"), f"L {disk.DISK} - - - - /\n", 0o644)
    output_of("systemd-tmpfiles", "--create", str(link))

    if not (STATE / HOST_KEY).exists():
        (STATE / HOST_KEY).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DEBIANS_KEY, STATE / HOST_KEY)
    replace(Path("/etc/grub.d/42_muster"), boot_entry(), 0o755)
    output_of("update-grub")
