import json
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.dispatch.engines import Slurm, Sshd
from tests.local_cluster import Cluster, until

HOSTS = [{"name": name, "host": "127.0.0.1", "slots": 2, "labels": {"rack": name}} for name in ("s1", "s2")]


class Site(Cluster):
    """A local cluster whose tasks run through one engine, on two machines of two slots."""

    def __init__(self, root, engine):
        super().__init__(root)
        self.engine, self.shared = engine, root / "shared"
        self.shared.mkdir()
        self.env |= getattr(engine, "env", {})

    def command(self, *arguments, user=None):
        inside = getattr(self.engine, "inside", []) if arguments[0] == "local" else []
        return [*inside, *super().command(*arguments, user=user)]

    def gate(self, name="go"):
        """Shell that waits until `open_gate`."""
        return f"until [ -e {self.cwd}/{name} ]; do sleep 0.05; done"

    def open_gate(self, name="go"):
        (self.cwd / name).touch()

    def running(self, script, *options):
        """Submits shell that first prints its process id. Returns the job and that id, once it has."""
        job = self.sh(f"echo $$; {script}", *options)
        return job, int(until(lambda: self.client.log(job)).split()[0])

    def results(self, job, task="main.0"):
        folder = self.cwd / f"muster-{job}" / task
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(folder)): path.read_text() for path in files}

    def directories(self, job):
        scratch = self.engine.scratch.glob("*") if self.engine else self.folder.glob("nodes/*/attempts")
        return [path for folder in scratch for path in folder.glob(f"{job}.*")]


@contextmanager
def new_site(kind, nodes=0, **settings):
    with ExitStack() as undo:
        root = Path(tempfile.mkdtemp(prefix="muster-test-"))
        root.chmod(0o755)
        undo.callback(subprocess.run, ["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', root], check=True)
        engine = kind and kind(root / "engine")
        if engine:
            undo.callback(engine.stop)
            engine.start()
            settings = engine.settings() | {"poll": "0.3s"} | settings
        site = Site(root, engine)
        undo.callback(site.stop)
        yield site.start(nodes=nodes, shared=site.shared, **settings)


@contextmanager
def one_test(site):
    """In a fresh `cwd`, with both machines ready, and leaving no job behind."""
    site.cwd = Path(tempfile.mkdtemp(dir=site.folder.parent))
    site.cwd.chmod(0o755)
    until(lambda: sum(node.available for node in site.client.nodes()) == 2)
    yield site
    site.cancel_all()


@pytest.fixture(scope="session")
def nanny_site():
    with new_site(None, nodes=2) as site:
        yield site


@pytest.fixture(scope="session")
def ssh_site():
    with new_site(Sshd, ssh_hosts=json.dumps(HOSTS), lease="2s") as site:
        yield site


@pytest.fixture(scope="session")
def slurm_site():
    with new_site(Slurm) as site:
        yield site


@pytest.fixture(
    params=[
        "nanny",
        pytest.param("ssh", marks=pytest.mark.slow),
        pytest.param("slurm", marks=pytest.mark.root),
    ]
)
def site(request):
    with one_test(request.getfixturevalue(f"{request.param}_site")) as site:
        yield site


@pytest.fixture
def ssh(ssh_site):
    with one_test(ssh_site):
        yield ssh_site


@pytest.fixture
def slurm(slurm_site):
    with one_test(slurm_site):
        yield slurm_site


@pytest.fixture
def ssh_beside_nannies():
    with new_site(Sshd, nodes=2, dispatcher="nanny", dispatchers="ssh") as site, one_test(site):
        yield site
