"""The manual: what it says, what it leaves out, and that its commands are tested."""

import itertools
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from controlplane.cli import main
from controlplane.manual.drawing import LETTER, draw
from controlplane.manual.folder import write_files
from controlplane.manual.pages import render, sites_copy
from controlplane.manual.site import VAULTED, Overview, Site
from controlplane.manual.survey import smoke_of
from controlplane.model.imaging import Verdict
from controlplane.provision.site import init_site
from tests.manual.clusters import NEW, OLD, inventory, state_of
from tests.manual.printed import Page

PROJECT = Path(__file__).parents[2]
PLAIN = """
all: {vars: {muster_cluster: cairo, muster_network: 192.0.2.0/24, muster_interface: eth1}}
head: {hosts: {n0: {ansible_host: head.invalid}}}
compute:
  hosts:
    n1: {ansible_host: 192.0.2.11, muster_boot: diskless, muster_mac: 52-54-00-AB-CD-02}
"""


def pages_of(site, state=None):
    return {name: Page(html) for name, html in render(site, state).items()}


@pytest.fixture(scope="module")
def pages():
    site = Site(*inventory(4))
    return pages_of(site, state_of(site, n3=OLD, n4=None))


@pytest.fixture
def docs(tmp_path):
    """Runs `muster docs` on the inventory PLAIN, to which a test may add."""
    (tmp_path / "hosts.yml").write_text(PLAIN)

    def run(*options, status=0):
        command = [sys.executable, "-m", "controlplane", "docs", "-i", "hosts.yml", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return done

    return run


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("*.html")}


def test_from_an_inventory_alone_it_says_what_it_does_not_know_and_gives_the_same_bytes(docs, tmp_path):
    assert docs("--out", "a/b").stdout.splitlines()[0] == "a/b/0th-node.html"
    docs()
    assert (written := contents(tmp_path / "a/b")) == contents(tmp_path / "manual")
    assert "does not know the nodes' hardware" in Page(written["index.html"]).words
    assert "192.0.2.11 52:54:00:ab:cd:02" in Page(written["index.html"]).words
    assert "No backups are taken" in written["0th-node.html"]
    assert "gromacs" in written["cluster-imaging.html"]


def test_the_sites_saved_state_is_used_only_for_its_own_cluster(docs, tmp_path):
    state = state_of(Site(*inventory(1)))
    write_files(tmp_path / "manual", {"state.json": "\N{BYTE ORDER MARK}" + state.encoded()})
    docs("--out", "ours")
    assert "EPYC" in contents(tmp_path / "ours")["index.html"]
    write_files(tmp_path / "manual", {"state.json": msgspec.structs.replace(state, cluster="giza").encoded()})
    docs("--out", "ours")
    assert "EPYC" not in contents(tmp_path / "ours")["index.html"]
    (tmp_path / "later.json").write_text(state.encoded().replace('"format": 1', '"format": 2'))
    assert "later.json is not a saved state" in docs("--state", "later.json", status=2).stderr


def test_no_secret_appears_and_a_bmcs_password_needs_no_vault(docs, tmp_path):
    vault = VaultLib([("default", VaultSecret(b"sesame"))])

    def locked(text):
        return "!vault |\n" + re.sub("(?m)^", "    ", vault.encrypt(text).decode())

    (own := tmp_path / "host_vars/n0").mkdir(parents=True)
    bmc = "muster_bmc:\n  protocol: ipmi\n  address: 192.0.2.9\n  user: SECRET1\n  password: "
    (own.parent / "n1.yml").write_text(bmc + locked("SECRET2"))
    docs()
    assert "has a BMC" in contents(tmp_path / "manual")["index.html"]

    (tmp_path / "password").write_text("sesame")
    (own / "vault.yml").write_bytes(vault.encrypt("licence: SECRET3"))
    given = {
        "muster_head_items": [
            {"file": "/etc/key", "content": "SECRET4", "why": "The key is {{ licence }}"},
            {"package": "nano", "why": "From https://ada:SEC@RET5@mirror.invalid/?token=SECRET6"},
        ],
        "muster_head_packages": ["policy @ https://SECRET7@forge.invalid/policy.zip"],
        "muster_mounts": [{"path": "/d", "source": "//nas/d", "type": "cifs", "options": "user=SECRET8"}],
    }
    (own / "main.yml").write_text(yaml.safe_dump(given) + "muster_comment: " + locked("SECRET9"))
    assert "--vault-password-file" in docs(status=2).stderr
    docs("--vault-password-file", "password")
    everything = "".join(contents(tmp_path / "manual").values())
    assert not re.search(r"RET\d", everything)
    assert "https://(hidden)@mirror.invalid" in everything
    assert "/etc/key" in everything


def test_the_role_is_not_misled_by_what_earlier_plays_have_registered(tmp_path):
    init_site(tmp_path)
    (tmp_path / "inventory/lab.yml").write_text(PLAIN.replace("head.invalid", "192.0.2.1"))
    here = {"ansible_connection": "local", "ansible_become": False}
    playbooks = [f"muster/playbooks/{name}.yml" for name in ("check", "manual")]
    command = [Path(sys.executable).with_name("ansible-playbook"), "--check", "-e", json.dumps(here)]
    done = subprocess.run(
        [*command, *playbooks], cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout
    assert not (tmp_path / "manual").exists()


def test_a_failed_smoke_jobs_output_stays_with_the_admins():
    verdict = Verdict(image="a", name="b", approved=False, at=0, report="It failed:\n  licence 1234")
    assert smoke_of(verdict).lines == ("It failed:",)


@pytest.mark.parametrize(
    ("approved", "report", "kept"),
    [
        (False, "'Fetch the licence' failed: 403 for U0VDUkVU, in base 64", "'Fetch the licence' failed"),
        (False, "n1 failed. Its trial boot failed: ssh said SECRET", "n1 failed. Its trial boot failed"),
        (False, "'Log in with SECRET one' failed: no", "(hidden)"),
        (False, "'Check SECRET two' failed: no", "(hidden)"),
        (
            True,
            "It passed on https://ada:SECRET@forge.invalid",
            "It passed on https://(hidden)@forge.invalid",
        ),
    ],
)
def test_no_file_of_the_manual_quotes_an_error_or_a_secret_from_a_report(approved, report, kept):
    hosts, groups = inventory(1)
    hosts["n0"] |= {VAULTED: {"SECRET one", "[licence]\nSECRET\ttwo"}}
    site, verdict = Site(hosts, groups), Verdict(image="", name="", approved=approved, at=0, report=report)
    files = sites_copy(site, msgspec.structs.replace(state_of(site), smoke={NEW.id: smoke_of(verdict)}))
    assert json.loads(files["state.json"])["smoke"][NEW.id]["lines"] == [kept]
    assert not re.search("SECRET|U0VDUkVU", "".join(files.values()))


def test_text_stays_text_in_pages_and_in_commands(tmp_path):
    odd = "</td></title><script>{{ 7 * 7 }}'\"&amp; $(id) }"
    hosts, groups = inventory(2, muster_comment=odd)
    hosts["n0"] |= {"muster_head_items": [{"package": "nano", "why": odd}], "muster_backup_to": f"/{odd}"}
    for name in groups["compute"]:
        hosts[name] |= {"muster_labels": {"rack": odd}}
    found = pages_of(Site(hosts, groups))
    assert not [tag for page in found.values() for tag, _ in page.tags if tag == "script"]
    assert all(odd in found[name].words for name in ("0th-node.html", "index.html", "users.html"))
    script = 'muster() { echo "$3"; }\n' + found["0th-node.html"].blocks["restore"].commands
    assert subprocess.check_output(["bash", "-c", script], text=True, cwd=tmp_path) == f"/{odd}\n"


def test_the_pages_need_no_network_and_every_link_leads_somewhere(pages):
    for name, page in pages.items():
        assert not re.search(r"url\(|@import", page.text)
        for _, attributes in page.tags:
            assert "src" not in attributes
            file, _, anchor = attributes.get("href", "").partition("#")
            assert anchor in {"", *(others.get("id") for _, others in pages[file or name].tags)}


def test_the_heads_page_has_its_items_ports_and_backups(pages):
    words = pages["0th-node.html"].words
    assert "Package nfs-kernel-server It serves /home to the nodes" in words
    assert "*(rw)" not in words
    assert "7621/tcp Nannies" in words
    assert "A backup goes to /mnt/back ups every 1h" in words


def test_the_imaging_page_has_real_names_changes_and_smoke_results(pages):
    page = pages["cluster-imaging.html"]
    assert page.blocks["reimage"].commands == "muster reimage 'n[2-3]'"
    assert page.blocks["rollout"].commands == "muster rollout compute"
    assert f"compute {NEW.short_id}: approved" in page.words
    assert "~ gromacs 2025.2-1 -> 2025.3-1 + htop 3.4.1-5" in page.words
    assert "water.yml passed on n2 at 41 ns/day." in page.words


def test_the_nodes_page_tells_wanted_images_from_actual_ones(pages):
    words = pages["index.html"].words
    assert "Not on the wanted image: n3. The head has never heard from n4." in words
    assert f"rack=r1 always compute {NEW.short_id} compute {OLD.short_id} not the wanted one" in words


@pytest.mark.parametrize(
    ("count", "name"), [(4, "{}"), (21, "{}.lab.example"), (500, "{}"), (60, "x" * 59 + "{}")]
)
def test_the_drawing_gives_each_node_a_place_of_its_own_that_its_name_fits(count, name):
    hosts, groups = inventory(count)
    groups = {group: [name.format(each) for each in names] for group, names in groups.items()}
    drawing = draw(Overview(Site({name.format(each): hosts[each] for each in hosts}, groups), None).nodes)
    boxes, (width, height) = [box for shelf in drawing.shelves for box in shelf.boxes], drawing.box
    assert len({box.label for box in boxes}) == count
    assert all(len(box.label) * LETTER < width for box in boxes)
    assert all(box.x + width < drawing.width and box.y + height < drawing.height for box in boxes)
    assert all(abs(a.x - b.x) > width or abs(a.y - b.y) > height for a, b in itertools.combinations(boxes, 2))


def test_a_scenario_runs_every_block_of_commands_that_a_manual_can_print(pages):
    templates = "".join(path.read_text() for path in PROJECT.glob("controlplane/manual/templates/*.j2"))
    blocks = {name for page in pages.values() for name in page.blocks}
    assert (templates.count("<pre"), templates.count("parts.commands(")) == (1, len(blocks))
    scenarios = "".join(path.read_text() for path in PROJECT.glob("molecule/*/tests/*.py"))
    assert blocks == set(re.findall(r'as_printed\(\s*"([\w-]+)"', scenarios))


def test_the_commands_and_options_that_the_text_mentions_exist(pages):
    codes = [code for page in pages.values() for code in page.codes]
    mentions = [shlex.split(code.replace("JOB", "1"))[1:] for code in codes if code.startswith("muster ")]
    mentions += [
        ["submit", *code.split(), "job.yml"] for code in pages["users.html"].codes if re.match(r"--\w", code)
    ]
    assert len(mentions) > 10
    for name, *arguments in mentions:
        main.get_command(None, name).make_context(name, arguments)
