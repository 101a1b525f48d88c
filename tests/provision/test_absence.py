"""What site.yml says of a node that has not registered."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from controlplane.provision.bundle import BUNDLE


@pytest.mark.parametrize(("skew", "cause"), [(0, "reach the head's port"), (7200, "s ahead of the head")])
def test_clock_skew_is_named_as_the_cause_only_where_there_is_some(tmp_path, skew, cause):
    (journal := tmp_path / "journalctl").write_text("#!/bin/sh\necho certificate has expired\n")
    journal.chmod(0o755)
    task = ["--module-name=muster_absence", f"--args=head_time={time.time() - skew}"]
    local = ["--inventory=n1,", "--connection=local", "-e", f"ansible_python_interpreter={sys.executable}"]
    done = subprocess.run(
        [Path(sys.executable).with_name("ansible"), "n1", *local, *task],
        cwd=BUNDLE,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    said = " ".join(done.stdout.split())
    assert done.returncode == 2, done.stderr
    assert cause in said
    assert "certificate has expired" in said
