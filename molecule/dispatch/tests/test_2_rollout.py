"""New images for Slurm's nodes and for the head that runs its controller."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from controlplane.lab.commands import wait_until

pytestmark = pytest.mark.long


@pytest.fixture
def site(here, tmp_path):
    """The scenario's inventory, with one more file in each image that has Slurm."""
    here("muster", "init", tmp_path)
    shutil.copy(Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "inventory/lab.yml"), tmp_path / "inventory")
    images = shutil.copytree(Path(__file__).parents[1] / "images", tmp_path / "images", dirs_exist_ok=True)
    (images / "revision").write_text("2\n")
    for path in images.glob("slurm-*.yml"):
        definition = yaml.safe_load(path.read_text())
        definition.setdefault("files", {})["/etc/revision"] = "revision"
        path.write_text(yaml.safe_dump(definition))
    return tmp_path


def test_a_rollout_waits_for_slurms_job_and_tries_slurm_on_the_new_head(site, here, on):
    ada = on("ada@n0").check_output
    task = "echo began; until sinfo -hR | grep -q muster:; do sleep 1; done; sleep 15"
    job = ada("muster submit --dispatcher slurm --retries 0 -- sh -c %s", task)
    ada("muster drain n1 --reason fans")  # outside Slurm that leaves n4, which has no nanny to try
    wait_until(lambda: "began" in ada(f"muster logs {job}"), "the task to begin")

    said = " ".join(here("muster", "rollout", "--yes", cwd=site).split())

    assert json.loads(ada(f"muster show {job} --json"))["state"] == "succeeded"
    assert [on(name).file("/etc/revision").exists for name in ("n0", "n2", "n3")] == [True] * 3
    assert re.search(r"The head is on slurm-head .* on n[23] passed", said), said
    assert ada("srun --nodes=2 cat /etc/revision") == "2\n2"
