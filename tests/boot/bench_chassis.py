"""A chassis that only keeps a diary. Run as a program, it is what ipmi_sim works."""

import sys
from pathlib import Path

from controlplane.lab.ipmi import control


class BenchChassis:
    def __init__(self, diary):
        self._diary = Path(diary)
        self._diary.touch()

    @property
    def events(self):
        return self._diary.read_text().splitlines()

    def _note(self, event):
        with self._diary.open("a") as diary:
            print(event, file=diary)

    @property
    def on(self):
        return ["off", *(event for event in self.events if event in ("on", "off"))][-1] == "on"

    @on.setter
    def on(self, wanted):
        self._note("on" if wanted else "off")

    @property
    def network_boot(self):
        return self.events[-1:] == ["network"]

    @network_boot.setter
    def network_boot(self, wanted):
        self._note("network" if wanted else "disk")


if __name__ == "__main__":
    control(BenchChassis(sys.argv[1]), sys.argv[2:])
