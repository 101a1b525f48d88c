from collections import Counter

import pytest

from tests.scheduler.simulation import simulate

HISTORIES = 200


@pytest.mark.parametrize("batch", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 5))])
def test_random_histories_keep_every_invariant_and_starve_no_job(batch):
    seen = sum(map(simulate, range(batch * HISTORIES, (batch + 1) * HISTORIES)), Counter())
    rare = {
        "started on several nodes",
        "placed by an engine",
        "given up",
        "went on",
        "forgotten",
        "quarantined",
        "retried",
        "retry refused",
    }
    assert rare <= seen.keys(), "the histories no longer reach all that they should"
