import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.local_cluster")
from tests.local_cluster import Cluster  # noqa: E402

# Each starts a cluster or an sshd for a few tests. The fixture `cluster` starts one for all.
SLOW_FIXTURES = {"new_cluster", "ssh_site", "ssh_beside_nannies", "sshd"}


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@contextmanager
def _cluster():
    # Not under pytest's own folder, which other users cannot enter.
    root = Path(tempfile.mkdtemp(prefix="muster-test-"))
    root.chmod(0o755)
    cluster = Cluster(root)
    try:
        yield cluster
    finally:
        try:
            cluster.stop()
        finally:
            subprocess.run(["chmod", "-R", "u+rwX", root], check=False)
            subprocess.run(["rm", "-rf", root], check=True)


@pytest.fixture
def new_cluster():
    """Not started yet, and this test's alone."""
    with _cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _shared_cluster():
    with _cluster() as cluster:
        yield cluster.start()


@pytest.fixture
def cluster(_shared_cluster):
    """Two nodes of two slots, shared between tests that harm neither. Each test has a fresh `cwd`."""
    _shared_cluster.cwd = Path(tempfile.mkdtemp(dir=_shared_cluster.folder.parent))
    _shared_cluster.cwd.chmod(0o755)
    yield _shared_cluster
    _shared_cluster.cancel_all()
