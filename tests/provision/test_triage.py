import subprocess

import pytest

from controlplane.machine.configure import digest_of
from controlplane.provision.plan import make_plan
from controlplane.provision.survey import COMMAND, description_of, read_survey
from controlplane.provision.triage import triage

NODES = ["n1", "n2", "n3", "n4"]
OFF = "ssh: connect to host 192.0.2.2 port 22: No route to host"
LEDGER = {"root_keys": ["a key"], "authority": "abc", "never_installed": ["n4"]}


def plan(**own):
    common = {"muster_boot": "diskless", "muster_mounts": [{"path": "/home", "source": "n0:/home"}]}
    hosts = {
        name: {"ansible_host": f"192.0.2.{n}", **common, **own.get(name, {})}
        for n, name in enumerate(["n0", *NODES], 1)
    }
    return make_plan(hosts, {"head": ["n0"], "compute": NODES})


def settled(name, made):
    digest = digest_of(description_of(name, made, LEDGER["root_keys"]))
    return read_survey(f"image\r\napplied {digest}\r\nauthority abc  ca.pem\r\nnanny\r\nmounted /home\r\n")


def sort(made, declared=("n1",), was=None, lost=(), **differences):
    surveys = {name: settled(name, was or made) for name in NODES}
    surveys |= {name: surveys[name] | found if found else OFF for name, found in differences.items()}
    view = {"available": True, "slots": 2, "busy": 0, "drains": [], "blacklisted": False}
    known = [view | {"name": name, "state": "lost" if name in lost else "up"} for name in NODES]
    return triage(surveys, declared, known, LEDGER, made)


def test_nothing_is_done_on_an_imaged_node_that_is_as_described():
    assert sort(plan()) == {"groups": {"n1": "muster_canaries"}, "needs": {"n1": []}, "absent": {}}


@pytest.mark.parametrize(
    "found", [{"applied": ""}, {"authority": "old"}, {"nanny": False}, {"mounted": ["/"]}]
)
def test_a_node_that_has_drifted_is_set_up_again(found):
    assert sort(plan(), n3=found)["needs"] == {"n1": [], "n3": ["description"]}


def test_a_node_that_answers_but_is_lost_to_the_head_has_its_identity_looked_at():
    assert sort(plan(), lost=["n3"])["needs"] == {"n1": [], "n3": ["description"]}


def test_each_node_gets_what_its_kind_and_its_change_call_for():
    made = plan(n2={"muster_boot": "adopted"}, n3={"muster_slots": 3}, n4={"muster_node_roles": ["x"]})
    assert sort(made, was=plan(n4={"muster_node_roles": ["x"]}))["needs"] == {
        "n1": [],
        "n2": ["runtime", "description"],
        "n3": ["description"],
        "n4": ["extras"],
    }


def test_nodes_that_are_off_or_blank_are_listed_and_another_is_the_canary():
    found = sort(plan(), n1=None, n2={"on_image": False}, n4=None)
    assert found["absent"] == {
        "they are off": ["n1"],
        "they are running a system of their own": ["n2"],
        "they are not installed yet": ["n4"],
    }
    assert found["groups"] == {**dict.fromkeys(NODES, "muster_absent"), "n3": "muster_canaries"}


def test_a_rack_of_blank_nodes_has_no_canary():
    assert set(sort(plan(), **dict.fromkeys(NODES))["groups"].values()) == {"muster_absent"}


def test_a_machine_without_muster_can_be_surveyed():
    found = read_survey(
        subprocess.run(["sh", "-c", COMMAND], capture_output=True, text=True, check=True).stdout
    )
    assert (found["on_image"], found["disk"], found["applied"]) == (False, None, "")
    assert "/proc" in found["mounted"]
