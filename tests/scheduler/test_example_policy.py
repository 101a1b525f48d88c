import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = ROOT / ".uv/bin/uv"  # from scripts/setup
WORKERS = [
    {"worker_id": 1, "slots": 4, "labels": {"watts": 30}},
    {"worker_id": 2, "slots": 3, "labels": {"watts": 10, "use": "desk"}},
    {"worker_id": 3, "slots": 1, "labels": {"watts": 20}},
]


def test_a_site_installs_its_own_policy_and_status_with_no_change_to_muster(new_cluster):
    cluster, target = new_cluster, new_cluster.cwd / "site-packages"
    refusal = cluster.muster("local", "start", "--set=policy=cheapest", status=2).stderr
    assert "'cheapest' is not among the installed policies" in refusal

    install = [UV, "pip", "install", "--offline", "--no-cache", "--python", sys.executable]
    subprocess.run([*install, "--target", target, ROOT / "examples/policy"], check=True)
    cluster.env["PYTHONPATH"] = str(target)
    (cluster.cwd / "workers.json").write_text(json.dumps({"workers": WORKERS}))
    cluster.start("--config", "workers.json", policy="cheapest", status="spare-one")

    tasks = cluster.wait(cluster.sh("true", "--array", "1-4")).tasks
    assert [task.attempts[0].node for task in tasks] == ["n2", "n2", "n3", "n1"]
