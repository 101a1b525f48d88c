"""The jobs through which the head reaches a node that catches up."""

import pytest

from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.nodes import REIMAGE
from controlplane.rollout.catch_up import run_as_root


def test_a_nodes_step_runs_past_its_drain_and_tells_failure_from_absence(cluster):
    cluster.client.drain(["n2"], "must catch up", REIMAGE)
    try:
        assert run_as_root(cluster.client, "n2", "echo $MUSTER_NODE") == "n2\n"
        with pytest.raises(MusterError, match="no room") as failure:
            run_as_root(cluster.client, "n2", "echo no room >&2; false")
        assert not isinstance(failure.value, Unreachable)
        with pytest.raises(Unreachable):
            run_as_root(cluster.client, "n9", "true")
    finally:
        cluster.client.resume(["n2"], REIMAGE)
