"""What a submitter is told of a command that will probably fail."""

import pytest

from controlplane.jobspec import command_job
from controlplane.jobspec.advice import advice


@pytest.fixture
def advised(desk):
    desk.touch("fit.py", "data/a.csv", "out.txt", "make")
    desk.save("dos.sh", "#!/bin/sh\r\necho\r\n")
    desk.save("good.sh", "#!/bin/sh\necho\n")
    for name in ("dos.sh", "good.sh"):
        (desk.folder / name).chmod(0o755)
    return lambda command, options: advice(command_job(command, options, desk.context()).job)


@pytest.mark.parametrize(
    ("command", "inputs", "expected"),
    [
        (["python3", "fit.py"], [], "will not find fit.py in its fresh directory; make fit.py an input"),
        (["sh", "-c", "wc -l <'data/a.csv'|sort"], [], "make data an input"),
        (["cat", "data/a.csv"], ["data/a.csv"], "has data/a.csv as a.csv; call it that, or make data/"),
        (["./fit.py"], ["fit.py"], "chmod +x"),
        (["good.sh"], ["good.sh"], "write ./good.sh"),
        (["./dos.sh"], ["dos.sh"], "Windows line ends"),
        (["bash", "dos.sh"], ["dos.sh"], "Windows line ends"),
    ],
)
def test_a_likely_mistake_gets_one_remedy(advised, command, inputs, expected):
    (text,) = advised(command, {"inputs": inputs})
    assert expected in text


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (["./good.sh", "data/a.csv", "fit.py"], {"inputs": ["good.sh", "data", "fit.py"]}),
        (["python3", "fit.py"], {"in_place": True}),
        (["make", ".", "..", "/etc/passwd", "", "x" * 5000], {}),
        (["sh", "-c", "date >out.txt; date 2>>out.txt"], {}),
        (["sort", "-o", "out.txt"], {"outputs": "*.txt"}),
        (["sh", "-c", "echo 'unclosed"], {}),
        (["data"], {"inputs": "data"}),
    ],
)
def test_a_sound_command_gets_none(advised, command, options):
    assert advised(command, options) == []


def test_what_an_earlier_step_may_make_is_not_missed(desk):
    desk.touch("md.tpr")
    reading = desk.read("job.yml", "steps:\n  a: {command: make}\n  b: {command: cat md.tpr, after: a}")
    assert advice(reading.job) == []
