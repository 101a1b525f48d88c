import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/work-server/server.py"


@pytest.fixture
def spawn():
    """Starts processes that do not outlive the test."""
    started = []

    def start(command, **options):
        started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def work_server(spawn):
    """Starts the example server, and gives its process and its URL."""

    def start(*options, **how):
        server = spawn([sys.executable, EXAMPLE, "--port=0", *options], stdout=subprocess.PIPE, **how)
        return server, server.stdout.readline().strip()

    return start


@pytest.fixture
def make_units():
    def make(folder, jobs):
        for name, text in jobs.items():
            (folder / name).mkdir(parents=True)
            (folder / name / "job.yml").write_text(text)
        return folder

    return make
