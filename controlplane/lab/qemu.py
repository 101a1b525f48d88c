"""A machine that is a QEMU process. Run as a program, this is its mainboard, from power-on to power-off."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from controlplane.lab import cgroups, network
from controlplane.lab.commands import run
from controlplane.lab.layout import SWITCH, VMS, Vm

UEFI_CODE, UEFI_VARIABLES = (Path(f"/usr/share/OVMF/OVMF_{part}_4M.fd") for part in ("CODE", "VARS"))
# An AMD model, for which Linux leaves out the page table isolation that emulation makes so dear.
# The additions are what Debian's GROMACS is compiled for.
EMULATED_CPU = "qemu64,-svm,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdtscp"
DISK_SIZE, DATA_DISK_SIZE = 8 * 2**30, 64 * 2**20


def is_emulated() -> bool:
    return not re.search(r"^flags\s*:.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE)


def network_boot_flag(vm: Vm) -> Path:
    """While this file exists, the next boot is from the network."""
    return vm.folder / "network-boot"


def assemble(vm: Vm) -> None:
    """Fit the parts that are missing."""
    vm.folder.mkdir(exist_ok=True)
    if vm.has_disk:
        run("truncate", "--size", str(DISK_SIZE), vm.disk)
    if vm.has_data_disk and not vm.data_disk.exists():
        run("mkfs.ext4", "-q", "-L", "data", vm.data_disk, f"{DATA_DISK_SIZE // 1024}k")
    if vm.firmware == "uefi" and not _nvram(vm).exists():
        shutil.copyfile(UEFI_VARIABLES, _nvram(vm))


def wipe(vm: Vm) -> None:
    for part in (vm.disk, _nvram(vm), network_boot_flag(vm)):
        part.unlink(missing_ok=True)
    assemble(vm)


def start(vm: Vm) -> None:
    cgroups.start(vm.name, [*network.inside(SWITCH), sys.executable, "-m", __name__, vm.name], vm.console)


def command(vm: Vm, network_first: bool) -> list[str]:
    # With UEFI the firmware's own PXE client starts, and with BIOS the iPXE in the card's ROM.
    rom = ",romfile=" if vm.firmware == "uefi" else ""
    options = [
        ("-name", vm.name),
        ("-machine", "pc"),
        ("-accel", "tcg" if is_emulated() else "kvm"),
        ("-cpu", EMULATED_CPU if is_emulated() else "host"),
        ("-smp", "1"),
        ("-m", "2G" if vm.has_disk else "3G"),
        ("-display", "none"),
        ("-qmp", "stdio"),
        ("-chardev", f"file,id=console,path={vm.console},append=on"),
        ("-serial", "chardev:console"),
        ("-device", "i6300esb"),
        ("-device", "virtio-rng-pci"),
        ("-action", "reboot=shutdown,watchdog=reset"),
        ("-boot", "strict=on,reboot-timeout=5000"),
        ("-netdev", f"tap,id=cable,ifname={vm.name},script=no,downscript=no"),
        ("-device", f"virtio-net-pci,netdev=cable,mac={vm.mac},bootindex={0 if network_first else 2}{rom}"),
    ]
    if vm.has_data_disk:  # first, where an installer that guesses would look
        options += _disk(vm.data_disk, f"serial=LAB-{vm.name.upper()}-DATA")
    if vm.has_disk:
        options += _disk(vm.disk, f"serial={vm.serial},bootindex=1")
    if vm.firmware == "uefi":
        options += [
            ("-drive", f"if=pflash,format=raw,readonly=on,file={UEFI_CODE}"),
            ("-drive", f"if=pflash,format=raw,file={_nvram(vm)}"),
            ("-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=no"),
        ]
    else:
        options += [("-machine", "graphics=off")]  # SeaBIOS and iPXE then write to the serial port
    return ["qemu-system-x86_64", "-nodefaults", "-S", *(word for option in options for word in option)]


def _disk(path: Path, properties: str) -> list[tuple[str, str]]:
    # Killing QEMU loses what the guest has not written, and nothing that it has. Flushes would only be slow.
    return [
        ("-drive", f"id={path.stem},if=none,format=raw,cache=unsafe,discard=unmap,file={path}"),
        ("-device", f"virtio-blk-pci,drive={path.stem},{properties}"),
    ]


def _nvram(vm: Vm) -> Path:
    return vm.folder / "nvram.fd"


def _boot(vm: Vm) -> bool:
    """Returns whether it ended in a reset. QEMU ends then too, so that each boot gets its own boot order."""
    network_first = network_boot_flag(vm).exists()
    network_boot_flag(vm).unlink(missing_ok=True)
    with subprocess.Popen(command(vm, network_first), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdin
        assert qemu.stdout
        qemu.stdin.write(b'{"execute": "qmp_capabilities"} {"execute": "cont"}\n')
        qemu.stdin.flush()
        events = [json.loads(line) for line in qemu.stdout]
    return any(event.get("data", {}).get("reason") == "guest-reset" for event in events)


if __name__ == "__main__":
    while _boot(VMS[sys.argv[1]]):
        pass
