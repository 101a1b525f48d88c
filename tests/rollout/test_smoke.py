"""Smoke jobs on the drained nodes of a real local cluster."""

import os
import pwd
from pathlib import Path

import pytest
from msgspec.structs import replace

from controlplane.boot.ledger import Ledger
from controlplane.model.errors import MusterError
from controlplane.model.images import Image
from controlplane.model.imaging import Verdict
from controlplane.model.jobs import Job, Step
from controlplane.model.machines import Cluster, Machine
from controlplane.model.nodes import REIMAGE
from controlplane.provision.bundle import BUNDLE
from controlplane.provision.smoke import SmokeJobs
from controlplane.provision.smoke_files import pack_jobs
from controlplane.rollout.proof import Baseline, Proof
from controlplane.system.accounts import acting_as
from tests.local_cluster import until

NODES, OLD, NEW = ["n1", "n2"], "a" * 64, "b" * 64
SUITE = BUNDLE / "roles/muster_smoke/files/suite"


def manifest(*packages):
    blank = dict.fromkeys(Image.__struct_fields__, "")
    return Image(**blank | {"id": NEW, "name": "compute", "packages": dict.fromkeys(packages, "1")})


@pytest.fixture
def drained(cluster):
    cluster.client.drain(NODES, "getting an image", REIMAGE)
    yield cluster
    cluster.client.resume(NODES, REIMAGE)
    cluster.client.resume(NODES)


@pytest.fixture
def proof(drained):
    ledger = Ledger(Path(":memory:"))
    ledger.describe(Cluster(name="test", head="n0", addresses={}), [Machine(name=name) for name in NODES])
    for name in NODES:
        with ledger.changing(name) as node:
            node.current = OLD
    return Proof(SmokeJobs(drained.client, 60), ledger, {NEW: manifest("gromacs")})


def suite(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.yml").write_text(text)
    return pack_jobs([folder])


def gromacs_suite(folder, gmx=None):
    """The default suite's job for one node, with this script in place of gmx."""
    files = {name: file for name, file in pack_jobs([SUITE]).items() if not name.endswith(".yml")}
    text = (SUITE / "gromacs.yml").read_text()
    if gmx:
        (folder / "gmx").write_text(f"#!/bin/sh\n{gmx}\n")
        (folder / "gmx").chmod(0o755)
        text += f"  PATH: {folder}:{os.defpath}\n"
    return files | suite(folder, gromacs=text)


def test_only_a_job_that_an_admin_waves_through_runs_past_a_re_images_drain(drained):
    users, smoke = drained.sh("true"), drained.sh("true")
    drained.client.wave_through(smoke, [REIMAGE])
    drained.wait(smoke)
    assert "drained" in drained.client.why(users)


@pytest.mark.root
def test_a_user_cannot_wave_even_their_own_job_through(drained):
    with acting_as(pwd.getpwnam("nobody")):
        job = drained.client.submit(Job("mine", "/", (Step(command=("true",), outputs=()),))).id
        with pytest.raises(MusterError, match="for admins"):
            drained.client.wave_through(job, [REIMAGE])


@pytest.mark.parametrize("hold", ["drain", "blacklist"])
def test_it_passes_no_other_drain_and_no_blacklist(drained, hold):
    client = drained.client
    client.drain(["n1"], "new fans") if hold == "drain" else client.blacklist_add(["n1"], "bad memory")
    held, free = drained.sh("true", "--require", "name=n1"), drained.sh("true", "--require", "name=n7|n2")
    for job in (held, free):
        client.wave_through(job, [REIMAGE])
    drained.wait(free)
    assert client.show(held).state == "waiting"
    client.resume(["n1"]) if hold == "drain" else client.blacklist_remove(["n1"])
    drained.wait(held)


def test_a_node_that_is_drained_before_its_first_word_takes_no_work(new_cluster):
    client = new_cluster.start(nodes=1).client
    client.expect(["n2"])
    client.drain(["n2"], "being installed", REIMAGE)
    new_cluster.start(nodes=2)
    until(lambda: new_cluster.node("n2").state == "up")
    assert new_cluster.node("n2").obstacle == "drained"


def test_real_gromacs_meets_the_reference_and_approves_the_image(proof, tmp_path):
    proof.try_suite(NEW, NODES, gromacs_suite(tmp_path))
    verdict = proof.ledger.get(Verdict, NEW)
    assert (proof.failures, verdict.approved, verdict.paired) == ({}, True, True)
    assert "gromacs.yml passed on n2 at" in verdict.report
    assert all(speed > 0 for speed in verdict.speeds.values())


@pytest.mark.parametrize(
    ("gmx", "shown"),
    [
        ("echo Illegal instruction; exit 132", "Illegal instruction"),
        ("exit 0", "NOT as the reference"),
        ('/usr/bin/gmx "$@" && sed -i "s/^rvdw .*/rvdw = 0.6/" water.mdp', "NOT as the reference"),
    ],
    ids=["crashes", "does nothing", "computes wrongly"],
)
def test_a_broken_gmx_rejects_the_image_with_its_output(proof, drained, gmx, shown):
    proof.try_suite(NEW, ["n1"], gromacs_suite(drained.cwd, gmx))
    verdict = proof.ledger.get(Verdict, NEW)
    assert not verdict.approved
    assert shown in verdict.report
    assert shown in proof.failures["n1"]


def test_an_image_that_is_not_meant_to_have_gromacs_passes_without_it(proof, drained):
    proof.manifests = {NEW: manifest("tcsh")}
    proof.try_suite(NEW, ["n1"], gromacs_suite(drained.cwd, "exit 127"))
    assert "gromacs.yml was left out" in proof.ledger.get(Verdict, NEW).report
    assert not proof.failures


def test_a_job_for_other_labels_is_left_out_and_one_that_lacks_its_gpu_fails(proof, tmp_path):
    proof.smoke.timeout = 0.5
    jobs = suite(tmp_path, a="{command: 'false', require: rack=9}", b="{command: 'true', require: gpus>=99}")
    proof.try_suite(NEW, ["n1"], jobs)
    assert proof.failures["n1"].startswith("The smoke job b.yml on n1 did not run")


@pytest.mark.parametrize(("speeds", "approved"), [("60", True), ("10 20 60", True), ("10 20 30", False)])
def test_the_best_of_three_speeds_must_be_half_the_previous_images(proof, drained, speeds, approved):
    (left := drained.cwd / "speeds").write_text("\n".join(speeds.split()))
    proof.ledger.put(Baseline(OLD, {"bench.yml": 100.0}), "n1")
    job = f"command: echo speed $(head -n 1 {left}); sed -i 1d {left}\nenv: {{SMOKE_SPEED: laps}}"
    proof.try_suite(NEW, ["n1"], suite(drained.cwd, bench=job))
    verdict = proof.ledger.get(Verdict, NEW)
    assert verdict.approved is approved
    assert f"at {speeds[-2:]} laps, against 100 on the previous image" in verdict.report


def test_with_no_baseline_the_speed_on_record_for_that_kind_counts(proof, tmp_path):
    jobs = suite(tmp_path, bench="command: echo speed 5\nenv: {SMOKE_SPEED: laps}")
    proof.try_suite(OLD, ["n1"], jobs)
    old = proof.ledger.get(Verdict, OLD)
    proof.ledger.put(replace(old, speeds=dict.fromkeys(old.speeds, 50.0)), OLD)
    proof.try_suite(NEW, ["n2"], jobs)
    assert "over 2 times slower (muster_smoke_slowdown)" in proof.failures["n2"]


def test_a_node_whose_nanny_is_not_on_the_image_fails_and_no_job_runs_there(proof, tmp_path):
    proof.smoke.timeout = 0.1
    jobs = suite(tmp_path, quick="command: 'true'")
    proof.try_nodes({"n1": NEW}, None, (), jobs, jobs)
    assert "did not register from the image bbbbbbbbbbbb" in proof.ledger.get(Verdict, NEW).report


def test_a_suite_that_outlives_its_playbook_gives_no_verdict_once_the_node_has_moved_on(proof, tmp_path):
    proof.take_baselines(["n1"], suite(tmp_path, bench="command: echo speed 5\nenv: {SMOKE_SPEED: laps}"))
    proof.ledger.note("n1", "rebooting")
    proof.try_suite(NEW, ["n1"], suite(tmp_path, bench="command: 'false'"))
    assert proof.ledger.get(Verdict, NEW) is None
    assert proof.ledger.node("n1").phases[-1].name == "rebooting"
