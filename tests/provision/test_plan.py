import pytest

from controlplane.model.errors import BadInput, MusterError
from controlplane.model.settings import HeadSettings, NannySettings, parse_settings
from controlplane.provision.canaries import choose_canaries
from controlplane.provision.plan import make_plan

NODES = ["n1", "n2", "n3", "n4"]


def plan(compute=NODES, **own):
    hosts = {f"n{n}": {"ansible_host": f"192.0.2.{n + 1}", **own.get(f"n{n}", {})} for n in range(5)}
    return make_plan(hosts, {"head": ["n0"], "compute": compute})


def view(name, **differences):
    return {
        "name": name,
        "state": "up",
        "available": True,
        "slots": 2,
        "busy": 0,
        "drains": [],
        "blacklisted": False,
    } | differences


def test_the_daemons_accept_the_settings_made_for_them():
    made = plan(
        n0={
            "muster_settings": {"port": 7000, "lease": "1m"},
            "muster_users": [
                {"name": "ada", "uid": 2001, "admin": "yes"},
                {"name": "bo", "uid": 2002, "admin": "no"},
            ],
            "muster_admins": ["cy"],
            "muster_shared": ["/home"],
        },
        n1={
            "muster_time_zone": "Europe/Berlin",
            "muster_memory": "4G",
            "muster_gpus": 2,
            "muster_slots": "8",
            "muster_node_settings": {"cache": "1G"},
        },
    )
    head = parse_settings(HeadSettings, made["head_settings"])
    assert (head.host, head.lease, head.admins) == ("192.0.2.1", 60, ("ada", "cy"))
    assert (head.time_zone, head.shared) == ("Europe/Berlin", ("/home",))
    assert parse_settings(NannySettings, made["nanny_settings"]["n1"]) == NannySettings(
        head_host="192.0.2.1",
        head_port=7000,
        host="192.0.2.2",
        slots=8,
        memory=2**32,
        gpus=("0", "1"),
        cache=2**30,
    )


def test_the_cluster_may_know_a_machine_by_another_address_than_ansible_does():
    made = plan(n0={"ansible_host": "login.example", "muster_address": "192.0.2.100"})
    assert made["nanny_settings"]["n1"]["head_host"] == "192.0.2.100"


def test_a_name_that_stands_for_loopback_is_refused():
    with pytest.raises(BadInput, match=r"n0: localhost is 127\.0\.0\.1 here.*muster_address"):
        plan(n0={"ansible_host": "localhost"})


def test_the_declared_canaries_are_taken_whatever_they_are_doing():
    assert choose_canaries(NODES, ["n4"], [view("n4", busy=2)], plan()) == ["n4"]


def test_a_declared_canary_that_does_not_answer_is_a_failure():
    with pytest.raises(MusterError, match="the canary n4 cannot be reached"):
        choose_canaries(["n1", "n2"], ["n1", "n4"], [], plan())


def test_a_new_cluster_spares_its_head_and_its_part_time_nodes():
    made = plan(["n0", *NODES], n1={"muster_hours": "Sat-Sun"})
    assert choose_canaries(["n0", *NODES], [], [], made) == ["n2", "n3"]


@pytest.mark.parametrize(
    "obstacle", [{"busy": 2}, {"available": False}, {"state": "lost", "available": False, "drains": [{}]}]
)
def test_one_free_node_is_better_than_waiting_for_a_second(obstacle):
    known = [view(name, **obstacle) for name in NODES[:3]] + [view("n4")]
    assert choose_canaries(NODES, [], known, plan()) == ["n4"]


def test_a_busy_node_is_better_than_a_drained_one():
    known = [view("n1", available=False, drains=[{}]), *(view(name, busy=2) for name in NODES[1:])]
    assert choose_canaries(NODES, [], known, plan()) == ["n2", "n3"]


@pytest.mark.parametrize(
    ("groups", "default", "others"),
    [
        ({"compute": NODES}, "nanny", ()),
        ({"compute": ["n1", "n2"], "slurm": ["n2"], "ssh": ["n3"]}, "nanny", ("slurm", "ssh")),
        ({"compute": NODES, "slurm": NODES}, "slurm", ("slurm",)),
        ({"ssh": NODES}, "ssh", ("ssh",)),
    ],
)
def test_a_group_turns_its_dispatcher_on_and_the_default_is_one_that_has_nodes(groups, default, others):
    common = {"muster_shared": ["/home"], "muster_slots": 4, "muster_memory": "8G"}
    hosts = {f"n{n}": {"ansible_host": f"192.0.2.{n + 1}", **common} for n in range(5)}
    head = parse_settings(HeadSettings, make_plan(hosts, {"head": ["n0"], **groups})["head_settings"])
    assert (head.dispatcher, head.dispatchers) == (default, others)
    assert [host.name for host in head.ssh_hosts] == groups.get("ssh", [])
    assert head.slurm_spool == ("/home/muster-slurm" if "slurm" in groups else None)


def test_no_mount_is_taken_for_shared_beside_machines_that_get_none():
    mounts = {"muster_mounts": [{"path": "/home", "source": "n0:/home"}]}
    hosts = {f"n{n}": {"ansible_host": f"192.0.2.{n + 1}", **mounts} for n in range(3)}
    assert (
        "shared" not in make_plan(hosts, {"head": ["n0"], "compute": ["n1"], "ssh": ["n2"]})["head_settings"]
    )


def test_each_machine_is_described_and_no_secret_is():
    bmc = {"protocol": "ipmi", "address": "b", "user": "u", "password": "sesame"}
    disk = {"muster_boot": "disk", "muster_disk": {"only": "yes"}, "muster_bmc": bmc}
    made = plan(n0=disk | {"muster_uplink": "eth0"}, n1=disk, n2=disk | {"muster_image": "gpu"})
    assert [machine["image"] for machine in made["machines"].values()] == [
        "head",
        "compute",
        "gpu",
        None,
        None,
    ]
    assert (made["imaged"], made["cluster"]["gateway"]) == (["n1", "n2"], "192.0.2.1")
    assert "sesame" not in str(made)


@pytest.mark.parametrize(
    ("source", "where", "head_mounts", "shared"),
    [
        ("n0:/home", ["n0", *NODES], False, True),
        ("192.0.2.1:/home/", NODES, False, True),
        ("n0:/export/home", ["n0", *NODES], True, True),
        ("n0:/export/home", NODES, False, False),
        ("filer:/home", ["n0", *NODES], True, True),
        ("filer:/home", NODES, False, False),
        ("filer:/home", ["n0", *NODES[:3]], True, False),
    ],
)
def test_a_mount_is_shared_where_the_head_and_every_node_see_it(source, where, head_mounts, shared):
    made = plan(**{name: {"muster_mounts": [{"path": "/home", "source": source}]} for name in where})
    assert bool(made["machines"]["n0"]["mounts"]) == head_mounts
    assert made["head_settings"].get("shared", []) == ["/home"] * shared
