"""The scripts that iPXE runs."""

from ipaddress import ip_network

from controlplane.model.machines import BOOT_PORT, Description

# UEFI goes on to its next boot entry only after a failure. Some BIOSes never do, so there it is sanboot.
LOCAL = """\
iseq ${platform} pcbios && sanboot --no-describe --drive 0x80 ||
exit 1
"""


def first_script(head_address: str, diskless: bool) -> str:
    """It comes by TFTP, so it runs even when the boot service is down."""
    return f"#!ipxe\n{_ask_until_answered(head_address) if diskless else _ask_once(head_address)}"


def local_boot() -> str:
    return f"#!ipxe\n{LOCAL}"


def ask_again(head_address: str, why: str) -> str:
    return f"#!ipxe\necho Muster: {why}\nsleep 5\n{_ask_until_answered(head_address)}"


def network_boot(description: Description, image: str, size: int, ca_digest: str) -> str:
    machine, head = description.machine, description.head_address
    assert description.cluster.network  # the inventory's check insists on it
    diskless = machine.boot == "diskless"
    settings = {
        "mode": "memory" if diskless else "install",
        "image": image,
        "size": size,
        "head": head,
        "ip": f"{description.address}/{ip_network(description.cluster.network).prefixlen}",
        "mac": machine.mac,
        "ca": ca_digest,
        **({"scratch": machine.scratch} if machine.scratch else {}),
    }
    options = [f"muster.{key}={value}" for key, value in settings.items()]
    command_line = " ".join(["initrd=initrd.img", *options, "panic=10", *machine.kernel_options.split()])
    folder = f"http://{head}:{BOOT_PORT}/images/{image}"
    return f"""\
#!ipxe
kernel {folder}/vmlinuz {command_line} || goto failed
initrd {folder}/initrd.img || goto failed
boot ||
:failed
imgfree
sleep 5
{_ask_until_answered(head) if diskless else _ask_once(head)}"""


def _ask(head_address: str) -> str:
    url = f"http://{head_address}:{BOOT_PORT}/boot/${{netX/mac:hexhyp}}"
    return f"chain --replace --autofree --timeout 20000 {url} ||"


def _ask_once(head_address: str) -> str:
    return f"{_ask(head_address)}\n{LOCAL}"


def _ask_until_answered(head_address: str) -> str:
    return f":ask\n{_ask(head_address)}\nsleep 5\ngoto ask\n"
