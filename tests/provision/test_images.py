"""Built images: why they hold what they do, how they differ, and which are kept."""

import hashlib
import json
import os
import time

import msgspec
import pytest
from click.testing import CliRunner

from controlplane.boot import images
from controlplane.boot.ledger import Ledger
from controlplane.cli import main
from controlplane.model.errors import MusterError
from controlplane.model.images import ROOT, Image
from controlplane.model.imaging import Arming, Trial, Verdict
from controlplane.model.machines import Cluster, Machine
from controlplane.provision import image_build, image_contents, image_packages, image_store
from controlplane.provision.image_build import one_package_short, recipe_of
from controlplane.provision.image_definition import read_definition
from controlplane.provision.image_diff import FILES

DAY = 86400
DEBIAN = {
    "libc6": "",
    "dash": "Essential: yes\nPre-Depends: libc6 (>= 2.36)",
    "gromacs": "Depends: libgromacs9 (= 1), python3:any",
    "libgromacs9": "Depends: libc6, libblas3 | libblas.so.3",
    "libopenblas0": "Provides: libblas.so.3 (= 3)",
    "sssd": "Depends: libsss0",
    "libsss0": "",
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_IMAGES", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def make(tmp_path, store):
    """An image in the store, from a root with these packages and files."""
    roots = (tmp_path / f"root{number}" for number in range(100))

    def run(name="compute", age=0, versions=None, files=None):
        root, versions = next(roots), dict.fromkeys(DEBIAN, "1") | (versions or {})
        status = "".join(
            f"Package: {package}\nStatus: install ok installed\nArchitecture: all\nVersion: {version}\n"
            f"Maintainer: -\nDescription: -\n{DEBIAN.get(package, '')}\n\n"
            for package, version in versions.items()
        )
        database = {"/var/lib/dpkg/status": status, "/var/lib/dpkg/info/gromacs.list": "/usr/bin/gmx\n"}
        for place, text in (database | (files or {})).items():
            (root / place[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / place[1:]).write_text(text)
        packages = image_packages.installed(root)
        image = Image(
            id=hashlib.sha256(root.name.encode()).hexdigest(),
            name=name,
            parent=None,
            recipe="",
            muster="",
            release="trixie",
            machine="x86_64",
            built_at=time.time() - age,
            bootstrapped_at=0,
            size=5,
            boot_files={},
            packages={package.name: package.version for package in packages},
            python_packages={},
            reasons=image_packages.reasons(packages, {"base": [], "compute": ["gromacs=1"]}),
        )
        with images.adding(image, store) as draft:
            (draft / ROOT).write_text(root.name)
            (draft / FILES).write_bytes(msgspec.json.encode(image_contents.listing(root)))
        os.utime(store / image.id, (image.built_at, image.built_at))
        return image

    return run


def muster_image(*arguments, status=0):
    done = CliRunner().invoke(main, ["image", *arguments])
    assert done.exit_code == status, done.output
    return done.output


@pytest.mark.parametrize(
    ("package", "why"),
    [
        ("gromacs", "listed in images/compute.yml"),
        ("libc6", "needed by dash, which is part of the smallest Debian"),
        (
            "libopenblas0",
            "needed by libgromacs9, which is needed by gromacs, which is listed in images/compute.yml",
        ),
        ("libsss0", "needed by sssd, which is installed by a role or by the bootstrap"),
    ],
)
def test_show_traces_a_package_back_to_what_asked_for_it(make, package, why):
    make()
    assert muster_image("show", "compute", package.upper()) == f"{package} 1 is {why}.\n"


def test_show_suggests_a_package_for_a_misspelt_one(make):
    make()
    assert "gromacs" in muster_image("show", "compute", "gromax", status=2)


def test_diff_lists_packages_and_the_files_that_they_do_not_account_for(make):
    old = make(files={"/usr/bin/gmx": "1", "/etc/motd": "hi", "/etc/gone": "", "/etc/same": "x"})
    new = make(
        versions={"gromacs": "2", "bc": "7"}, files={"/usr/bin/gmx": "2", "/etc/motd": "ho", "/etc/same": "x"}
    )
    shown = " ".join(muster_image("diff", old.short_id, new.short_id).split())
    assert "+ bc 7 ~ gromacs 1 -> 2" in shown
    assert "/etc/gone removed /etc/motd changed" in shown
    assert "1 more file" in shown
    assert "/usr/bin/gmx" not in shown
    assert "/etc/same" not in shown
    assert "/usr/bin/gmx" in muster_image("diff", old.id, new.id, "--all")
    assert json.loads(muster_image("diff", new.id, new.id, "--json")) == {"packages": [], "files": []}


def test_what_dpkg_records_of_a_new_package_is_counted_with_it(make):
    old, new = make(), make(versions={"libssl3.5": "1"}, files={"/var/lib/dpkg/info/libssl3.5.md5sums": "x"})
    assert "md5sums" not in muster_image("diff", old.id, new.id)
    assert "md5sums" in muster_image("diff", old.id, new.id, "--all")


def test_a_file_replaced_behind_its_packages_back_shows_in_the_diff(make):
    old, new = make(files={"/usr/bin/gmx": "real"}), make(files={"/usr/bin/gmx": "fake"})
    assert "/usr/bin/gmx" in muster_image("diff", old.id, new.id)


def test_a_damaged_image_never_appears_on_the_head(make, store, tmp_path):
    good, bad = make(), make()
    (store / bad.id / ROOT).chmod(0o644)
    (store / bad.id / ROOT).write_text("rotten")
    images.receive(store / good.id, tmp_path / "head")
    with pytest.raises(MusterError, match="does not match its digest"):
        images.receive(store / bad.id, tmp_path / "head")
    assert [path.name for path in (tmp_path / "head").iterdir()] == [good.id]


def test_the_head_prunes_only_old_images_that_no_machine_needs(make, store, tmp_path):
    current, previous, trial, armed, approved, superseded, rejected = (make(age=9 * DAY) for _ in range(7))
    make(age=60)
    ledger = Ledger(tmp_path / "ledger.db")
    ledger.describe(Cluster(name="c", head="n0", addresses={}), [Machine(name="n1")])
    with ledger.changing("n1") as node:
        node.current, node.previous = current.id, previous.id
        node.trial, node.armed = Trial(image=trial.id, deadline=0), Arming(image=armed.id, until=0)
    for at, image in enumerate((superseded, approved, rejected)):
        verdict = Verdict(image=image.id, name="compute", approved=image != rejected, at=at, report="")
        ledger.put(verdict, image.id)
    assert {image.id for image in images.unused_images(images.images_in_use(ledger), store)} == {
        superseded.id,
        rejected.id,
    }


def test_the_head_keeps_the_image_that_awaits_its_rollout(make, store, tmp_path):
    *_, awaiting = make("gpu", age=8 * DAY), make(age=9 * DAY), make(age=8 * DAY)
    ledger = Ledger(tmp_path / "ledger.db")
    machines = [Machine(name="n1", image="compute"), Machine(name="n2", image="unbuilt")]
    ledger.describe(Cluster(name="c", head="n0", addresses={}), machines)
    assert images.images_to_keep(ledger, store) == {awaiting.id}


def test_an_image_may_be_sent_twice(make, store, tmp_path):
    image = make()
    for _ in range(2):
        images.receive(store / image.id, tmp_path / "head")
    assert [path.name for path in (tmp_path / "head").iterdir()] == [image.id]


def test_a_name_in_capitals_stands_for_todays_definition_and_not_for_an_old_build(make, monkeypatch):
    make()
    monkeypatch.setattr(image_build, "build_image", lambda definition, _: definition.name)
    assert image_build.resolve_image("Compute", [], print) == "compute"


def test_the_controller_keeps_the_newest_the_recent_and_what_the_lab_has(make, store, tmp_path):
    *_, old, in_lab = [make(age=days * DAY) for days in (1, 2, 3, 4, 8, 9)]
    make("head", age=99 * DAY)
    (tmp_path / "lab").hardlink_to(store / in_lab.id / ROOT)
    assert image_store.prune() == [old]
    assert len(image_store.built_images()) == 6


def test_only_an_added_package_builds_on_the_last_image(make):
    compute, replace = read_definition("compute"), msgspec.structs.replace
    last = replace(make(), recipe=recipe_of(compute))
    more = replace(compute, packages=["bc", *compute.packages])
    assert one_package_short(more, [last]) == last
    assert one_package_short(replace(compute, packages=compute.packages[1:]), [last]) is None
    assert one_package_short(replace(more, sources=["deb file:/srv trixie main"]), [last]) is None
    newer_base = replace(last, name="base", recipe=recipe_of(compute.parent), bootstrapped_at=1)
    assert one_package_short(more, [last, newer_base]) is None
