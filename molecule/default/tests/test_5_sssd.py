"""examples/sssd, in a site folder and a lab of its own, against a real LDAP server."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from controlplane.lab.commands import run, wait_until
from controlplane.lab.layout import SWITCH, SWITCH_ADDRESS
from controlplane.lab.network import inside

EXAMPLE = Path(__file__).parents[3] / "examples/sssd"
BASE, PASSWORD = "dc=example,dc=org", "open-sesame"
SERVER = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile {folder}/ldap-ca.pem
TLSCertificateKeyFile {folder}/ldap.key
database mdb
directory {folder}/ldap
suffix {base}
rootdn cn=cluster,{base}
rootpw {password}
access to * by users read by * auth
"""
ENTRIES = f"""\
dn: {BASE}
objectClass: domain

dn: uid=cy,{BASE}
objectClass: account
objectClass: posixAccount
cn: Cy
uidNumber: 5001
gidNumber: 5001
homeDirectory: /home/cy
"""


@contextmanager
def directory(folder):
    """On the lab's switch. It shows nothing to those who lack the password."""
    (folder / "ldap").mkdir()
    (settings := folder / "slapd.conf").write_text(SERVER.format(folder=folder, base=BASE, password=PASSWORD))
    names = ["-subj", f"/CN={SWITCH_ADDRESS}", "-addext", f"subjectAltName=IP:{SWITCH_ADDRESS}"]
    run(
        "openssl",
        "req",
        "-x509",
        "-nodes",
        *names,
        "-keyout",
        folder / "ldap.key",
        "-out",
        folder / "ldap-ca.pem",
    )
    run("/usr/sbin/slapadd", "-f", settings, script=ENTRIES)
    command = ["/usr/sbin/slapd", "-d", "0", "-f", settings, "-h", f"ldaps://{SWITCH_ADDRESS}"]
    with subprocess.Popen([*inside(SWITCH), *command]) as server:
        try:
            wait_until(lambda: ":636 " in run(*inside(SWITCH), "ss", "-tln"), "slapd to listen")
            yield
        finally:
            server.kill()


@pytest.mark.long
def test_a_node_gets_its_ldap_password_after_each_new_root_and_waits_for_it(
    on, here, nodes, reboot, tmp_path
):
    here("muster", "init", tmp_path)
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    variables = {
        "muster_node_roles": ["site_sssd"],
        "site_sssd_uri": f"ldaps://{SWITCH_ADDRESS}",
        "site_sssd_authority": str(tmp_path / "ldap-ca.pem"),
        "site_sssd_base": BASE,
        "site_sssd_reader": f"cn=cluster,{BASE}",
        "site_sssd_password": PASSWORD,
    }
    site = ["ansible-playbook", "site.yml", "--diff", "-v", "-e", f"@{tmp_path}/sssd.json"]
    (tmp_path / "sssd.json").write_text(json.dumps(variables))
    here("muster", "lab", "down")
    try:
        here("muster", "lab", "up", "--nodes", "1", "--image", "n1=sssd", cwd=tmp_path)
        with directory(tmp_path):
            assert PASSWORD not in here(*site, cwd=tmp_path)
            assert on("bo@n0").check_output("muster run -- id -u cy") == "5001"
            assert "Permission denied" in on("bo@n1").run("cat /etc/sssd/sssd.conf").stderr

            reboot("n1", new_root=True)
            wait_until(lambda: "site_sssd" in str(nodes()["n1"]["drains"]), "n1 to say what it lacks")
            job = on("bo@n0").check_output("muster submit -- id -u cy")
            assert "is drained" in on("bo@n0").check_output(f"muster why {job}")
            here(*site, cwd=tmp_path)
            on("bo@n0").check_output(f"muster wait {job} --timeout 1m")
    finally:
        here("muster", "lab", "down")
