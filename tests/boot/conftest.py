import time
from contextlib import ExitStack

import pytest

from tests.boot.rack import CLUSTER, MACHINES, Rack


@pytest.fixture(scope="session")
def _rack(tmp_path_factory, _shared_cluster):
    with ExitStack() as processes:
        yield Rack(processes, tmp_path_factory.mktemp("head"), _shared_cluster.client.socket)


@pytest.fixture
def rack(_rack, clock_settings):
    """With no node installed or armed."""
    _rack.ledger.describe(CLUSTER, [])
    _rack.ledger.describe(CLUSTER, MACHINES.values())
    _rack.serve()
    return _rack


@pytest.fixture
def clock_settings(monkeypatch):
    """What a node would have set its clock to. The real one is this machine's."""
    moments = []
    monkeypatch.setattr(time, "clock_settime", lambda _, moment: moments.append(moment))
    return moments
