"""The scripts in sbatch/, run by a real cluster. JOB stands for the job's id."""

from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("sbatch")
LEFT_BY = {
    "append.sh": {"all.out": "line\n" * 3},
    "array.sh": {f"slurm-JOB_{index}.out": f"{index} of 3: 1-7:3\n" for index in (1, 4, 7)},
    "chdir.sh": {"work/here.out": "/work\n"},
    "defaults.sh": {
        "slurm-JOB.out": "defaults.sh on 1 node\nerrors join the output\n",
        "made.txt": "in place\n",
    },
    "padded.sh": {"task_008.out": "8\nunder bash\n", "task_010.out": "10\nunder bash\n"},
    "resources.sh": {"resources.out": "tasks=1 cpus=2 memory=64 nodes=1\n"},
    "streams.sh": {"two words.JOB.out": "#!/bin/bash\n", "100%.err": "apart\n"},
}


@pytest.mark.parametrize("name", sorted(path.name for path in SCRIPTS.glob("*.sh")))
def test_a_script_leaves_the_files_that_slurms_manual_describes(desk, run, name):
    (desk.folder / "work").mkdir()
    job, left = run(desk.save(name, (SCRIPTS / name).read_text()))
    assert left == {path.replace("JOB", job): text for path, text in LEFT_BY[name].items()}


def test_a_script_saved_on_windows_runs(desk, run):
    assert run(desk.save("job.sh", "\ufeff#!/bin/sh\r\n#SBATCH -o out\r\necho é\r\n"))[1] == {"out": "é\n"}


def test_a_script_waits_for_its_dependency_and_is_not_read_again(desk, cluster):
    desk.save("first.sh", "#!/bin/sh\nuntil [ -e go ]; do sleep 0.05; done; echo 1 > x")
    desk.save("second.sh", f"#!/bin/sh\n#SBATCH -d afterok:{cluster.submit('first.sh')} -o out\ncat x")
    second = cluster.submit("second.sh")
    desk.save("second.sh", "#!/bin/sh\necho edited")
    desk.touch("go")
    cluster.wait(second)
    assert cluster.read("out") == "1\n"
