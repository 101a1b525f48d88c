"""What a BMC is wired to."""

from typing import Protocol

from controlplane.lab import cgroups, qemu
from controlplane.lab.access import hang_up
from controlplane.lab.layout import Vm


class Chassis(Protocol):
    on: bool
    network_boot: bool  # at the next boot, once


class VmChassis:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm

    @property
    def on(self) -> bool:
        return cgroups.is_running(self._vm.name)

    @on.setter
    def on(self, wanted: bool) -> None:
        if not wanted:
            hang_up(self._vm)
            cgroups.kill(self._vm.name)
        elif not self.on:
            qemu.start(self._vm)

    @property
    def network_boot(self) -> bool:
        return qemu.network_boot_flag(self._vm).exists()

    @network_boot.setter
    def network_boot(self, wanted: bool) -> None:
        if wanted:
            qemu.network_boot_flag(self._vm).touch()
        else:
            qemu.network_boot_flag(self._vm).unlink(missing_ok=True)
