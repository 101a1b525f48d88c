"""Power over IPMI 2.0, by way of ipmitool."""

import os
import subprocess

from controlplane.boot.bmc import Bmc
from controlplane.model.errors import MusterError

PORT = 623
PATIENCE = 60  # seconds for one command
RETRIES = ("-N", "3", "-R", "2")
# SHA-256 and then SHA-1, each with AES. Left to choose, ipmitool takes long over a BMC that lists none.
CIPHER_SUITES = ("17", "3")
OTHER_CIPHERS = "Error in open session response message"
# What ipmitool says when it is verbose, and what that means.
CAUSES = {
    "HMAC is invalid": "refuses the password; correct muster_bmc",
    "unauthorized name": "knows no such user; correct muster_bmc",
    "RAKP 2 message indicates an error": "refuses the user; give muster_bmc an operator's account",
    "Get Auth Capabilities error": "does not answer; check its address, and that IPMI over LAN is on",
    OTHER_CIPHERS: "opens no session; enable cipher suite 17 or 3 on it",
}


class Ipmi:
    def __init__(self, bmc: Bmc) -> None:
        self._bmc, self._suites = bmc, list(CIPHER_SUITES)

    def is_on(self) -> bool:
        return self._ask("chassis", "power", "status").endswith(" on")

    def switch(self, on: bool) -> None:
        self._ask("chassis", "power", "on" if on else "off")

    def boot_from_network_once(self) -> None:
        # Without this, many BMCs switch a UEFI machine to legacy boot.
        efi = [] if self._bmc.firmware == "bios" else ["options=efiboot"]
        self._ask("chassis", "bootdev", "pxe", *efi)

    def _ask(self, *command: str) -> str:
        while (done := self._run(command)).returncode and OTHER_CIPHERS in done.stderr and self._suites[1:]:
            del self._suites[0]
        if not done.returncode:
            return done.stdout.strip()
        said = (done.stdout + done.stderr).strip()
        last_words = "failed: " + said.rpartition("\n")[2]
        raise MusterError(next((cause for sign, cause in CAUSES.items() if sign in said), last_words))

    def _run(self, command: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
        bmc = self._bmc
        place = ("-H", bmc.address, "-p", str(bmc.port or PORT))
        session = ("-I", "lanplus", "-C", self._suites[0], "-L", "OPERATOR", "-U", bmc.user, "-E")
        try:
            return subprocess.run(
                ["ipmitool", "-v", *place, *session, *RETRIES, *command],
                # Anyone can read a process's arguments, but only its owner its environment.
                env={"PATH": os.defpath, "IPMI_PASSWORD": bmc.password},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PATIENCE,
            )
        except subprocess.TimeoutExpired:
            raise MusterError(f"did not finish a command in {PATIENCE} s; reset the BMC") from None
        except FileNotFoundError:
            raise MusterError("cannot be asked, since the head lacks ipmitool; install it there") from None
