"""The images that the lab booted, and building others."""

import json

import pytest

from controlplane.lab.layout import find_machine
from controlplane.model.images import ROOT
from controlplane.provision.files import file_digest
from controlplane.provision.image_store import find_image, folder_of


def test_an_image_is_named_by_its_digest_and_lists_what_it_holds(on, here):
    image = find_image(find_machine("n1").image)
    assert file_digest(folder_of(image) / ROOT) == image.id
    manifest = json.loads(here("muster", "image", "show", image.short_id, "--json"))
    installed = on("n1").check_output("dpkg-query -W").splitlines()
    assert manifest["packages"] == dict(map(str.split, installed))
    assert {"gromacs", "openmpi-bin", "tcsh"} <= manifest["packages"].keys()


def test_an_unchanged_definition_is_not_built_again(here):
    assert here("muster", "image", "build", "compute") == f"{find_machine('n1').image}\n"


@pytest.mark.parametrize("name", ["n0", "n1"])
def test_an_image_holds_no_identity_and_nothing_of_this_machine(here, name):
    root = folder_of(find_image(find_machine(name).image)) / ROOT
    listing = here("unsquashfs", "-ls", root)
    for word in ("ssh_host_", "var/lib/muster", "etc/hostname", "99mmdebstrap", "sbin/policy-rc.d"):
        assert word not in listing
    assert here("unsquashfs", "-cat", root, "etc/machine-id", "etc/resolv.conf") == ""


@pytest.fixture
def build(here, tmp_path):
    """Builds on `base`, in a store of the test's own."""
    base = find_image(find_image(find_machine("n1").image).parent)
    for folder in ("store", "images", "roles/greet/tasks"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "store" / base.id).symlink_to(folder_of(base))

    def run(definition, status=0):
        (tmp_path / "images/mine.yml").write_text(f"parent: base\n{definition}")
        command = ["muster", "image", "build", "mine"]
        output = here(*command, cwd=tmp_path, status=status, MUSTER_IMAGES=str(tmp_path / "store"))
        assert len(list((tmp_path / "store").glob("*/"))) == (1 if status else 2)
        return output

    return run


@pytest.mark.long
def test_a_site_adds_packages_files_and_roles(here, build, tmp_path):
    (tmp_path / "images/motd").write_text("{{ not a template }}\n")
    task = "- ansible.builtin.shell: echo 6*7 | bc >/etc/answer"
    (tmp_path / "roles/greet/tasks/main.yml").write_text(task)
    built = build("packages: [bc]\nroles: [greet]\nfiles: {'/etc/new/{{ motd }}': motd}").split()[-1]
    shown = here(
        "unsquashfs", "-cat", tmp_path / "store" / built / "root.squashfs", "etc/answer", "etc/new/*"
    )
    assert shown == "42\n{{ not a template }}\n"


@pytest.mark.long
def test_a_package_that_does_not_exist_is_named(build):
    assert "No package matching 'gromax'" in build("packages: [gromax]", status=1)


def test_an_image_with_a_private_key_is_refused(here, build, tmp_path):
    here("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "images/key")
    assert "/etc/backup/key holds a private key" in build("files: {/etc/backup/key: key}", status=2)
