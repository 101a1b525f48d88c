"""Promises 2 and 3, across a real network and under systemd."""

from controlplane.lab.commands import wait_until

QUICK = {"heartbeat": "1s", "lease": "3s"}


def beating(lab):
    """Writes its attempt's number again and again, until it is told to end."""
    beat = f"echo $MUSTER_ATTEMPT >> {lab.shared}/beats$MUSTER_INDEX"
    told = f"[ -e {lab.shared}/end$MUSTER_ATTEMPT ]"
    return f"until {told}; do {beat}; sleep 0.05; done; echo $MUSTER_ATTEMPT > result"


def test_no_task_is_lost_or_repeated_when_daemons_are_killed_or_the_head_is_out_for_several_leases(lab):
    lab.configure(**QUICK)
    job = lab.submit(beating(lab), "--array", "1-8")
    wait_until(lambda: all(lab.lines(f"beats{index}") for index in range(1, 9)), "the tasks to start")
    for name in ("n1", "n2", "n0"):
        lab.kill(name)
    lab.await_nodes()
    with lab.powered_off("n0"):
        # The tasks' shells stop, which shows that a lease has run out. The outage then lasts three more.
        wait_until(lambda: lab.on("n1").run("pgrep -u bo --runstates T -x sh").rc == 0, "the tasks to freeze")
        lab.on("n1").check_output("sleep 1")
        frozen_at = [len(lab.lines(f"beats{index}")) for index in range(1, 9)]
        lab.on("n1").check_output("sleep 9")
        assert [len(lab.lines(f"beats{index}")) for index in range(1, 9)] == frozen_at
    lab.await_nodes()
    (lab.board / "end1").touch()
    lab.wait(job)
    assert lab.bo(f"cat muster-{job}/*/result").split() == ["1"] * 8


def test_a_node_that_is_cut_off_never_runs_a_task_beside_its_replacement(lab):
    lab.configure(**QUICK)
    job = lab.submit(beating(lab), "--to", "out")
    wait_until(lambda: lab.lines("beats0"), "the task to start")
    with lab.cut_off(node := lab.attempts(job)[0]["node"]):
        wait_until(lambda: lab.lines("beats0").count("2") > 20, "its replacement to run")
    wait_until(
        lambda: not lab.on(node).run("ls -A /var/lib/muster/nanny/attempts").stdout, "the first to be killed"
    )
    (lab.board / "end2").touch()
    lab.wait(job)
    assert lab.lines("beats0") == sorted(lab.lines("beats0"))
    assert lab.bo("cat out/*") == "2"


def test_the_late_result_of_a_node_that_was_cut_off_is_refused(lab):
    lab.configure(**QUICK)
    job = lab.submit(f"{beating(lab)}; touch {lab.shared}/ended$MUSTER_ATTEMPT", "--to", "out")
    wait_until(lambda: lab.lines("beats0"), "the task to start")
    with lab.cut_off(node := lab.attempts(job)[0]["node"]):
        (lab.board / "end1").touch()
        wait_until((lab.board / "ended1").exists, "the first attempt to end")
        wait_until(lambda: "2" in lab.lines("beats0"), "its replacement to run")
    wait_until(
        lambda: not lab.on(node).run("ls -A /var/lib/muster/nanny/attempts").stdout, "the first to be dropped"
    )
    lab.bo("test ! -e out")
    (lab.board / "end2").touch()
    lab.wait(job)
    assert lab.bo("cat out/*") == "2"
