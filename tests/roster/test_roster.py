import pytest

from controlplane.model.errors import BadInput, MusterError
from controlplane.model.nodes import Ban, Node
from controlplane.roster.criteria import parse_criterion
from controlplane.roster.matches import Matches
from controlplane.roster.roster import SaveNode
from tests.scheduler.bench import Bench, profile


@pytest.fixture
def bench():
    """A heartbeat of 5 s, and a lease of 30 s with its margin of 3 s."""
    return Bench(nodes=2)


def state(bench, name="n1"):
    return bench.roster.nodes[name].state


def obstacle(bench, name="n1", dispatcher=None):
    return bench.roster.obstacle(bench.roster.nodes[name], bench.time, dispatcher)


def saves(effects):
    return [effect.node.name for effect in effects if isinstance(effect, SaveNode)]


def test_an_announced_node_is_stored_with_its_facts_and_its_port(bench):
    bench.announce("n3", port=4321, machine="riscv64")
    assert bench.stored(Node, "n3").profile == profile(port=4321, machine="riscv64")
    assert obstacle(bench, "n3") is None


def test_a_node_with_bad_hours_is_turned_away(bench):
    with pytest.raises(BadInput, match="not a day"):
        bench.announce("n3", hours="nights")
    assert "n3" not in bench.roster.nodes


def test_nannies_that_share_a_host_are_told_apart_by_their_ports(bench):
    bench.announce("a", host="Desk", port=1)
    bench.announce("b", host="Desk", port=2)
    assert [bench.roster.find(typed).name for typed in ("Desk:1", "desk:2", "A")] == ["a", "b", "a"]
    with pytest.raises(BadInput, match="there is no node 'n11'; did you mean n1"):
        bench.roster.find("n11")


def test_a_port_that_was_given_up_names_its_new_holder(bench):
    bench.time += 1
    bench.announce("a", port=4000)
    assert bench.roster.find("127.0.0.1:4000").name == "a"


def test_a_silent_node_is_suspect_then_lost_and_rejoins_by_itself(bench):
    seen = []
    for seconds in (12, 1, 20, 1):
        bench.wait(seconds, silent=["n1"])
        seen.append(obstacle(bench))
    bench.announce("n1")
    assert [*seen, obstacle(bench)] == [None, "suspect", "suspect", "lost", None]
    assert state(bench, "n2") == "up"


def test_an_unreachable_node_is_suspect_at_once_but_lost_only_after_its_lease(bench):
    bench.roster.on_unreachable("n1", "it hung up", bench.now)
    bench.wait(33, silent=["n1"])
    assert (state(bench), bench.roster.frozen_for("n1", bench.now)) == ("suspect", None)
    bench.wait(2, silent=["n1"])
    assert (state(bench), bench.roster.frozen_for("n1", bench.now)) == ("lost", 2)


def test_a_longer_lease_that_a_node_still_holds_is_waited_out(bench):
    bench.roster.on_heard("n1", bench.now, lease_left=600)
    bench.wait(600, silent=["n1"])
    assert state(bench) == "suspect"
    bench.wait(4, silent=["n1"])
    assert state(bench) == "lost"


def test_a_step_of_the_wall_clock_shortens_no_lease(bench):
    bench.roster.on_tick(bench.now._replace(wall=bench.time + 86400))
    assert state(bench) == "up"


def test_a_head_that_slept_does_not_blame_the_nodes(bench):
    bench.time += 3600
    bench.roster.on_tick(bench.now)
    assert state(bench) == "up"
    bench.wait(33, silent=["n1"])
    assert state(bench) == "suspect"


@pytest.mark.parametrize(("in_force", "grace"), [(0, 33), (900, 903)])
def test_after_a_restart_nodes_get_no_work_and_the_longest_lease_as_grace(bench, in_force, grace):
    bench.time += 86400
    bench.restart(in_force)
    assert obstacle(bench) == "suspect"
    bench.wait(grace - 1, silent=["n1"])
    assert (state(bench), state(bench, "n2")) == ("suspect", "up")
    bench.wait(2, silent=["n1"])
    assert state(bench) == "lost"


@pytest.mark.parametrize("absence", ["restart", "sleep"])
def test_no_node_is_lost_while_others_still_get_through_to_a_head_that_was_away(absence):
    bench = Bench(nodes=20)
    bench.time += 3600
    if absence == "restart":
        bench.restart()
    bench.roster.on_tick(bench.now)
    queueing = [f"n{number}" for number in range(1, 21)]
    while queueing[1:]:
        bench.announce(queueing.pop())
        bench.wait(10, silent=queueing)
        assert "lost" not in {node.state for node in bench.roster.nodes.values()}
    # A node that keeps dialling is no crowd.
    bench.announce("n2")
    bench.wait(5, silent=queueing)
    assert state(bench) == "lost"


def test_long_leases_are_over_once_every_node_has_a_short_one(bench):
    bench.restart(900)
    bench.wait(5, silent=["n1"])
    assert not bench.roster.long_leases_over(bench.now)
    bench.wait(5)
    assert bench.roster.long_leases_over(bench.now)


def test_a_node_that_was_lost_before_a_restart_gets_the_grace_too(bench):
    bench.wait(120, silent=["n1"])
    bench.restart()
    assert (state(bench), bench.roster.frozen_for("n1", bench.now)) == ("lost", None)


def test_a_leaving_node_gets_no_work_and_once_signed_off_is_never_lost(bench):
    bench.roster.on_leave("n1", bench.now)
    assert obstacle(bench) == "leaving"
    bench.roster.on_sign_off("n1", bench.now)
    bench.roster.on_unreachable("n1", "it hung up", bench.now)
    bench.wait(120, silent=["n1"])
    bench.restart()
    assert obstacle(bench) == "signed off"


def test_only_a_node_that_is_gone_can_be_forgotten_and_nothing_of_it_stays(bench):
    bench.drain("n1")
    bench.roster.on_reach("n1", "ssh", False)
    with pytest.raises(MusterError, match="n1 is up"):
        bench.roster.on_forget("n1")
    bench.wait(35, silent=["n1"])
    bench.apply(bench.roster.on_forget("n1"))
    bench.wait(120)
    assert list(bench.saved[Node]) == ["n2"]
    bench.announce("n1")
    assert obstacle(bench, dispatcher="ssh") is None


def test_a_node_may_be_out_of_one_dispatchers_reach(bench):
    bench.roster.on_reach("n1", "ssh", False)
    assert [obstacle(bench, dispatcher=name) for name in ("ssh", "nanny")] == ["out of reach of ssh", None]


def test_the_blacklist_and_drains_are_saved_at_once_and_survive_a_restart_and_a_new_port(bench):
    bench.apply(bench.roster.on_blacklist("n1", Ban("n1", "smoke", bench.time, "root")))
    bench.drain("n2")
    bench.restart()
    bench.announce("n1", port=1)
    bench.announce("n2", port=2)
    assert (obstacle(bench), obstacle(bench, "n2")) == ("blacklisted", "drained")


def test_a_drain_is_lifted_only_by_its_owner(bench):
    bench.drain("n1", "admin")
    bench.drain("n1", "rollout")
    bench.roster.on_resume("n1", "rollout")
    assert bench.roster.on_resume("n1", "rollout") == []
    assert list(bench.roster.nodes["n1"].drains) == ["admin"]


def test_each_health_check_holds_and_lifts_a_drain_of_its_own(bench):
    bench.drain("n1", "admin")
    bench.roster.on_health("n1", {"clock": "skewed", "scratch": "full"}, bench.now)
    bench.roster.on_health("n1", {"scratch": "full"}, bench.now)
    assert list(bench.roster.nodes["n1"].drains) == ["admin", "health:scratch"]
    bench.roster.on_health("n1", {}, bench.now)
    assert list(bench.roster.nodes["n1"].drains) == ["admin"]


def test_heartbeats_are_written_only_at_the_latest_time(bench):
    assert saves(bench.wait(59)) == []
    assert saves(bench.wait(1)) == ["n1", "n2"]


def test_a_change_of_liveness_is_written_when_it_has_gone_quiet(bench):
    assert saves(bench.roster.on_unreachable("n1", "it hung up", bench.now)) == []
    assert saves(bench.wait(9, silent=["n1"])) == []
    bench.wait(1, silent=["n1"])
    assert bench.stored(Node, "n1").state == "suspect"


def test_a_node_that_keeps_flapping_is_still_written_at_the_latest_time(bench):
    written = []
    for _ in range(12):
        bench.roster.on_unreachable("n1", "it hung up", bench.now)
        written.append("n1" in saves(bench.wait(5)))
    assert written == [False] * 11 + [True]


def asked(*texts):
    return frozenset(map(parse_criterion, texts))


def test_matches_follow_nodes_that_come_change_and_go_without_being_worked_out_again(bench):
    answer = bench.roster.matches.of(asked("cpus>=4"))
    bench.announce("n3", cpus=8)
    bench.announce("n1", cpus=4)
    assert answer == {"n1", "n3"}
    bench.announce("n3", cpus=2)
    bench.roster.on_sign_off("n1", bench.now)
    bench.roster.on_forget("n1")
    assert answer == set()
    assert bench.roster.matches.of(asked("cpus>=4")) is answer


def test_the_match_cache_is_bounded_and_keeps_what_is_in_use(bench):
    matches = Matches(bench.roster.nodes, capacity=3)
    favourite = matches.of(asked("name=n1"))
    for number in range(50):
        assert matches.of(asked(f"cpus>={number}")) == ({"n1", "n2"} if number <= 2 else set())
        assert matches.of(asked("name=n1")) is favourite
    assert len(matches) == 3
