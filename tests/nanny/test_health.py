"""Health checks drain a node while they fail."""

import asyncio

from controlplane.model.settings import NannySettings
from controlplane.nanny import health
from tests.local_cluster import until


def drains(cluster):
    return {drain.owner: drain.reason for drain in cluster.node("n1").drains}


def test_a_sites_script_drains_the_node_and_lifts_only_its_own_drain(new_cluster):
    cluster = new_cluster.start(nodes=1, health_every="0.1s")
    (script := cluster.folder / "health.d/fans").parent.mkdir()
    (draft := cluster.cwd / "draft").write_text(f"#!/bin/sh\n! cat {cluster.cwd}/broken 2>/dev/null\n")
    draft.chmod(0o755)
    (cluster.cwd / "broken").write_text("fan 2 has stopped\n")
    draft.rename(script)
    assert until(lambda: drains(cluster)) == {"health:fans": "fan 2 has stopped"}
    assert "still drained by health:fans" in cluster.muster("resume", "n1").stderr
    cluster.muster("drain", "n1", "--reason", "by hand")
    (cluster.cwd / "broken").unlink()
    until(lambda: drains(cluster) == {"admin": "by hand"})


def test_a_node_short_of_scratch_space_takes_no_task(new_cluster):
    cluster = new_cluster.start(nodes=1, min_scratch="1000T")
    assert "min_scratch is 1000T" in drains(cluster)["health:scratch"]
    job = cluster.submit("--", "true")
    assert "is drained" in cluster.client.why(job)
    cluster.start(nodes=1, min_scratch="1K")
    cluster.wait(job)


def test_skew_and_a_disk_that_cannot_be_written_are_named(tmp_path):
    def problems(state, skew):
        return asyncio.run(health.check(NannySettings(head_host="", state=state, min_scratch=0), skew))

    assert problems(str(tmp_path), 29) == {}
    assert problems(str(tmp_path), -90) == {"clock": "clock skew: it is 1m30s behind the head"}
    assert "cannot write in /sys" in problems("/sys", 0)["disk"]
