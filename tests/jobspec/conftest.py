from pathlib import Path

import msgspec
import pytest

from controlplane.jobspec import Context, read_job
from controlplane.model.catalog import parse_query
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Job


class Desk:
    """A folder to submit from."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.entries = []

    def touch(self, *empty):
        for name in empty:
            self.save(name, "")

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def context(self, **changes):
        entries = {entry.name: entry for entry in sorted(self.entries, key=lambda entry: entry.name)}

        def find(query):
            return [
                entry for entry in entries.values() if all(term.holds(entry) for term in parse_query(query))
            ]

        return Context(**{"folder": self.folder, "env": {}, "entry": entries.get, "find": find, **changes})

    def read(self, name, content, options=None, **context):
        reading = read_job(self.save(name, content), self.context(**context), options)
        # The head must accept whatever a reader does.
        assert msgspec.json.decode(msgspec.json.encode(reading.job), type=Job) == reading.job
        return reading

    def refusal(self, *arguments, **context):
        with pytest.raises(BadInput) as caught:
            self.read(*arguments, **context)
        return str(caught.value)


@pytest.fixture
def desk(request, tmp_path):
    """In a test that has a cluster, it is where that cluster's commands are typed."""
    if "cluster" in request.fixturenames:
        return Desk(request.getfixturevalue("cluster").cwd)
    (tmp_path / "desk").mkdir()
    return Desk(tmp_path / "desk")


@pytest.fixture
def run(desk, cluster):
    """Submits a job that must succeed. Returns its id, and the text of each file that it left."""

    def run(*arguments):
        before = set(desk.folder.rglob("*"))
        cluster.wait(job := cluster.submit(*arguments))
        left = [path for path in desk.folder.rglob("*") if path.is_file() and path not in before]
        return str(job), {str(path.relative_to(desk.folder)): path.read_text() for path in left}

    return run
