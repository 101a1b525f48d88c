"""Switching a node on and off through its BMC, from the head."""

import time
from typing import Literal

from controlplane.boot.bmc import Driver, stored_bmcs
from controlplane.boot.ipmi import Ipmi
from controlplane.boot.redfish import Redfish
from controlplane.model.errors import MusterError

Action = Literal["on", "off", "cycle", "status"]

PATIENCE = 90.0  # seconds for a change to show
POLL = 1.0


def has_bmc(name: str) -> bool:
    return name in stored_bmcs()


def power(name: str, action: Action, network_boot: bool = False) -> Literal["on", "off"]:
    """Returns once the BMC reports the new state. `network_boot` is for the one boot that this starts."""
    if not (bmc := stored_bmcs().get(name)):
        raise MusterError(f"{name} has no muster_bmc, so use its power button")
    try:
        driver = Ipmi(bmc) if bmc.protocol == "ipmi" else Redfish(bmc)
        return "on" if _carry_out(driver, action, network_boot) else "off"
    except MusterError as error:
        # Some of these words are the BMC's own.
        words = str(error).replace(bmc.password, "********") if bmc.password else error
        raise MusterError(f"the BMC at {bmc.address} {words}") from None


def _carry_out(driver: Driver, action: Action, network_boot: bool) -> bool:
    was_on = driver.is_on()
    if action == "status" or (action == "on" and was_on):
        return was_on
    if was_on:
        _switch(driver, False)
    if action == "off":
        return False
    if network_boot:  # now, since some BMCs refuse it while the machine starts, and others forget it at a cut
        try:
            driver.boot_from_network_once()
        except MusterError:
            if was_on:
                _switch(driver, True)
            raise
    _switch(driver, True)
    return True


def _switch(driver: Driver, on: bool) -> None:
    driver.switch(on)
    deadline = time.monotonic() + PATIENCE
    while driver.is_on() != on:
        if time.monotonic() > deadline:
            raise MusterError(
                f"took the order, but the power is still {'off' if on else 'on'}; look at the node"
            )
        time.sleep(POLL)
