"""Unmodified GROMACS outlives its nodes."""

import pytest

from controlplane.lab.commands import wait_until

QUICK = {"heartbeat": "1s", "lease": "5s", "kill_grace": "2s"}


def await_checkpoint(lab, job):
    wait_until(lambda: any(attempt["checkpointed_at"] for attempt in lab.attempts(job)), "a checkpoint", 300)
    return lab.attempts(job)[0]


def test_water_resumes_elsewhere_within_45_seconds_and_ends_as_an_unbroken_run_does(lab, capsys):
    """With default settings. The time is what the head waits: a lease, a margin and its patience."""
    lab.configure()
    lab.water(steps=6000)
    # With a thermostat, GROMACS itself resumes to the bit from only some of its checkpoints.
    lab.bo("sed -i 's/^tcoupl .*/tcoupl = no/' md.mdp")
    broken = int(lab.bo("muster submit job.yml --to broken"))
    with lab.powered_off(await_checkpoint(lab, broken)["node"]):
        cut_at = float(lab.bo("date +%s.%N"))
        whole = int(
            lab.bo("muster submit job.yml --to whole --require name!=" + lab.attempts(broken)[0]["node"])
        )
        lab.wait(broken)
    lab.wait(whole)
    first, second = lab.attempts(broken)
    assert (first["outcome"], second["outcome"]) == ("lost", "succeeded")
    assert first["node"] != second["node"]
    assert "Restarting from checkpoint" in lab.bo("cat broken/md.log")
    assert "Restarting from checkpoint" not in lab.bo("cat whole/md.log")
    lab.bo("cmp broken/md.gro whole/md.gro")
    with capsys.disabled():
        print(f" running again after {second['started_at'] - cut_at:.1f} s ", end="")
    assert second["started_at"] - cut_at < 45


@pytest.mark.parametrize("lost", [pytest.param(0, marks=pytest.mark.long), 1], ids=["the first", "the other"])
def test_gmx_mpi_on_two_nodes_survives_the_loss_of(lab, lost):
    lab.configure(**QUICK)
    lab.water(steps=6000)
    lab.wait(int(lab.bo("sed '/^  simulate:/,$d' job.yml > prepare.yml && muster submit prepare.yml --to .")))
    checkpoint = "--checkpoint md.cpt --checkpoint md.log --checkpoint md.edr"
    command = "mpirun gmx_mpi mdrun -deffnm md -cpi md.cpt -cpt 0.03"
    job = int(lab.bo(f"muster submit --nodes 2 --input md.tpr {checkpoint} --to out -- {command}"))
    nodes = await_checkpoint(lab, job)["nodes"]
    for name in nodes:
        (rank,) = lab.on(name).check_output("pgrep -u bo -x gmx_mpi").split()
        assert "/muster-nanny.service/keeper-" in lab.on(name).file(f"/proc/{rank}/cgroup").content_string
    with lab.powered_off(nodes[lost]):
        lab.wait(job)
    first, second = lab.attempts(job)
    assert (first["outcome"], second["outcome"]) == ("lost", "succeeded")
    assert nodes[lost] not in second["nodes"]
    log = lab.bo("cat out/md.log")
    assert "Restarting from checkpoint" in log
    assert "Using 2 MPI processes" in log
    lab.bo("test -s out/md.gro")
    assert not any(lab.on(name).run("pgrep -u bo 'gmx|prte|mpirun'").stdout for name in lab.nodes)
