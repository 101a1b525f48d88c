"""An IPMI 2.0 BMC. OpenIPMI's ipmi_sim speaks the protocol, and runs this program to work the chassis."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from controlplane.lab.chassis import Chassis, VmChassis
from controlplane.lab.layout import VMS

CONFIG = """\
name "lab"
set_working_mc 0x20
startlan 1
  addr {address} {port}
  priv_limit admin
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 6d75737465722d6c61622d626d632d31
endlan
chassis_control "./chassis"
user 2 true "{user}" "{password}" admin 10 md5
"""
# One controller, with a chassis and no sensors.
BOARD = """\
mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
"""


def simulator(
    folder: Path, address: str, port: int, user: str, password: str, chassis: Sequence[str]
) -> list[str]:
    """Write the simulator's files, and return the command that runs it in that folder."""
    (folder / "lan.conf").write_text(CONFIG.format(address=address, port=port, user=user, password=password))
    (folder / "board.emu").write_text(BOARD)
    (folder / "chassis").write_text(f'#!/bin/sh\nexec {shlex.join(chassis)} "$@"\n')
    (folder / "chassis").chmod(0o700)
    return ["ipmi_sim", "--config-file=lan.conf", "--command-file=board.emu", "--state-dir=.", "--nostdio"]


def control(chassis: Chassis, words: Sequence[str]) -> None:
    match words:
        case ["get", "power"]:
            print(f"power:{chassis.on:d}")
        case ["get", "boot"]:
            print(f"boot:{'pxe' if chassis.network_boot else 'default'}")
        case ["set", "power", level]:
            chassis.on = level == "1"
        case ["set", "boot", device]:
            chassis.network_boot = device == "pxe"
        case ["set", "reset", _] if chassis.on:
            chassis.on = False
            chassis.on = True
        case _:
            sys.exit(f"this chassis cannot {' '.join(words)}")


if __name__ == "__main__":
    control(VmChassis(VMS[sys.argv[1]]), sys.argv[2:])
