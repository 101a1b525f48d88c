"""The manual that site.yml wrote, its commands, drift and exec."""

import json
import re

import pytest

from tests.manual.printed import Page

FETCH = "curl --silent --show-error --fail --max-time 10 http://%s:7620/%s"


@pytest.fixture(scope="module")
def site(here, tmp_path_factory):
    """A site's folder for the lab, in which the manual's playbook has run."""
    folder = tmp_path_factory.mktemp("site")
    here("muster", "init", folder)
    here("ansible-playbook", "muster/playbooks/manual.yml", cwd=folder)
    return folder


def test_the_head_serves_on_loopback_what_the_sites_copy_gives_without_it(on, here, site, tmp_path):
    paths = here("muster", "docs", "--out", tmp_path, cwd=site).split()
    for name in (path.rpartition("/")[2] for path in paths):
        assert on("bo@n0").run(FETCH, "127.0.0.1", name).stdout == (tmp_path / name).read_text()
    assert on("n1").run(FETCH, "n0", "index.html").rc == 7  # refused
    server = on("n0").check_output("systemctl show --property=MainPID --value muster-manual")
    assert on("n0").check_output("ps -o uid= %s", server).strip() != "0"
    assert on("n1").check_output("cat /etc/muster/image")[:12] in (tmp_path / "index.html").read_text()


def test_the_heads_page_names_every_unit_of_musters_and_every_port(on, site, as_printed):
    codes = Page((site / "manual/0th-node.html").read_text()).codes
    running = set(re.findall(r"(muster-\S+) +loaded +active", as_printed("services")))
    running = {unit.removesuffix(".service") for unit in running} - {"muster-configure"}
    assert running | {"muster-catch-up"} == {code for code in codes if code.startswith("muster-")}
    listening = re.findall(r"(?m)^(\w+) .*?:(\d+) ", on("n0").check_output("ss -Hltun"))
    documented = {port for code in codes for port in code.split(", ")}
    assert {f"{port}/{protocol}" for protocol, port in listening} <= documented


def test_the_users_guide_works_as_printed(as_printed):
    assert re.fullmatch(r"n[1-4]\n", as_printed("run"))
    assert "I am task 4" in as_printed("submit")
    assert "1000 numbers.txt" in as_printed("job-file")
    assert "x86_64" in as_printed("nodes")


def test_there_is_no_drift_after_site_yml(as_printed, site):
    assert "The cluster is as the inventory describes it." in as_printed("apply", cwd=site)


def test_drift_lists_what_was_edited_and_not_applied(here, site):
    items = [{"service": "cron", "why": "-"}, {"service": "ssh", "why": "-"}]
    items += [{"file": "/etc/hostname", "content": "n9", "why": "-"}]
    edits = json.dumps({"muster_slots": 3, "muster_head_items": items})
    listed = [line.split() for line in here("muster", "drift", "-e", edits, cwd=site, status=1).splitlines()]
    assert ["n[1-4]", "slots", "3", "2"] in listed
    assert ["n0", "service", "cron", "active", "inactive"] in listed
    assert ["n0", "file", "/etc/hostname:", "contents", "as", "declared", "different"] in listed
    assert not [row for row in listed if "ssh" in row]


def test_exec_reaches_imaged_and_adopted_nodes_with_the_callers_rights(here, site):
    assert (
        here("muster", "exec", "compute", "-l", "bo", "--", "id", "-un", cwd=site) == "== n[1-4] (4)\n   bo\n"
    )


def test_a_login_shell_on_the_head_completes_muster(on):
    assert "_muster_completion" in on("bo@n0").check_output("bash -lic 'complete -p muster'")
