"""What a row finds, as benchmarks.json stores it."""

import os
import platform
import re
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

FORMAT = 1


class Figure(Struct, omit_defaults=True):
    measure: str
    value: float  # what the target is about
    text: str
    target: str = ""
    met: bool = False
    bars: dict[str, float] = {}  # tasks a second by engine, for the plot

    @property
    def verdict(self) -> str:
        return "" if not self.target else "met" if self.met else "missed"


class Row(Struct):
    figures: list[Figure]
    machine: str
    disturbed: float  # the share of the machine's CPU time that other work took meanwhile


class Results(Struct):
    format: int
    rows: dict[str, Row]


def at_most(limit: float, measure: str, value: float, text: str, unit: str = "") -> Figure:
    return Figure(measure, round(value, 3), text, f"at most {limit:g}{unit}", value <= limit)


def at_least(limit: float, measure: str, value: float, text: str, unit: str = "") -> Figure:
    return Figure(measure, round(value, 3), text, f"at least {limit:g}{unit}", value >= limit)


def read_rows(folder: Path) -> dict[str, Row]:
    file = folder / "benchmarks.json"
    return msgspec.json.decode(file.read_bytes(), type=Results).rows if file.exists() else {}


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}"
    )
