"""The benchmarks still run, and still notice a task that did not. Nothing here is timed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import page
from benchmarks.figures import read_rows
from benchmarks.rig import Marks

PROJECT = Path(__file__).parents[1]


@pytest.mark.root
def test_every_row_that_needs_no_lab_runs_and_reaches_the_page(tmp_path):
    shutil.copy(PROJECT / "docs/benchmarks.md", tmp_path)
    rows = ["tasks", "output", "jobs", "run", "listings", "million", "tenfold", "fleet", "idle", "soak"]
    options = ["--tiny", f"--out={tmp_path}", "--without=dask", "--without=hyperqueue"]
    subprocess.run([sys.executable, "-m", "benchmarks", *options, *rows], cwd=PROJECT, check=True)
    assert list(json.loads((tmp_path / "benchmarks.json").read_text())["rows"]) == rows
    assert "| 20 tasks on 2 slots |" in (tmp_path / "benchmarks.md").read_text()
    assert {"Muster", "xargs", "Slurm"} <= set(
        ElementTree.parse(tmp_path / "benchmarks.svg").getroot().itertext()
    )


@pytest.mark.parametrize("numbers", [(1, 3), (1, 2, 2), (1, 2, 3, 3)])
def test_a_task_that_ran_twice_or_never_is_noticed(tmp_path, numbers):
    marks = Marks(tmp_path)
    for number in numbers:
        subprocess.run(marks.command(number), check=True)
    with pytest.raises(RuntimeError, match="3 tasks were to run once"):
        marks.check(3)


def test_the_page_and_the_plot_show_the_stored_figures(tmp_path):
    shutil.copy(PROJECT / "docs/benchmarks.md", tmp_path)
    page.write(tmp_path, read_rows(PROJECT / "docs"))
    for name in ("benchmarks.md", "benchmarks.svg"):
        assert (tmp_path / name).read_text() == (PROJECT / "docs" / name).read_text()
