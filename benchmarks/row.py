"""One row, inside its namespaces: python -m benchmarks.row NAME FOLDER TINY PEER..."""

import os
import sys
from pathlib import Path

import msgspec

from benchmarks import commands, fleet, images, lab, soak, throughput
from benchmarks.rig import Rig

ROWS = {
    "tasks": throughput.tasks,
    "output": throughput.output,
    "jobs": throughput.jobs,
    "run": commands.run,
    "listings": commands.listings,
    "million": commands.million,
    "tenfold": throughput.tenfold,
    "fleet": fleet.fleet,
    "idle": soak.idle,
    "site": lab.site,
    "soak": soak.soak,
    "images": images.images,
}

if __name__ == "__main__":
    name, folder, tiny, *peers = sys.argv[1:]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Muster is compiled
    figures = list(ROWS[name](Rig(Path(folder), tiny == "1", peers)))
    Path(folder, "figures.json").write_bytes(msgspec.json.encode(figures))
