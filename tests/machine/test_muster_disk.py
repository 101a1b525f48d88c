import os
import signal
import subprocess

import pytest

from controlplane.machine import disk
from controlplane.model.machines import Machine
from tests.machine.disk_kit import FILES, Node, make_image


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    store = tmp_path_factory.mktemp("images")
    return [make_image(store, name) for name in ("a", "b", "c", "d")]


@pytest.fixture
def node(tmp_path, images):
    return Node(tmp_path / "node", images[0])


def test_a_committed_trial_is_current_and_the_old_image_is_kept(node, images):
    old, new = images[0].name, images[1].name
    node.start_trial(images[1])
    assert node("status").items() >= {"booted": new, "current": old, "trial": new, "on_trial": True}.items()
    committed = {"current": new, "previous": old, "trial": None, "on_trial": False, "failed": None}
    assert node("commit").items() >= committed.items()
    assert node("commit").items() >= committed.items()
    assert (node.disk / f"muster/images/{new}/vmlinuz").read_text() == "vmlinuz of b"


def test_a_trial_gets_one_boot_and_is_then_reported_as_failed(node, images):
    node.start_trial(images[1])
    assert [node.boot() for _ in range(3)] == [images[0].name] * 3
    assert node("status").items() >= {"failed": images[1].name, "trial": None, "on_trial": False}.items()
    assert "nothing to commit" in node.run("commit", status=1)
    assert node("abandon")["failed"] is None
    assert not node.is_rebooting


def test_power_cuts_never_move_a_committed_machine_to_its_old_image(node, images):
    node.start_trial(images[1])
    node("commit")
    assert {node.boot() for _ in range(10)} == {images[1].name}


def test_abandoning_a_running_trial_reboots_and_cannot_be_undone_by_a_commit(node, images):
    node.start_trial(images[1])
    node("abandon")
    assert node.is_rebooting
    assert "too late" in node.run("commit", status=1)
    assert node.boot() == images[0].name


def test_a_trial_that_nobody_commits_ends_at_its_deadline(node, images):
    node.start_trial(images[1], seconds=1)
    assert "was not committed" in node.run("watch")
    assert node.is_rebooting
    assert "too late" in node.run("commit", status=1)


def test_a_commit_stops_the_deadline_and_both_watchdogs(node, images):
    for name, identity in (("watchdog0", "Software Watchdog"), ("watchdog1", "iTCO_wdt")):
        (node.root / "sys/class/watchdog" / name).mkdir(parents=True)
        (node.root / "sys/class/watchdog" / name / "identity").write_text(f"{identity}\n")
    (node.root / "dev").mkdir()
    (node.root / "dev/watchdog0").touch()
    os.mkfifo(node.root / "dev/watchdog1")
    node.start_trial(images[1])
    with (
        subprocess.Popen([FILES / "muster-disk", "watch"], env=node.env) as watch,
        (node.root / "dev/watchdog1").open() as board,
    ):
        assert board.read(1) == "."
        node("commit")
        assert board.read().lstrip(".") == "V"
    assert watch.returncode == 0
    assert (node.root / "dev/watchdog0").read_text() == "V"
    assert not node.is_rebooting


def test_a_corrupt_download_leaves_nothing_behind(node, images):
    before = sorted(node.disk.rglob("*"))
    words = *node.fetch_words(images[1])[:3], (images[2] / "root.squashfs").as_uri()
    assert "is corrupt" in node.run(*words, status=1)
    assert sorted(node.disk.rglob("*")) == before
    assert "fetch it first" in node.run("try", images[1].name, 60, status=1)


def test_a_fetch_that_is_cut_short_stores_nothing_and_can_be_repeated(node, images, tmp_path):
    os.mkfifo(slow := tmp_path / "slow")
    command = [FILES / "muster-disk", *map(str, node.fetch_words(images[1])[:3]), slow.as_uri()]
    with (
        subprocess.Popen(command, env=node.env, start_new_session=True) as fetch,
        slow.open("wb", 0) as source,
    ):
        source.write(b"the first bytes")
        os.killpg(fetch.pid, signal.SIGKILL)
    assert node("status")["stored"] == [images[0].name]
    assert node.boot() == images[0].name
    node.start_trial(images[1])


def test_an_image_that_does_not_fit_is_refused_before_it_is_fetched(node, images):
    refusal = node.run("fetch", images[1].name, node("status")["free"] + 2**40, "file:///absent", status=1)
    assert "MiB free; make room" in refusal


def test_an_image_without_a_kernel_is_never_stored(node, images, tmp_path):
    bare = make_image(tmp_path, "bare", bootable=False)
    assert "has no /vmlinuz" in node.run(*node.fetch_words(bare), status=1)
    assert node("status")["stored"] == [images[0].name]


def test_a_fetch_drops_only_what_is_neither_current_nor_previous(node, images):
    first, second, third, fourth = images
    node.start_trial(second)
    node("commit")
    node(*node.fetch_words(third))
    assert set(node(*node.fetch_words(fourth))["stored"]) == {first.name, second.name, fourth.name}


def test_new_kernel_options_reach_only_the_image_that_is_tried(node, images, monkeypatch):
    monkeypatch.setattr(disk, "DISK", node.disk)
    machine = Machine(name="n1", kernel_options="console=ttyS1 iommu=pt")
    assert [disk.settle(machine, rehearse=True), disk.settle(machine), disk.settle(machine)] == [
        True,
        True,
        False,
    ]
    node.start_trial(images[1])
    listing = ["grub-editenv", node.disk / f"muster/images/{images[1].name}/options", "list"]
    assert subprocess.check_output(listing, text=True) == "options=console=ttyS1 iommu=pt\n"
    assert not (node.disk / f"muster/images/{images[0].name}/options").exists()


def test_grubs_own_tools_read_and_change_the_block_and_accept_the_script(node, images):
    block = node.disk / "muster/grubenv"
    place = block.stat().st_ino
    node(*node.fetch_words(images[1]))
    node("try", images[1].name, 60)
    assert (block.stat().st_ino, block.stat().st_size) == (place, 1024)
    assert set(block.read_text()[512:]) == {"#"}
    assert "once=1" in subprocess.check_output(["grub-editenv", block, "list"], text=True)
    subprocess.run(["grub-editenv", block, "set", "once="], check=True)
    assert node("status")["failed"] == images[1].name
    subprocess.run(["grub-script-check", FILES / "grub.cfg"], check=True)


def test_a_disk_of_a_newer_format_is_left_alone(node):
    subprocess.run(["grub-editenv", node.disk / "muster/grubenv", "set", "format=2"], check=True)
    assert "has format '2'" in node.run("abandon", status=1)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("try", "../..", 60), "not an image's id"),
        (("try", "a" * 64, "1; reboot"), "not a number of seconds"),
        (("try", "a" * 64, 10**5), "at most"),
        (("fetch", "a" * 64, "-1", "file:///absent"), "not a number of bytes"),
        (("keep", "relative"), "full path"),
    ],
)
def test_bad_input_is_refused(node, words, reason):
    assert reason in node.run(*words, status=1)


def on_its_root(node, script):
    """Boots the node in a mount namespace of its own, and runs the script in the root that it assembled."""
    root = node.root / "mounted"
    root.mkdir(exist_ok=True)
    whole = f"muster-disk assemble {node.disk} {node.boot()} {root}; cd {root}; {script}"
    return subprocess.run(
        ["unshare", "--mount", "sh", "-ec", whole], env=node.env, capture_output=True, text=True
    )


@pytest.mark.root
def test_persistent_paths_and_the_machine_id_outlive_a_re_image_and_other_changes_do_not(node, images):
    disk.record(node.disk, Machine(name="n1", persistent=("/srv/data",)))
    before = on_its_root(node, "touch home/thesis srv/data/set etc/tweak; cat etc/machine-id")
    assert on_its_root(node, "ls etc/tweak").returncode == 0
    node(*node.fetch_words(images[1]))
    node("try", images[1].name, 60)
    after = on_its_root(
        node, "cat etc/machine-id; find etc/tweak home srv/data var/log -mindepth 1 -o -type f"
    )
    machine_id, *files = after.stdout.split()
    assert [machine_id] == before.stdout.split()
    assert sorted(files) == ["home/thesis", "srv/data/seed", "srv/data/set", "var/log/a", "var/log/b"]


def test_each_disk_has_a_machine_id_of_its_own(node, images, tmp_path):
    ids = {
        (each.disk / "muster/machine-id").read_text() for each in (node, Node(tmp_path / "other", images[0]))
    }
    assert [len(text) for text in ids] == [33, 33]


@pytest.mark.root
def test_a_path_that_is_newly_kept_takes_its_files_along(node):
    (node.root / "data").mkdir()
    (node.root / "data/early").touch()
    script = f"muster-disk keep /data; muster-disk keep /data; touch {node.root}/data/late"
    subprocess.run(["unshare", "--mount", "sh", "-ec", script], env=node.env, check=True)
    assert on_its_root(node, "ls data").stdout.split() == ["early", "late"]


@pytest.mark.root
def test_a_persistent_path_cannot_lead_out_of_the_root(node):
    disk.record(node.disk, Machine(name="n1", persistent=("/link",)))
    assert "leads through a link" in on_its_root(node, "true").stderr
