import pytest

from controlplane.model.errors import BadInput
from controlplane.provision.image_definition import read_definition


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("images", "roles/own/tasks", "roles/helper/tasks"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "images/motd").write_text("Welcome\n")
    return tmp_path


def define(site, text, name="mine"):
    (site / f"images/{name}.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_definition(name)


def test_a_site_builds_on_the_shipped_images(site):
    mine = define(site, "parent: compute\npackages: [g++, libc6:i386, jq=1.7.1-6]")
    assert [ancestor.name for ancestor in mine.lineage()] == ["base", "compute", "mine"]
    assert mine.release == "trixie"
    assert {"gromacs", "openmpi-bin", "tcsh"} <= set(mine.parent.packages)


def test_a_sites_definition_replaces_the_shipped_one_of_that_name(site):
    define(site, "release: 12", name="base")
    assert read_definition("compute").release == "bookworm"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfrelease: trixie\r\n\r\npackages:\r\n  - jq\r\n  - bc\r\n",
        "release: Trixie\npackages: [bc, jq]  # für alle\nroles:\n".encode("utf-16"),
        b"release: 13\npackages: [jq, bc]",
    ],
)
def test_how_a_definition_was_saved_does_not_call_for_a_build(site, saved):
    assert define(site, saved).digest() == define(site, "release: trixie\npackages: [jq, bc]").digest()


@pytest.mark.parametrize(
    "change",
    [
        lambda site: (site / "images/motd").write_text("Go away\n"),
        lambda site: (site / "images/motd").chmod(0o755),
        lambda site: (site / "roles/own/tasks/main.yml").write_text("[]"),
        lambda site: (site / "roles/helper/tasks/main.yml").write_text("[]"),
    ],
)
def test_a_change_to_what_a_definition_names_calls_for_a_build(site, change):
    before = define(site, "parent: base\nroles: [own]\nfiles: {/etc/motd: motd}").digest()
    change(site)
    assert read_definition("mine").digest() != before


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is a mapping"),
        ("parent: base\npackage: [jq]", "did you mean packages?"),
        ("parent: bass", "did you mean base?"),
        ("parent: mine", "its own ancestor"),
        ("packages: [jq]", "give either"),
        ("parent: base\nrelease: 12", "give either"),
        ("release: buster", "is not supported"),
        ("parent: base\npackages: jq", "Expected `array`"),
        ("parent: base\npackages: [jq bc]", "one a line"),
        ("parent: base\npackages: [--purge]", "is not NAME"),
        ("parent: base\npackages: [systemd-]", "is not NAME"),
        ("parent: base\npackages: [jq]\npackages: [bc]", "line 3: packages is given twice"),
        ("parent: base\nroles: [owm]", "did you mean own?"),
        ("parent: base\nsources: [contrib]", "is not a line such as"),
        ("parent: base\nfiles: {etc/motd: motd}", "full path"),
        ("parent: base\nfiles: {/etc/motd: gone}", "is not a file"),
        ("parent: base\npackages: [jq", "line 2"),
        pytest.param("packages: " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 2**21, "1 MiB", id="large"),
    ],
)
def test_a_mistake_is_told_with_its_file(site, text, said):
    with pytest.raises(BadInput, match=r"images/mine\.yml") as raised:
        define(site, text)
    assert said in str(raised.value)
