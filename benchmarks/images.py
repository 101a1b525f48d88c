"""The row that needs Debian's mirrors."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import chdir

from benchmarks.figures import Figure, at_most
from benchmarks.rig import Rig
from controlplane.provision.bundle import BUNDLE
from controlplane.provision.image_build import build_image
from controlplane.provision.image_definition import read_definition


def images(rig: Rig) -> Iterator[Figure]:
    os.environ["MUSTER_IMAGES"] = str(rig.subfolder())
    site = rig.subfolder()
    definition = shutil.copytree(BUNDLE / "images", site / "images") / "compute.yml"

    def build(package: str) -> float:
        started = time.monotonic()
        if package not in build_image(read_definition("compute"), print).packages:
            raise RuntimeError(f"the image lacks {package}")
        return time.monotonic() - started

    with chdir(site):
        cold = build("gromacs")
        definition.write_text(definition.read_text().replace("packages:\n", "packages:\n  - bc\n"))
        again = build("bc")
    text = f"{again:.0f} s, {again / cold:.2f} of the {cold:.0f} s from nothing"
    yield at_most(0.33, "Building `compute` with one more package", again / cold, text)
