"""The head's part in each step of install.yml."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from controlplane.boot.choices import finish_install
from controlplane.boot.ledger import Ledger
from controlplane.client import Client
from controlplane.model.errors import BadInput
from controlplane.model.imaging import Arming
from controlplane.model.machines import Machine
from controlplane.model.nodes import REIMAGE, Liveness
from controlplane.model.units import counted, format_duration
from controlplane.model.views import NodeView
from controlplane.rollout import gate
from controlplane.rollout.install_stages import Install, Stage, has_booted_unannounced, stage

AT_ONCE = 32  # they all fetch the image from the head
UNDER_WAY = ("armed", "installing", "booting")


@dataclass
class Installer:
    ledger: Ledger
    client: Client
    fresh: bool = False  # also for nodes that have been installed
    wipe_disk: Collection[str] = ()
    wipe_state: Collection[str] = ()
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self._look()

    def select(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Those that need an install, and those that do not."""
        for name in self.ledger.every(Install).keys() & names:
            if not self._unfinished(name):  # or a later drain by a rollout would bring it back to life
                self.ledger.remove(Install, name)
        current = {name for name, node in self.ledger.nodes().items() if node.current}
        due = [name for name in names if self.fresh or name not in current or self._unfinished(name)]
        if strays := sorted({*self.wipe_disk, *self.wipe_state} - set(due)):
            raise BadInput(f"{strays[0]} is named for a wipe, but not for an install; name it, with --fresh")
        return due, [name for name in names if name not in due]

    def rejected(self, images: Mapping[str, str]) -> dict[str, str]:
        """The gate's reason for each node that cannot have its image, however the canaries fare."""
        verdicts = self.ledger.verdicts()
        reasons = {
            name: gate.refusal(name, image, verdicts.get(image), set()) for name, image in images.items()
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def proposal(
        self, images: Mapping[str, str], image_names: Mapping[str, str], machines: Mapping[str, Machine]
    ) -> str:
        lines = [f"To install on {counted(len(images), 'node')}:"]
        for name, image in images.items():
            plan = (
                self._fate(machines[name]) if self._needs_arming(name, image) else "goes on where it stopped"
            )
            lines.append(f"  {name}: {image_names.get(image, 'image')} ({image[:12]}) {plan}")
        return "\n".join(lines)

    def admit(
        self, images: Mapping[str, str], retry_rejected: bool = False
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The next nodes with their images, and the gate's reason for each node that it refuses."""
        with self.ledger.transaction():
            for image in set(images.values()) if retry_rejected else ():
                gate.pardon(self.ledger, image)
            refused = gate.admit(self.ledger, images)
            wave = {name: images[name] for name in [name for name in images if name not in refused][:AT_ONCE]}
            for name, image in wave.items():
                if self._needs_arming(name, image):
                    self._begin(name, image)
        return wave, refused

    def arm(self, names: Sequence[str], seconds: float) -> list[str]:
        """Returns the nodes that are to be booted from the network now."""
        armed = []
        with self.ledger.transaction():
            for name in names:
                if (install := self._install(name)).armed_at is not None:
                    continue
                install.armed_at = self.clock()
                self.ledger.put(install, name)
                with self.ledger.changing(name) as node:
                    node.armed = Arming(
                        image=install.image,
                        until=install.armed_at + seconds,
                        wipe_disk=install.wipe_disk,
                        wipe_state=install.wipe_state,
                    )
                self.ledger.note(name, "armed", f"{install.image[:12]}, for {format_duration(seconds)}")
                armed.append(name)
        return armed

    def running(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self._views and self._views[name].state is Liveness.UP]

    def stages(self, names: Sequence[str]) -> dict[str, Stage]:
        """A node that has failed is disarmed at once, whatever the others are doing."""
        self._look()
        with self.ledger.transaction():
            for name in names:
                self._notice_boot(name)
            found = {name: self._stage(name) for name in names}
            for name in names:
                if found[name].name == "failed":
                    self.disarm(name, found[name].failure)
        return found

    def disarm(self, name: str, why: str) -> None:
        with self.ledger.changing(name) as node:
            was_armed, node.armed = node.armed, None
        if was_armed:
            self.ledger.note(name, "disarmed", why)

    def conclude(self, passed: Sequence[str], failed: Sequence[str]) -> list[str]:
        """Lets the nodes that have passed take work, and those that a failure left as they were."""
        spared = []
        for name in failed:
            install, reached = self._install(name), self._stage(name)
            self.disarm(name, "the install has been given up")
            if self.ledger.node(name).current != install.image:
                gate.withdraw(self.ledger, name, install.image)
            if install.was_serving and reached.is_untouched:
                spared.append(name)
            install.given_up = True
            self.ledger.put(install, name)
        if resumed := [*passed, *spared]:
            self.client.resume(resumed, REIMAGE)
        for name in resumed:
            self.ledger.remove(Install, name)
            self.ledger.note(name, "resumed", "on its old image" * (name in spared))
        return resumed

    def _begin(self, name: str, image: str) -> None:
        earlier, view = self._unfinished(name), self._views.get(name)
        if earlier:
            reached = self._stage(name)
            was_serving = earlier.was_serving and (reached.name in ("due", "armed") or reached.is_untouched)
        else:
            was_serving = bool(self.ledger.node(name).current and view and not _is_held(view))
        wipes = {"wipe_disk": name in self.wipe_disk, "wipe_state": name in self.wipe_state}
        self.disarm(name, "the install starts again")
        self.ledger.put(Install(image=image, was_serving=was_serving, armed_at=None, **wipes), name)

    def _notice_boot(self, name: str) -> None:
        install = self._install(name)
        if has_booted_unannounced(install, self.ledger.node(name), self._views.get(name)):
            with self.ledger.changing(name) as node:
                finish_install(node)
            self.ledger.note(name, "installed", f"{install.image[:12]}, as its nanny shows")

    def _needs_arming(self, name: str, image: str) -> bool:
        """Or else an earlier run has it under way, just as this one would."""
        install = self._unfinished(name)
        if not install or install.image != image or (install.given_up and self.fresh):
            return True
        if (name in self.wipe_disk) > install.wipe_disk or (name in self.wipe_state) > install.wipe_state:
            return True
        return self._stage(name).name in ("due", "armed", "failed")

    def _fate(self, machine: Machine) -> str:
        if machine.boot == "diskless" or not (disk := machine.disk):
            return "in memory, with no disk written"
        label = f"WWN {disk.wwn}" if disk.wwn else f"serial {disk.serial}"
        words = ["on its only disk" if disk.only else f"on the disk with {label}"]
        if machine.name in self.wipe_disk:
            words.append("ERASING it if it holds anything but this node's own install")
        else:
            words.append("if it is blank or this node's own")
        if machine.name in self.wipe_state:
            words.append("ERASING its state area, /home included")
        return ", ".join(words)

    def _unfinished(self, name: str) -> Install | None:
        """One whose drain has been lifted is over, however that came about."""
        return self.ledger.get(Install, name) if _is_held(self._views.get(name)) else None

    def _install(self, name: str) -> Install:
        if not (install := self.ledger.get(Install, name)):
            raise BadInput(f"another run has finished the install of {name}; run this one again")
        return install

    def _stage(self, name: str) -> Stage:
        return stage(self._install(name), self.ledger.node(name), self._views.get(name), self.clock())

    def _look(self) -> None:
        self._views = {view.name: view for view in self.client.nodes()}


def _is_held(view: NodeView | None) -> bool:
    return bool(view and any(drain.owner == REIMAGE for drain in view.drains))
