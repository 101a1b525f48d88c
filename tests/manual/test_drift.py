"""What counts as drift. The scenario `default` has it found on a live cluster."""

import hashlib
import json
import os
import subprocess
import sys

import msgspec
import pytest

from controlplane.boot.ledger import Ledger
from controlplane.manual import survey as surveying
from controlplane.manual.drift import differences
from controlplane.manual.site import Site
from controlplane.manual.state import Smoke
from controlplane.manual.survey import Survey, inspect_item
from controlplane.model.machines import Cluster, Machine
from controlplane.model.nodes import Liveness
from controlplane.model.views import NodeView
from tests.manual.clusters import ITEMS, NEW, OLD, inventory, state_of


@pytest.fixture
def survey():
    """Of a cluster that is just as `inventory(3)` says."""
    site = Site(*inventory(3))
    usual = {"port": 1, "state": Liveness.UP, "busy": 0, "idle": True, "image": NEW.id, "available": True}
    usual |= {"obstacle": None, "trouble": "", "engine": None, "drains": [], "blacklisted": False}
    usual |= {"slots": 8, "labels": {"rack": "r1"}, "comment": "", "hours": "", "seen_at": 0}
    exports = {"contents": hashlib.sha256(ITEMS[1]["content"].encode()).hexdigest(), "mode": "0644"}
    exports |= {"owner": "root", "group": "root"}
    return Survey(
        state=state_of(site),
        roster=[NodeView(name=n, host=site.plan["addresses"][n], **usual) for n in site.groups["compute"]],
        cluster=msgspec.convert(site.plan["cluster"] | {"root_keys": ["the head's own"]}, Cluster),
        machines=msgspec.convert(site.plan["machines"], dict[str, Machine]),
        head_settings=msgspec.json.decode(msgspec.json.encode(site.plan["head_settings"])),
        items=[{"state": "installed"}, {"state": "present", **exports}, {"state": "active"}],
    )


def drift(survey, count=3, **edits):
    hosts, groups = inventory(count)
    site = Site({name: given | edits.get(name, {}) for name, given in hosts.items()}, groups)
    return [msgspec.structs.astuple(found) for found in differences(site, site.plan, survey, {})]


def test_a_cluster_as_described_has_none(survey):
    assert drift(survey) == []


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        ({"muster_slots": 4}, ("slots", "4", "8")),
        ({"muster_labels": {"rack": "r1", "gpu": "a40"}}, ("label gpu", "a40", "none")),
        ({"muster_labels": {}}, ("label rack", "none", "r1")),
        ({"muster_hours": "Sat-Sun"}, ("hours", "Sat-Sun", "none")),
        ({"ansible_host": "192.0.2.99"}, ("address", "192.0.2.99", "192.0.2.3")),
        ({"muster_mac": "52:54:00:AA:00:01"}, ("description: mac", "52:54:00:aa:00:01", "52:54:00:00:00:02")),
        (
            {"muster_kernel_options": "key=secret"},
            ("description: kernel_options", "as declared", "different"),
        ),
        ({"muster_image": "base"}, ("image", "base, not yet on the head", f"compute {NEW.short_id}")),
    ],
)
def test_an_edit_that_was_not_applied_is_listed(survey, edit, found):
    assert ("n2", *found) in drift(survey, n2=edit)


def test_nodes_that_are_new_lost_or_left_over_are_listed(survey):
    assert ("n4", "node", "present", "never heard from") in drift(survey, count=4)
    assert ("n3", "node", "absent", "known to the head") in drift(survey, count=2)
    survey.roster[0].state = Liveness.LOST
    assert drift(survey) == [("n1", "node", "present", "lost")]


def test_a_node_that_went_back_is_listed_with_the_image_that_was_rejected(survey):
    state = state_of(Site(*inventory(3)), n2=OLD)
    survey.state = msgspec.structs.replace(state, smoke={NEW.id: Smoke(False, 0, ())})
    assert drift(survey) == [("n2", "image", f"compute {NEW.short_id}, rejected", f"compute {OLD.short_id}")]


def test_a_head_that_came_with_an_image_it_has_no_record_of_is_not_called_behind(survey):
    survey.state = msgspec.structs.replace(survey.state, images=[NEW, OLD])
    assert not drift(survey)


def test_the_heads_items_and_settings_are_compared_with_what_is_there(survey, tmp_path):
    (exports := tmp_path / "exports").write_text("edited by hand")
    exports.chmod(0o600)
    survey.items[:2] = inspect_item("package", "no-such-package"), inspect_item("file", str(exports))
    survey.items[1] |= {"owner": "ada", "group": "root"}
    assert [found[1:] for found in drift(survey, n0={"muster_settings": {"policy": "pack"}})] == [
        ("setting policy", "pack", "the default"),
        ("package nfs-kernel-server", "installed", "missing"),
        ("file /etc/exports: contents", "as declared", "different"),
        ("file /etc/exports: mode", "0644", "0600"),
        ("file /etc/exports: owner", "root", "ada"),
    ]
    assert inspect_item("package", "dpkg") == {"state": "installed"}


def test_a_head_that_does_not_answer_is_not_taken_for_drift(tmp_path):
    head = {"ansible_host": "127.0.0.1", "ansible_ssh_args": "-F none -o ProxyCommand=false"}
    groups = {"head": {"hosts": {"n0": head}}, "compute": {"hosts": {"n1": {"ansible_host": "127.0.0.2"}}}}
    (tmp_path / "hosts.json").write_text(json.dumps(groups))
    done = subprocess.run(
        [sys.executable, "-m", "controlplane", "drift", "--json", "-i", "hosts.json"],
        cwd=tmp_path,
        env=os.environ | {"XDG_STATE_HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert "the head n0 cannot be reached" in done.stderr


def test_the_state_of_a_live_head_stays_the_same_while_it_works(cluster, tmp_path, monkeypatch):
    site, ledger = Site(*inventory(3)), Ledger(tmp_path / "ledger.db")
    described = msgspec.convert(site.plan["machines"], dict[str, Machine]).values()
    ledger.describe(msgspec.convert(site.plan["cluster"], Cluster), described)
    monkeypatch.setenv("MUSTER_DIR", str(cluster.folder))
    monkeypatch.setattr(surveying, "Ledger", lambda: ledger)
    monkeypatch.setattr(surveying, "HEAD_SETTINGS", cluster.folder / "settings/head.json")
    before = msgspec.json.decode(msgspec.json.encode(surveying.survey()), type=Survey)
    cluster.muster("run", "--", "true")
    assert surveying.survey().state.encoded() == before.state.encoded()
    assert {name: seen.slots for name, seen in before.state.machines.items()} == {"n0": 0, "n1": 2, "n2": 2}
    assert {("n1", "slots", "8", "2"), ("n3", "node", "present", "never heard from")} <= set(
        drift(before, n0={"muster_head_items": []})
    )
